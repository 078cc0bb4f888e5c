"""Lets one coroutine serve both kinds of caller: it is awaited in a loop, or `run_blocking` runs it in a thread."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")


class _Mode(threading.local):
    is_blocking = False


_mode = _Mode()


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that awaits only this package's. It needs no event loop, and may be called within one."""
    before, _mode.is_blocking = _mode.is_blocking, True
    try:
        work.send(None)
    except StopIteration as end:
        return end.value
    finally:
        _mode.is_blocking = before
    work.close()
    raise TypeError("A callback of Runtime cannot await. Make it a plain function, or use AsyncRuntime.")


def callers_loop() -> AbstractEventLoop | None:
    """The loop that goes on running while the caller waits, if there is one."""
    if _mode.is_blocking:
        return None
    import asyncio

    return asyncio._get_running_loop()


class Signal:
    """Wakes threads and tasks, from any thread."""

    def __init__(self) -> None:
        self._wakers: deque[Callable[[], object]] = deque()

    def wake(self) -> None:
        with suppress(IndexError):
            for _ in range(len(self._wakers)):
                self._wakers.popleft()()

    async def until(self, is_ready: Callable[[], object]) -> None:
        while not is_ready():
            if loop := callers_loop():
                await self._in_loop(loop, is_ready)
                continue
            lock = threading.Lock()
            lock.acquire()
            self._wakers.append(lock.release)
            if not is_ready():
                lock.acquire()

    async def _in_loop(self, loop: AbstractEventLoop, is_ready: Callable[[], object]) -> None:
        woken = loop.create_future()

        def wake() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(lambda: woken.done() or woken.set_result(None))

        self._wakers.append(wake)
        if not is_ready():
            await woken
