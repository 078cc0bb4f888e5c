"""Threads and signal handlers may change variables while no cell runs, which outdates the state that was last taken."""

from __future__ import annotations

import _signal as signal  # pyright: ignore[reportMissingImports] - `signal` turns every handler into an enum, slowly
import sys
import threading
import time
from _thread import _count, get_ident  # pyright: ignore[reportAttributeAccessIssue]

from .channel import channel
from .threads import is_harmless

_SIGNALS = tuple(signal.valid_signals() - {signal.SIGINT})

_before: dict[int, int | None] | None = None


def watch() -> None:
    """Before the state is taken: tells the host if it may not last."""
    global _before
    _before = _activity()
    if _before != {}:
        channel.send({"t": "stirred"})


def has_stirred() -> bool:
    """Whether anything may have run since `watch`. If not, it still may, and the host is told so again."""
    if _before is None or _before != _activity():
        return True
    if _before:
        channel.send({"t": "stirred"})
    return False


def threads_at_work() -> dict[threading.Thread, int | None]:
    """With the processor time of each. A pool's worker that has no task is not at work."""
    frames = sys._current_frames()
    del frames[get_ident()]
    worker = getattr(sys.modules.get("concurrent.futures.thread"), "_worker", None)
    busy = {ident for ident, frame in frames.items() if not worker or frame.f_code is not worker.__code__}
    return {
        each: _time_of(each.native_id) for each in threading.enumerate() if each.ident in busy and not is_harmless(each)
    }


def have_run(then: dict[threading.Thread, int | None]) -> list[str]:
    """The names of those from `threads_at_work` that may have run since."""
    return [thread.name for thread, used in then.items() if used is None or used != _time_of(thread.native_id)]


def _activity() -> dict[int, int | None] | None:
    """The processor time of each other thread that runs Python. None if something can run without that showing."""
    if "signal" in sys.modules and any(map(callable, map(signal.getsignal, _SIGNALS))):
        return None
    if not _count():
        return {}
    native = {thread.ident: thread.native_id for thread in threading.enumerate()}
    times = {each: _time_of(native.get(each)) for each in sys._current_frames().keys() - {get_ident()}}
    return None if None in times.values() else times


def _time_of(native_id: int | None) -> int | None:
    try:
        return time.clock_gettime_ns(~native_id << 3 | 6) if native_id else None
    except OSError:  # It has ended, or this is not Linux.
        return None
