"""An agent's tools as functions that a cell can call."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Awaitable, Callable, Generator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, get_type_hints

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, ToolException
from langchain_core.tools.base import _is_injected_arg_type, get_all_basemodel_annotations
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command

from .._calls import current_call
from .._errors import Denial
from .._tool import Relay, _name_of, _options_of, _with_presets, tool


@dataclasses.dataclass
class Caller:
    """What the tools of a cell need of the tool call that ran it."""

    runtime: ToolRuntime[Any, Any]
    config: RunnableConfig
    is_async: bool

    @contextmanager
    def calling(self) -> Generator[None]:
        caller, config = _caller.set(self), var_child_runnable_config.set(self.config)
        try:
            yield
        finally:
            var_child_runnable_config.reset(config)
            _caller.reset(caller)


_caller: ContextVar[Caller] = ContextVar("cellhost.langchain.caller")


def function_of(given: BaseTool | Callable[..., Any]) -> tuple[str, Callable[..., Any]]:
    """Its name, and a function that keeps any options from `cellhost.tool`."""
    if isinstance(given, BaseTool):
        sources = [getattr(given, field, None) for field in ("func", "coroutine", "_run", "_arun")]
        name, function = given.name, _invoker(given, next(filter(None, map(_options_of, sources)), {}))
    else:
        name, function = _options_of(given).get("name") or _name_of(given), given
        if _takes_injected(given):
            kind: Any = {"coroutine" if inspect.iscoroutinefunction(given) else "func": given}
            converted = StructuredTool.from_function(**kind, name=name, description=inspect.getdoc(given) or name)
            function = _invoker(converted, _options_of(given))

    @functools.wraps(function)
    def call(*positional: Any, **named: Any) -> Any:
        with _no_interrupt(name):
            return _then(function(*positional, **named), name, lambda value: _without_command(value, name))

    return name, tool(call, name=name)


def _invoker(given: BaseTool, options: dict[str, Any]) -> Callable[..., Any]:
    node = ToolNode([given])
    hints = get_all_basemodel_annotations(given.get_input_schema()).values()
    # Invoked with a whole tool call, a tool turns its result into text. So only those that need one get it.
    needs_call = any(_is_injected_arg_type(h, InjectedToolCallId) for h in hints)
    raising = _raising(given)

    def call_of(args: dict[str, Any]) -> ToolCall:
        caller, id = _caller.get(), current_call().id
        runtime = dataclasses.replace(caller.runtime, config=caller.config, tool_call_id=id)
        return node._inject_tool_args(ToolCall(name=given.name, args=args, id=id, type="tool_call"), runtime, given)

    def convert(args: dict[str, Any]) -> dict[str, Any]:
        call = call_of(dict(args))
        positional, named = given._to_args_and_kwargs(call["args"], call["id"])
        function = getattr(given, "func", None) or getattr(given, "coroutine", None) or given._run
        return _with_presets(function, list(positional), named)

    @Relay(convert, validates=isinstance(given.args_schema, type))
    def invoke(**args: Any) -> Any:
        caller, call = _caller.get(), call_of(args)
        is_async = getattr(given, "func", True) is None or (caller.is_async and _has_async_form(given))
        output = (raising.ainvoke if is_async else raising.invoke)(call if needs_call else call["args"], caller.config)
        return _then(output, given.name, _content_of)

    schema = convert_to_openai_tool(given)["function"]["parameters"]
    options = {"description": given.description, **options, "input_schema": schema}
    return tool(invoke, **options)


def _raising(given: BaseTool) -> BaseTool:
    """A handled error would reach the cell as text that could pass for an answer. It raises with that text instead."""

    def raise_through(handler: Any) -> Callable[[Exception], str]:
        def handle(error: Exception) -> str:
            raise ToolException(handler(error) if callable(handler) else error if handler is True else handler)

        return handle

    fields = ("handle_tool_error", "handle_validation_error")
    handlers = {field: raise_through(handler) for field in fields if (handler := getattr(given, field))}
    return given.model_copy(update=handlers) if handlers else given


def _has_async_form(given: BaseTool) -> bool:
    return getattr(given, "coroutine", type(given)._arun is not BaseTool._arun) not in (None, False)


def _takes_injected(function: Callable[..., Any]) -> bool:
    try:
        hints = get_type_hints(function, include_extras=True)
    except (NameError, TypeError):
        return False
    return any(hint is RunnableConfig or _is_injected_arg_type(hint) for hint in hints.values())


def _content_of(output: Any) -> Any:
    if not isinstance(output, ToolMessage):
        return output
    if output.status == "error":
        raise ToolException(output.text)
    return output.content


def _without_command(value: Any, name: str) -> Any:
    if isinstance(value, Command):
        raise ToolException(f"{name} ran, but its Command was not applied. That needs a direct call, outside code.")
    return value


def _then(value: Any, name: str, convert: Callable[[Any], Any]) -> Any:
    async def later(awaitable: Awaitable[Any]) -> Any:
        with _no_interrupt(name):
            return convert(await awaitable)

    return later(value) if inspect.isawaitable(value) else convert(value)


@contextmanager
def _no_interrupt(name: str) -> Generator[None]:
    """To go on after its interrupt a tool must run again from the top, and the runtime never repeats a call."""
    try:
        yield
    except GraphInterrupt:
        raise Denial(f"{name} stopped to ask a person, which it cannot do from code. It needs a direct call.") from None
