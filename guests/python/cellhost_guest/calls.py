"""Calls to the host's tools, and the `tools` object that makes them."""

from __future__ import annotations

import itertools
import json
import os
import threading
from collections.abc import Callable, Iterable

from . import recorded
from .channel import FrameTooLarge, channel
from .interrupts import interrupts
from .values.plain import NotJson, to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .channel import Frame

THREAD_NAME = "cellhost-calls"

_ids = itertools.count(1)
# The tools that take tagged values. It is None unless a Python program has a part in the running cell.
tagged_tools: list[str] | None = None


class ToolError(Exception):
    """A tool call failed. `code` says how, and `tool` names the tool."""

    __module__ = "builtins"

    def __init__(self, message: str, code: str = "failed", tool: str = "") -> None:
        super().__init__(message)
        self.message, self.code, self.tool = message, code, tool


def call(path: list[str], args: object, *, is_global: bool = False, raw: bool = False) -> Any:
    return unwrap(path, call_all(path, [args], is_global=is_global, raw=raw)[0])


def call_all(path: list[str], all_args: Iterable[object], *, is_global: bool = False, raw: bool = False) -> list[Frame]:
    """Makes the calls at once, and gives their outcomes in order."""
    frames = [_frame(path, args, is_global, raw) for args in all_args]
    for following, frame in enumerate(reversed(frames) if len(frames) > 1 else ()):
        frame["following"] = following
    outcomes: dict[int, Frame] = {}
    with interrupts:
        for frame in frames:
            _send(frame, lambda outcome, id=frame["id"]: outcomes.__setitem__(id, outcome))
        channel.wait(lambda: len(outcomes) == len(frames))
    return [outcomes[frame["id"]] for frame in frames]


def unwrap(path: list[str], outcome: Frame) -> Any:
    if outcome["kind"] == "failed":
        raise ToolError(outcome["message"], outcome["code"], ".".join(path))
    if outcome.get("encoding") == "tagged":
        from .values.tagged import decode

        try:
            return decode(outcome["value"])
        except NotJson as error:
            tool = ".".join(path)
            raise ToolError(f"{tool} ran, but its result cannot be received: {error}.", "failed", tool) from None
    value = json.loads(outcome["value"]) if outcome.get("encoding") == "json" else outcome["value"]
    if outcome.get("binary"):
        _fold_base64(value)
    return value


class Base64(str):
    """Text that is whole to code, and brief when the result that holds it is printed."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"<base64, {len(self)} characters>"


def _fold_base64(value: object) -> None:
    if isinstance(value, dict):
        key = "data" if value.get("type") in ("image", "audio") else "blob"
        if isinstance(value.get(key), str):
            value[key] = Base64(value[key])
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        _fold_base64(item)


class Tools:
    """A tool, or a group of them. The host decides which, so nothing here goes stale."""

    __slots__ = ("__path",)

    def __init__(self, path: Iterable[str] = ()) -> None:
        self.__path = list(path)

    def __getattr__(self, name: str) -> Tools:
        if name.startswith("__") or name.startswith("_Tools__"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, name: str) -> Tools:
        if not isinstance(name, str):
            raise TypeError(f"A tool's name is a string, not {type(name).__name__}. Try dir(tools).")
        return Tools([*self.__path, name])

    def __call__(self, /, *positional: object, **named: object) -> Any:
        return call(self.__path, _arguments(positional, named))

    def raw(self, /, *positional: object, **named: object) -> Any:
        """The result as the tool sent it."""
        return call(self.__path, _arguments(positional, named), raw=True)

    def map(self, all_args: Iterable[object], /) -> list[Any]:
        """Calls the tool with each dict, all at once. On a failure, the error's `results` holds what each gave."""
        return gather(self.__path, call_all(self.__path, all_args))

    async def aio(self, /, *positional: object, **named: object) -> Any:
        import asyncio

        loop = asyncio.get_running_loop()
        future = loop.create_future()

        def deliver(outcome: Frame) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(lambda: future.done() or future.set_result(outcome))

        with interrupts:
            _send(_frame(self.__path, _arguments(positional, named), False, False), deliver)
            _listener.ensure()
        return unwrap(self.__path, await future)

    def __dir__(self) -> list[str]:
        return call(["tool_names"], {"path": self.__path}, is_global=True)

    def __iter__(self) -> Any:
        return iter(dir(self))

    def __repr__(self) -> str:
        return ".".join(["tools", *self.__path])

    def __reduce__(self) -> tuple[object, ...]:
        return Tools, (self.__path,)


