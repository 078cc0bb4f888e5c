"""Knows which code works for a tool that nobody was asked about, so that it cannot call one that needs approval."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

tool_name: ContextVar[str | None] = ContextVar("cellhost.ungated")
"""The tool that a cell is calling, if it says nothing of approval and nobody was asked."""


def current() -> str | None:
    return tool_name.get(getattr(threading.current_thread(), "_cellhost_ungated", None))


@functools.cache
def follow_threads() -> None:
    """Threads do not inherit context variables, and Python has no hook for handing work to one, so this wraps the two
    ways of doing it. Outside such a tool they do as before.
    """
    from concurrent.futures import ThreadPoolExecutor

    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_marked(self: threading.Thread) -> None:
        if name := current():
            vars(self)["_cellhost_ungated"] = name
        start(self)

    @functools.wraps(submit)
    def submit_marked(self: ThreadPoolExecutor, work: Callable[..., Any], /, *positional: Any, **named: Any) -> Any:
        if not (name := current()):
            return submit(self, work, *positional, **named)
        # The job is marked and its thread is not, since that may go on to do the program's own work.
        return _within(None, lambda: submit(self, _within, name, functools.partial(work, *positional, **named)))

    threading.Thread.start, ThreadPoolExecutor.submit = start_marked, submit_marked  # pyright: ignore[reportAttributeAccessIssue]


def _within(name: str | None, work: Callable[[], Any]) -> Any:
    token = tool_name.set(name)
    try:
        return work()
    finally:
        tool_name.reset(token)
