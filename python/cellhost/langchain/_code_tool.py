from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg
from langgraph.prebuilt import ToolRuntime
from pydantic import BaseModel, Field, PrivateAttr

from .._errors import CellhostError
from .._results import Cell
from .._rules import policies_of
from .._runtime import AsyncRuntime
from .._sync import Runtime
from .._waiting import run_blocking
from ..types import OpenOptions
from ._approvals import Approvals
from ._functions import Caller, function_of
from ._graph import Step
from ._order import Place
from ._sessions import KEEP_OPEN, Sessions, digest_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._sandbox import Sandbox

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# The runtime's requests to a model are calls too, but not of a tool that an agent could have.
ASKING = {"*": True, "llm_query": False, "rlm_query": False}


def code_tool(
    runtime: Runtime | AsyncRuntime,
    tools: Iterable[BaseTool | Callable[..., Any] | str] | None = None,
    *,
    interrupt_on: Mapping[str, Any] | None = None,
    tool_name: str = "run_code",
    keep_open: int = KEEP_OPEN,
    context: Any = None,
    **options: Unpack[OpenOptions],
) -> CodeTool:
    """A tool that runs the model's code in a session of the graph's thread or sub-agent, where `tools` are functions.

    Each tool, the runtime's included, asks first unless `interrupt_on` sets it to False, because a tool cannot see
    which of them the agent's middleware would stop. The values are those of HumanInTheLoopMiddleware.
    `keep_open` is how many idle sessions stay open. The rest is as in `runtime.open`.
    """
    if isinstance(tools, BaseTool | Mapping | str) or callable(tools):
        raise CellhostError("invalid_option", "tools is a list of functions, BaseTools and names of the runtime's.")
    given = list(tools or ())
    functions = [function_of(each) for each in given if not isinstance(each, str)]
    listed = [*(each for each in given if isinstance(each, str)), *(function for _, function in functions)]
    asking = {**ASKING, **{name: True for name, _ in functions}, **(interrupt_on or {})}
    policy = [*policies_of(options.get("policy")), {name: _rule_of(setting) for name, setting in asking.items()}]
    opening = {**options, "tools": None if tools is None else listed, "policy": policy, "context": context}
    sessions = Sessions(runtime.aio, tool_name, keep_open, opening, per_subgraph=True)
    guide = run_blocking(sessions.instructions({"interrupt_on": interrupt_on, "policy": options.get("policy")}))
    made = CodeTool(name=tool_name, description=guide)
    made._sessions = sessions
    return made


class _Arguments(BaseModel):
    code: str = Field(description="The code of one cell.")
    runtime: Annotated[Any, InjectedToolArg] = None


class CodeTool(BaseTool):
    """What `code_tool` gives."""

    args_schema: Any = _Arguments
    handle_tool_error: Any = True
    _sessions: Sessions = PrivateAttr()

    def sandbox(self) -> Sandbox:
        """A deepagents backend that works in the same sessions as this tool."""
        from ._sandbox import Sandbox

        return Sandbox._over(self._sessions)

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[str, ...], dict[str, Any]]:
        """InjectedToolCallId would refuse `invoke({"code": …})`, which has no id."""
        args = {"code": tool_input} if isinstance(tool_input, str) else tool_input
        return (_Arguments.model_validate(args).code,), {"runtime": args.get("runtime"), "call_id": tool_call_id}

    def _run(self, code: str, *, config: RunnableConfig, runtime: Any, call_id: str | None) -> Any:
        return run_blocking(self._answer(code, Step(config), runtime, call_id))

    async def _arun(self, code: str, *, config: RunnableConfig, runtime: Any, call_id: str | None) -> Any:
        return await self._answer(code, Step(config, is_async=True), runtime, call_id)

    async def _answer(self, code: str, step: Step, runtime: Any, call_id: str | None) -> Any:
        runtime = runtime if isinstance(runtime, ToolRuntime) else step.tool_runtime()
        caller = Caller(runtime, step.config_without_answers(), step.is_async)
        with Place(step, self.name, call_id) as place, caller.calling():
            async with self._sessions.use(step) as slot:
                approvals = Approvals(self._sessions, slot, step)
                cell = await approvals.run(code, _key_of(step, call_id, code), place)
        content = _content_of(cell, approvals.notes)
        if call_id is None:
            return content
        status = "success" if cell.status == "ok" else "error"
        return ToolMessage(content, tool_call_id=call_id, name=self.name, status=status)


def _rule_of(setting: Any) -> str:
    """For a session's policy, which the runtime's cannot loosen as it can a tool's `needs_approval`."""
    allowed = setting.get("allowed_decisions") if isinstance(setting, Mapping) else None
    return "allow" if setting is False else "ask" if "approve" in (allowed or ["approve"]) else "deny"


def _key_of(step: Step, call_id: str | None, code: str) -> str | None:
    """Models reuse call ids. A message's id tells them apart, and unlike a task's it outlasts `update_state`."""
    if step.id is None:
        return None
    message, _ = step.message_with(call_id)
    return digest_of(step.thread_id, (message and message.id) or step.task, call_id, code)


def _content_of(cell: Cell, notes: list[str]) -> Any:
    text = "\n".join([str(cell), *(f"[notice] {note}" for note in notes)])
    images = [
        {"type": "image", "base64": each.data, "mime_type": each.mime_type}
        for each in cell.displays
        if each.mime_type in IMAGE_TYPES
    ]
    return [{"type": "text", "text": text}, *images] if images else text
