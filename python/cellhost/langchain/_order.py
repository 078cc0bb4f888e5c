"""LangGraph starts a message's calls side by side. Cells share variables, so each waits for those before it.

It must not run them itself, since middleware may be about to refuse one.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from typing import Any

from langgraph.errors import GraphInterrupt

from .._waiting import Signal
from ._graph import Step
from ._sessions import digest_of

GRACE_SECONDS = 2
"""A call that middleware has answered never reaches the tool, and nothing tells its siblings so."""

_present: list[str] = []
_ended: deque[str] = deque(maxlen=4096)
_ran: deque[str] = deque(maxlen=4096)
_moved = Signal()
_lock = threading.Lock()


class Place:
    """A call's place among its message's calls of one tool. It is present within `with`."""

    def __init__(self, step: Step, tool_name: str, call_id: str | None) -> None:
        message, answered = step.message_with(call_id)
        ids = [
            call["id"]
            for call in (message.tool_calls if message else ())
            if call["id"] == call_id or (call["name"] == tool_name and call["id"] not in answered)
        ]
        at = ids.index(call_id) if ids else 0
        keys = [(id, digest_of(step.thread_id, message.id or step.id, id)) for id in ids]
        self._earlier, self._later = dict(keys[:at]), dict(keys[at + 1 :])
        self._key = keys[at][1] if len(keys) > 1 else None
        self._deadline = time.monotonic() + GRACE_SECONDS
        self._seen: object = None

    def __enter__(self) -> Place:
        if self._key:
            with _lock:
                _present.append(self._key)
            _moved.wake()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._key:
            with _lock:
                _present.remove(self._key)
                if not isinstance(error, GraphInterrupt):
                    _ended.append(self._key)
                if not error:
                    _ran.append(self._key)
            _moved.wake()

    def is_next(self) -> bool:
        self._seen = open_calls, is_late = self._view()
        return not open_calls or (is_late and not any(open_calls.values()))

    def missing(self) -> list[str]:
        """The ids of the earlier calls that have not ended."""
        return list(self._view()[0])

    def was_overtaken(self) -> bool:
        with _lock:
            return any(key in _ran for key in self._later.values())

    async def wait(self) -> None:
        """Until something has changed since `is_next`."""
        timer = threading.Timer(self._deadline - time.monotonic() + 0.01, _moved.wake)
        timer.start()
        try:
            await _moved.until(lambda: self._view() != self._seen)
        finally:
            timer.cancel()

    def _view(self) -> tuple[dict[Any, bool], bool]:
        """Whether each earlier call that has not ended is present, and whether the absent ones have had their time."""
        with _lock:
            open_calls = {id: key in _present for id, key in self._earlier.items() if key not in _ended}
        return open_calls, time.monotonic() >= self._deadline
