"""The code tool, for the length of one run of an agent."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from typing import Any

import anyio
from pydantic import TypeAdapter
from pydantic_ai import ApprovalRequired, RunContext, ToolDefinition, ToolFailed
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
from typing_extensions import Self, TypedDict

from .. import AsyncSession, Cell, CellhostError
from .._rules import refuse_stray_rules
from ._approvals import CodeCall, ask_handlers, refused_calls
from ._functions import Functions
from ._replies import after_refusal, reply_of
from ._sessions import Sessions
from ._twins import IN_CODE, refuse_twins


class _Arguments(TypedDict):
    code: str


_VALIDATOR: Any = TypeAdapter(_Arguments).validator
_SCHEMA = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}


class CodeRun(AbstractToolset[Any]):
    """`session` is one to borrow, or gives one for the length of the run.

    `rules` must name tools of the first step. `guarded` are the tools that the policy stops.
    """

    def __init__(
        self,
        inner: AbstractToolset[Any],
        tool_name: str,
        id: str | None,
        session: AsyncSession | Sessions,
        rules: list[dict[str, str]],
        guarded: set[str],
    ) -> None:
        self._inner, self._tool_name, self._id, self._source = inner, tool_name, id, session
        self._rules, self._guarded = rules, guarded
        self._session: AsyncSession | None = None
        self._in_code: dict[str, ToolsetTool[Any]] = {}
        self._guide = ""
        # The id of the call whose cell this step has left suspended.
        self._waiting: str | None = None

    @property
    def id(self) -> str | None:
        return self._id

    async def __aenter__(self) -> Self:
        await self._inner.__aenter__()
        return self

    async def __aexit__(self, *args: Any) -> None:
        session, self._session = self._session, None
        try:
            if session and isinstance(self._source, Sessions):
                with anyio.CancelScope(shield=True):  # Left open, its name would be locked for the next run.
                    await self._source.release(session)
        finally:
            await self._inner.__aexit__(*args)

    async def for_run_step(self, ctx: RunContext[Any]) -> Self:
        self._inner, self._waiting = await self._inner.for_run_step(ctx), None
        return self

    async def get_instructions(self, ctx: RunContext[Any]) -> Any:
        return await self._inner.get_instructions(ctx)

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        found = await self._inner.get_tools(ctx)
        own = {name: tool for name, tool in found.items() if IN_CODE in (tool.tool_def.metadata or {})}
        # A cell cannot wait for an answer from outside the run, nor have the model load a tool.
        direct = {
            name: tool for name, tool in own.items() if tool.tool_def.kind == "external" or tool.tool_def.defer_loading
        }
        self._in_code = {name: tool for name, tool in own.items() if name not in direct}

        if not self._session:
            source = self._source
            self._session = await source.take(ctx.conversation_id) if isinstance(source, Sessions) else source
        functions = Functions(self._session, self._inner, self._in_code, ctx)
        # A guide that changed with every new file would spoil the provider's prompt cache.
        if await functions.install() or not self._guide:
            self._guide = await self._session.instructions()
        await refuse_stray_rules(self._session, "policy", self._rules)
        self._rules = []
        with functions.answering():
            await self._pass_on_refusals(self._session, ctx)

        definition = ToolDefinition(
            name=self._tool_name, description=self._guide, parameters_json_schema=_SCHEMA, sequential=True
        )
        code = ToolsetTool(toolset=self, tool_def=definition, max_retries=ctx.max_retries, args_validator=_VALIDATOR)
        return {**direct, self._tool_name: code}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        if name != self._tool_name:
            return await self._inner.call_tool(name, tool_args, ctx, tool)
        if self._waiting not in (None, ctx.tool_call_id):
            raise ToolFailed("[not run] An earlier cell was waiting for approval. Send this code again if you need it.")
        assert self._session
        functions = Functions(self._session, self._inner, self._in_code, ctx)
        await functions.install()
        await refuse_twins(self._session, ctx, self._inner, self._in_code, self._guarded)
        call = CodeCall(ctx, tool_args["code"], functions.metadata)
        with functions.answering():
            cell = await _run_to_gate_or_end(self._session, call, ctx)
        if cell.status == "suspended":
            self._waiting = ctx.tool_call_id
            raise ApprovalRequired(call.show(cell.gates))
        return reply_of(cell, functions.content)

    async def _pass_on_refusals(self, session: AsyncSession, ctx: RunContext[Any]) -> None:
        """pydantic-ai does not call a tool that was denied, so its cell would go on waiting for a yes."""
        for request, part, code in refused_calls(ctx):
            unfinished = await asyncio.to_thread(lambda: session.unfinished)
            if not unfinished or not unfinished.gates or unfinished.code != code:
                continue
            cell = await session.resume(answers={gate.id: False for gate in unfinished.gates})
            if cell.status == "suspended":
                await session.interrupt()
            told = replace(part, content=f"{part.model_response_str()}\n{after_refusal(unfinished, cell)}")
            request.parts = [told if each is part else each for each in request.parts]


async def _run_to_gate_or_end(session: AsyncSession, call: CodeCall, ctx: RunContext[Any]) -> Cell:
    try:
        cell = await session.run(call.code, key=call.key, guard_retries=True)
    except CellhostError as error:
        # The code was held back, as it could repeat an effect, or is too long. The model can mend both.
        if error.message.startswith("[not run]") or error.code == "too_large":
            raise ToolFailed(error.message) from error
        raise
    answers = call.answers(cell)
    while cell.status == "suspended" and (
        answers := answers or await ask_handlers(ctx, call.unasked(cell.gates), call.metadata)
    ):
        try:
            cell = await session.resume(answers=answers)
        except CellhostError as error:
            if error.code not in ("stale_gate", "cannot_resume"):
                raise
            # A gate has expired or was answered elsewhere. The key tells what became of the cell.
            cell = await session.run(call.code, key=call.key)
        answers = {}
    return cell