class GlobalTool:
    """A tool under a bare name, which takes arguments by position too."""

    def __init__(self, name: str, path: list[str], parameters: list[str]) -> None:
        self.__name__, self.path, self.parameters = name, path, parameters

    def __call__(self, /, *positional: object, **named: object) -> Any:
        return call(self.path, _by_name(self.__name__, self.parameters, positional, named))

    def __repr__(self) -> str:
        return f"<tool {self.__name__}({', '.join(self.parameters)})>"

    def __reduce__(self) -> tuple[object, ...]:
        return GlobalTool, (self.__name__, self.path, self.parameters)


def gather(path: list[str], outcomes: list[Frame]) -> list[Any]:
    results = []
    for outcome in outcomes:
        try:
            results.append(unwrap(path, outcome))
        except ToolError as error:
            results.append(error)
    for first in results:
        if isinstance(first, ToolError):
            failure = ToolError(first.message, first.code, first.tool)
            failure.results = results  # pyright: ignore[reportAttributeAccessIssue]
            raise failure
    return results


def host_function(name: str, parameters: list[str]) -> Callable[..., Any]:
    def function(*positional: object, **named: object) -> Any:
        args = _by_name(name, parameters, positional, named)
        return call([name], {key: value for key, value in args.items() if value is not None}, is_global=True)

    function.__name__ = function.__qualname__ = name
    function.__module__ = "builtins"
    return function


def _by_name(name: str, parameters: list[str], positional: tuple[object, ...], named: Frame) -> Frame:
    if len(positional) > len(parameters) or any(key in named for key in parameters[: len(positional)]):
        raise TypeError(f"The signature is {name}({', '.join(parameters)}).")
    return dict(zip(parameters, positional, strict=False), **named)


def _arguments(positional: tuple[object, ...], named: dict[str, object]) -> object:
    if not positional:
        return named
    if len(positional) == 1 and isinstance(positional[0], dict):
        return {**positional[0], **named}
    return positional  # The host answers with the signature.


def _frame(path: list[str], args: object, is_global: bool, raw: bool) -> Frame:
    if os.getpid() != channel.pid:
        raise ToolError("A child process cannot call tools. Use threads or .map instead.", "failed", ".".join(path))
    try:
        if tagged_tools and not is_global and isinstance(args, dict) and ".".join(path) in tagged_tools:
            from .values.tagged import encode

            args = {str(name): encode(value, records=True) for name, value in args.items()}
        else:
            args = to_json(args, exact=True)
    except NotJson as error:
        raise _unsendable(path, error) from None
    return {"t": "call", "id": next(_ids), "path": path, "args": args, "raw": raw, "global": is_global}


def _send(frame: Frame, listener: Callable[[Frame], object]) -> None:
    if journal := recorded.journal:
        journal.before_call()
    channel.listeners[frame["id"]] = listener
    try:
        channel.send(frame)
    except FrameTooLarge as error:
        del channel.listeners[frame["id"]]
        raise _unsendable(frame["path"], error) from None


def _unsendable(path: list[str], error: Exception) -> ToolError:
    tool = ".".join(path)
    return ToolError(f"An argument of {tool} cannot be sent: {error}.", "invalid_arguments", tool)


class _Listener:
    """A thread that reads replies for `.aio`, and lives only while one is awaited."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._running = False

    def ensure(self) -> None:
        with self._lock:
            if not self._running:
                self._running = True
                threading.Thread(target=self._listen, name=THREAD_NAME, daemon=True).start()

    def _listen(self) -> None:
        while True:
            channel.wait(lambda: not channel.listeners)
            with self._lock:
                if not channel.listeners:
                    self._running = False
                    return


_listener = _Listener()
