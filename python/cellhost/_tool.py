"""A function as a tool."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, overload

from . import _ungated
from ._errors import CellhostError, Denial

if TYPE_CHECKING:
    from typing_extensions import Unpack

Function = TypeVar("Function", bound=Callable[..., Any])
Tools = Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]]

_ids = itertools.count(1)

_ADAPTERS = {"pydantic_ai": "cellhost.pydantic_ai.CodeToolset", "langchain_core": "cellhost.langchain.code_tool"}


class ToolOptions(TypedDict, total=False):
    name: str
    """Default: the function's."""
    description: str
    """Default: the docstring."""
    effects: list[str]
    """What a call does to the world, such as "payment". A tool with effects asks before each call."""
    read_only: bool
    idempotent: bool
    """Calling it twice with the same arguments is the same as calling it once."""
    global_: bool
    """Cells can also call it by its bare name, with arguments by position."""
    needs_approval: bool | Callable[[dict[str, Any]], Any]
    """Whether a call asks, in place of `effects`. A function sees what the tool would get. Only False skips it."""
    input_schema: dict[str, Any]
    """A JSON Schema in place of the hints. The function then gets the arguments as they come, by name."""
    output_schema: dict[str, Any]


@dataclass
class Relay:
    """What an adapter says of a function that passes its arguments on to a framework's tool."""

    convert: Callable[[dict[str, Any]], dict[str, Any]]
    """Gives the arguments as the framework would give them to the user's function, or raises."""
    validates: bool = False
    """Whether `convert` checks all that the schema says, and so may overrule it."""

    def __call__(self, function: Function) -> Function:
        vars(function)["__cellhost_relay__"] = self
        return function


@overload
def tool(function: Function, /, **options: Unpack[ToolOptions]) -> Function: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Function], Function]: ...
def tool(function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Gives a function a tool's options. It can still be called as before."""
    if unknown := set(options) - set(ToolOptions.__annotations__):
        known = ", ".join(ToolOptions.__annotations__)
        raise CellhostError("invalid_option", f'tool() has no option "{unknown.pop()}". It takes {known}.')
    if function is None:
        return lambda given: tool(given, **options)

    merged = {"name": _name_of(function), **_options_of(function), **options}
    if _may_ask(merged):
        _ungated.follow_threads()

    def call(*positional: Any, **named: Any) -> Any:
        _refuse_if_hidden(merged)
        return function(*positional, **named)

    async def call_async(*positional: Any, **named: Any) -> Any:
        _refuse_if_hidden(merged)
        return await function(*positional, **named)

    wrapper = functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)
    vars(wrapper)["__cellhost__"] = merged
    return wrapper


def _refuse_if_hidden(options: dict[str, Any]) -> None:
    """A wrapper can hide a function's options. It is too late to ask: a yes would run the wrapper a second time."""
    if (outer := _ungated.current()) and _may_ask(options):
        raise Denial(
            f"{options['name']} needs approval and was not called, because {outer}, which calls it, does not ask. "
            f'Give {outer} the effects too, or set policy={{"{outer}": "ask"}}.'
        )


def _may_ask(options: dict[str, Any]) -> bool:
    asks = options.get("needs_approval")
    return bool(options.get("effects")) if asks is None else asks is not False


class Tool:
    """A function, with what the host is told of it."""

    def __init__(self, function: Callable[..., Any], name: str | None = None) -> None:
        if not callable(function):
            raise CellhostError("invalid_option", f"A tool is a function, not {_kind_of(function)}")
        options = _options_of(function)
        self.id = str(next(_ids))
        self.function = function
        self.name = name or options.get("name") or _name_of(function)
        self.dotted_name = self.name
        if self.name == "<lambda>":
            raise CellhostError("invalid_option", 'A lambda has no name. Give the tools as {"name": function}.')
        self.needs_approval = options.get("needs_approval")
        self.has_gate = self.needs_approval is not None or bool(options.get("effects"))
        self.bind: Callable[[dict[str, Any]], tuple[list[Any], dict[str, Any]]] = lambda args: ([], args)
        self.relay: Relay = getattr(function, "__dict__", {}).get("__cellhost_relay__") or Relay(dict)
        described = {"description": inspect.getdoc(function) or "", "input_schema": None, "output_schema": None}
        if "input_schema" not in options:
            from ._signature import Signature

            signature = Signature(function, self.name)
            self.bind, described = signature.bind, signature.describe()
        traits = {key: value for key, value in options.items() if key not in ("name", "needs_approval")}
        asks = None if self.needs_approval is None else True
        accepts = "input_schema" not in options or self.relay.validates or None
        self.spec = {**described, **traits, "id": self.id, "tagged": True, "needs_approval": asks, "accepts": accepts}

    def received(self, args: dict[str, Any]) -> dict[str, Any]:
        """All that the user's function would get, by name. Raises if it would not be called."""
        return _with_presets(self.function, *self.bind(self.relay.convert(args)))


def tools_of(given: Tools) -> dict[str, Tool]:
    if not callable(given) and not isinstance(given, Iterable):
        raise CellhostError("invalid_option", f"tools is a list of functions, not {_kind_of(given)}")
    if callable(given) or isinstance(given, str):
        raise CellhostError("invalid_option", "tools is a list. Put the one tool in brackets.")
    pairs = given.items() if isinstance(given, Mapping) else [(None, function) for function in given]
    tools: dict[str, Tool] = {}
    for each in [Tool(function, name) for name, function in pairs]:  # pyright: ignore[reportArgumentType]
        if tools.setdefault(each.name, each) is not each:
            raise CellhostError("invalid_option", f'Two tools are named "{each.name}". Rename one with tool(name=…).')
    return tools


def _with_presets(function: Any, positional: list[Any], named: dict[str, Any]) -> dict[str, Any]:
    """Adds the defaults, and what partials have bound."""
    inner = inspect.unwrap(function, stop=lambda each: isinstance(each, functools.partial))
    if isinstance(inner, functools.partial):
        return _with_presets(inner.func, [*inner.args, *positional], {**inner.keywords, **named})
    if not callable(inner):
        return named
    signature = inspect.signature(function)
    defaults = {name: each.default for name, each in signature.parameters.items() if each.default is not each.empty}
    return {**defaults, **named, **signature.bind_partial(*positional).arguments}


def _kind_of(given: object) -> str:
    packages = (base.__module__.partition(".")[0] for base in type(given).__mro__)
    adapter = next(filter(None, map(_ADAPTERS.get, packages)), None)
    return f"a {type(given).__name__}." + (f" Give that to {adapter}." if adapter else "")


def _options_of(function: Any) -> dict[str, Any]:
    """Also those of what it wraps, so that a partial of a tool with effects still asks."""
    inner = function.func if isinstance(function, functools.partial) else getattr(function, "__wrapped__", None)
    own = getattr(function, "__cellhost__", None) or getattr(type(function).__call__, "__cellhost__", None)
    return own if isinstance(own, dict) else _options_of(inner) if inner else {}


def _name_of(function: Any) -> str:
    inner = function.func if isinstance(function, functools.partial) else function
    return getattr(inner, "__name__", type(inner).__name__)
