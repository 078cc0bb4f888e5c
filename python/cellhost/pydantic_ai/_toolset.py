"""The toolset that a user makes, which holds nothing of any run."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn

from pydantic_ai import RunContext, Tool, UserError
from pydantic_ai.tools import AgentDepsT
from pydantic_ai.toolsets import AbstractToolset, CombinedToolset, FunctionToolset

from .. import AsyncRuntime, AsyncSession, Runtime, Session, types
from .._rules import policies_of
from .._tool import _options_of
from ._run import CodeRun
from ._sessions import Sessions
from ._twins import IN_CODE

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_is_nested: ContextVar[bool] = ContextVar("cellhost.pydantic_ai.nested", default=False)


class CodeToolset(AbstractToolset[AgentDepsT]):
    """Gives the model one tool that runs code, in which `tools` are functions.

    `tools` are functions, pydantic-ai's tools and toolsets, and names of the runtime's. Default: all of the runtime's.
    Each conversation has a named session of its own, which is opened with `context` and `options` for the length of a
    run. The latest `keep_open` of those whose cells wait for approval stay open, so that these go on in place.
    With `session`, every run uses that one, and you close it.
    """

    def __init__(
        self,
        runtime: Runtime | AsyncRuntime,
        tools: Iterable[Callable[..., Any] | Tool[AgentDepsT] | AbstractToolset[AgentDepsT] | str] | None = None,
        *,
        session: Session | AsyncSession | None = None,
        tool_name: str = "run_code",
        id: str | None = None,
        keep_open: int = 32,
        context: Any = None,
        **options: Unpack[types.OpenOptions],
    ) -> None:
        if isinstance(tools, str) or not isinstance(tools, Iterable | None):
            raise UserError("tools is a list. Put the one tool or toolset in brackets.")
        given = list(tools or ())
        names = None if tools is None else [each for each in given if isinstance(each, str)]
        if session and (options or names or context is not None):
            raise UserError("The session is open already. Give its options and names of tools to runtime.open().")
        opening = {**options, "tools": names}
        self._source = session.aio if session else Sessions(runtime.aio, tool_name, keep_open, context, opening)
        self._tool_name, self._id, self._policies = tool_name, id, policies_of(options.get("policy"))
        self._entered: list[AbstractToolset[AgentDepsT]] = []
        single = [_as_tool(each) for each in given if not isinstance(each, str | AbstractToolset)]
        self._toolsets = [FunctionToolset(single), *(each for each in given if isinstance(each, AbstractToolset))]

    @property
    def id(self) -> str | None:
        return self._id

    async def for_run(self, ctx: RunContext[AgentDepsT]) -> AbstractToolset[AgentDepsT]:
        inner = CombinedToolset(self._toolsets)
        # A capability may itself wrap the agent's tools in a CodeToolset, which would never end.
        if _is_nested.get():
            return await inner.for_run(ctx)
        inner = inner.with_metadata(**{IN_CODE: True})
        # The agent's capabilities can hide a tool or make it ask, and would otherwise see only the code tool.
        if capability := ctx.root_capability:
            inner = inner.prepared(capability.prepare_tools)
            inner = capability.get_wrapper_toolset(inner) or inner
        token = _is_nested.set(True)
        try:
            inner = await inner.for_run(ctx)
        finally:
            _is_nested.reset(token)
        # These may be hidden from some runs, and their names are right all the same.
        known = {name for each in self._toolsets if isinstance(each, FunctionToolset) for name in each.tools}
        rules = [{name: rule for name, rule in each.items() if name not in known} for each in self._policies]
        guarded = {name for each in self._policies for name, rule in each.items() if rule != "allow"}
        return CodeRun(inner, self._tool_name, self._id, self._source, rules, guarded)

    async def __aenter__(self) -> Self:
        """`async with agent` keeps the connections of the toolsets within open from run to run."""
        self._entered.append(await CombinedToolset(self._toolsets).__aenter__())
        return self

    async def __aexit__(self, *args: Any) -> None:
        await self._entered.pop().__aexit__(*args)

    async def get_tools(self, *_: Any, **__: Any) -> NoReturn:
        raise UserError("A CodeToolset has tools only within a run. What wraps it must pass for_run() on.")

    call_tool = get_tools


def _makes_toolset(function: Any) -> bool:
    """By its hints, or else by its one bare `ctx`, which as a tool's argument the model would have to make up."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return False
    bare = [(each.name, each.annotation) for each in signature.parameters.values()] == [("ctx", signature.empty)]
    return bare or re.search(r"Toolset\b", str(signature.return_annotation)) is not None


def _as_tool(given: Callable[..., Any] | Tool[Any]) -> Tool[Any]:
    if isinstance(given, Tool):
        return given
    if _makes_toolset(given):
        raise UserError("A function that returns a toolset is not a tool. Give it as DynamicToolset(function).")
    options = _options_of(given)
    return Tool(given, name=options.get("name"), description=options.get("description"))
