"""pydantic-ai's tools as a session's."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Generator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from pydantic_ai import ApprovalRequired, BinaryContent, CallDeferred, RunContext, ToolCallPart, ToolReturn
from pydantic_ai.messages import UserContent
from pydantic_ai.tool_manager import ToolManager
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
from pydantic_core import to_jsonable_python

from .. import AsyncSession, CellhostError, Denial, current_call, tool
from .._errors import NeedsApproval
from .._tool import Relay, _options_of
from .._values.plain import with_input_names
from .._wire import to_tagged
from ._metadata import Metadata

# Runs may share a session, so a call finds its run, and with it the deps, through the context of its cell.
_answering: ContextVar[Functions] = ContextVar("cellhost.pydantic_ai.functions")
_installed: WeakKeyDictionary[AsyncSession, dict[str, dict[str, Any]]] = WeakKeyDictionary()


class Functions:
    """Answers one cell's calls through pydantic-ai, so that its validators, hooks and timeouts all apply."""

    def __init__(
        self,
        session: AsyncSession,
        toolset: AbstractToolset[Any],
        tools: dict[str, ToolsetTool[Any]],
        ctx: RunContext[Any],
    ) -> None:
        self.content: list[UserContent] = []
        """What tools have sent to the model beside their results."""
        self.metadata = Metadata()
        self._session, self._tools, self._ctx = session, tools, ctx
        self._manager = ToolManager(toolset, root_capability=ctx.root_capability, ctx=ctx, tools=tools)
        is_serial = self._manager.get_parallel_execution_mode() == "sequential"
        is_serial = is_serial or any(each.tool_def.sequential for each in tools.values())
        self._turn = asyncio.Lock() if is_serial else nullcontext()
        self._running = 0

    async def install(self) -> bool:
        """Gives the session these tools, in place of an earlier step's. Says whether that changed anything."""
        before = _installed.get(self._session, {})
        now = {name: _options_for(each) for name, each in self._tools.items()}
        if gone := [name for name in before if name not in now]:
            try:
                await self._session.remove_tools(gone)
            except CellhostError as error:
                if error.code != "not_found":  # Another run that shares the session was first.
                    raise
        if new := {
            name: tool(_relay(name, self._tools[name]), **now[name]) for name in now if now[name] != before.get(name)
        }:
            await self._session.add_tools(new)
        _installed[self._session] = now
        return bool(gone or new)

    @contextmanager
    def answering(self) -> Generator[None]:
        token = _answering.set(self)
        try:
            yield
        finally:
            _answering.reset(token)

    async def call(self, name: str, args: dict[str, Any]) -> Any:
        try:
            async with self._turn:
                result = await self._execute(name, args)
        except ApprovalRequired as asked:
            raise NeedsApproval(self.metadata.ask(name, args, asked.metadata)) from None
        except CallDeferred:
            raise Denial(f"{name} deferred its result, which a cell cannot wait for.") from None
        if isinstance(result, ToolReturn):
            self.content += [result.content] if isinstance(result.content, str) else result.content or []
            result = result.return_value
        return self._for_cell(result)

    def convert(self, name: str, args: dict[str, Any]) -> dict[str, Any]:
        return self._tools[name].args_validator.validate_python(args, context=self._ctx.validation_context)

    async def _execute(self, name: str, args: dict[str, Any]) -> Any:
        ctx, call = self._ctx, current_call()
        validated = await self._manager.validate_tool_call(
            ToolCallPart(name, args, call.id),
            approved=call.approved,
            metadata=self.metadata.take(name, args) if call.approved else None,
            wrap_validation_errors=False,
        )
        # The runtime's policy can let a call past `needs_approval`, but has no say over pydantic-ai's setting.
        if self._tools[name].tool_def.kind == "unapproved" and not call.approved:
            raise ApprovalRequired
        self._running += 1
        try:
            if limits := ctx.usage_limits:
                limits.check_before_tool_call(replace(ctx.usage, tool_calls=ctx.usage.tool_calls + self._running))
            return await self._manager.execute_tool_call(validated, wrap_validation_errors=False)
        finally:
            self._running -= 1

    def _for_cell(self, result: Any) -> Any:
        result = [_displayable(each) for each in result] if type(result) is list else _displayable(result)
        if self._session.language == "python":
            try:
                to_tagged(result, "The result", records=True)
                return result
            except CellhostError:
                pass  # pydantic has a JSON form for more types than cross whole, such as its patterns.
        return with_input_names(result, to_jsonable_python(result, bytes_mode="base64", by_alias=False))


def _relay(name: str, given: ToolsetTool[Any]) -> Callable[..., Awaitable[Any]]:
    def functions() -> Functions:
        if not (found := _answering.get(None)):
            raise Denial(f"{name} belongs to an agent, and only that agent's cells can call it.")
        return found

    # A tool that has only a JSON Schema, as one from MCP, has a validator that takes anything.
    # Later releases wrap a typed function's validator, which hides its title.
    validates = getattr(given.args_validator, "title", None if function_of(given) else "any") != "any"

    @Relay(lambda args: functions().convert(name, args), validates)
    async def relay(**args: Any) -> Any:
        return await functions().call(name, args)

    return relay


def _options_for(given: ToolsetTool[Any]) -> dict[str, Any]:
    definition, hints = given.tool_def, given.tool_def.annotations
    return {
        **({"read_only": hints.read_only, "idempotent": hints.idempotent} if hints else {}),
        **_options_of(function_of(given)),
        **({"needs_approval": True} if definition.kind == "unapproved" else {}),
        "description": definition.description or "",
        "input_schema": definition.parameters_json_schema,
        "output_schema": definition.return_schema or None,
    }


def function_of(given: Any) -> Any:
    """The user's function, however deep in toolsets, so that the `effects` of `cellhost.tool` still make it ask."""
    while hasattr(given, "source_tool"):
        given = given.source_tool
    return getattr(getattr(getattr(given, "call_func", None), "__self__", None), "function", None)


def _displayable(value: Any) -> Any:
    return {"mimeType": value.media_type, "data": value.base64} if isinstance(value, BinaryContent) else value
