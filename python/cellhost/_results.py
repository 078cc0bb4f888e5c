"""The results that have more to them than their generated classes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal

from . import types
from ._connection import Message, Request
from ._record import field, one_of
from ._waiting import run_blocking
from ._wire import from_tagged


class Cell(types.Cell):
    """The result of one cell. `str(cell)` is its `text`."""

    text: str = field("text")
    """What a model should read of it."""
    origin: Literal["new", "resumed", "stored"] = field("origin")
    """Whether its code ran from the top, went on from an earlier attempt, or its key had a result already."""

    @cached_property
    def gates(self) -> list[types.Gate]:  # pyright: ignore[reportIncompatibleVariableOverride]
        """What a suspended cell waits at."""
        return [types.Gate(gate) for gate in self._json.get("gates", [])]

    @cached_property
    def result(self) -> Any:  # pyright: ignore[reportIncompatibleVariableOverride]
        """The variable `result`, if this cell assigned it. Raises if it cannot cross."""
        return self._value("result")

    @cached_property
    def final(self) -> Any:  # pyright: ignore[reportIncompatibleVariableOverride]
        """The value given to `FINAL`. Raises if it cannot cross."""
        return self._value("final")

    def __str__(self) -> str:
        return self.text

    def _value(self, name: str) -> Any:
        tagged = self._json.get("tagged", {})
        return from_tagged(tagged[name], f"The cell's {name}") if name in tagged else self._json.get(name)


def cell_of(answer: Message) -> Cell:
    return Cell({**answer["cell"], "text": answer["text"], "origin": answer.get("origin", "resumed")})


class Output(str):
    """A piece of text that a cell or a command has printed."""

    stream: Literal["stdout", "stderr"] = "stdout"

    @property
    def text(self) -> str:
        return str(self)


OnOutput = Callable[[Output], object]


def printer(on_output: OnOutput | None) -> Callable[[Message], object] | None:
    def hear(params: Message) -> object:
        dropped = params.get("dropped")
        output = Output(f"[{dropped} pieces of output were not read in time.]\n" if dropped else params["text"])
        output.stream = params.get("stream", "stderr")
        return on_output and on_output(output)

    return hear if on_output else None


class Events:
    """A stream of a run's events, for `for` or `async for`. `dropped` counts those that were not read in time."""

    def __init__(self, request: Request, *, is_own: bool) -> None:
        self.dropped = 0
        self._request, self._is_own = request, is_own

    def close(self) -> None:
        if self._is_own:
            self._request.cancel()

    def __enter__(self) -> Events:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Events:
        return self

    def __next__(self) -> types.RunEvent:
        event = run_blocking(self._next())
        if event is None:
            raise StopIteration
        return event

    def __aiter__(self) -> Events:
        return self

    async def __anext__(self) -> types.RunEvent:
        event = await self._next()
        if event is None:
            raise StopAsyncIteration
        return event

    async def _next(self) -> types.RunEvent | None:
        while params := await self._request.next():
            if "event" in params:
                return one_of(types.RunEvent.__args__, params["event"])
            self.dropped += params["dropped"]
        return None
