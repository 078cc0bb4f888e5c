"""Whether a fork of this process would be whole, and making it so. A fork has none of its parent's other threads."""

from __future__ import annotations

import os
import sys
import threading
import time
from contextlib import suppress

from .calls import THREAD_NAME

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TASKS = "/proc/self/task"
# These hold no state that a fork would miss, or start again by themselves.
HARMLESS = (THREAD_NAME, "TMonitor")
JOBLIB = "joblib.externals.loky.reusable_executor"
FUTEX_CALLS = (b"202",) if os.uname().machine == "x86_64" else (b"98",)
# A thread that has just given its result takes a moment to go back to its queue, or to end.
SETTLE_ATTEMPTS = 10

# Those that did not settle last time are not waited for again.
_restless: set[threading.Thread] = set()
# Collecting these would run clean-up that waits for threads.
_abandoned: list[object] = []


def any_others() -> bool:
    return os.stat(TASKS).st_nlink > 3


class Others:
    """The other threads, as they are just before a fork."""

    def __init__(self) -> None:
        from . import native_threads

        self.executors: list[Any] = []
        self.running = self._running()
        for _ in range(SETTLE_ATTEMPTS):
            if _restless.issuperset(self.running):
                break
            time.sleep(0.0005)
            self.running = self._running()
        _restless.clear()
        _restless.update(self.running)
        python = {each.native_id for each in threading.enumerate() if not _is_native(each)} | {os.getpid()}
        self.native = native_threads.Pools(python)

    def obstacle(self) -> str | None:
        names = ", ".join(thread.name for thread in self.running[:3])
        return f"threads were running ({names})" if names else None

    def _running(self) -> list[threading.Thread]:
        self.executors.clear()
        frames: dict[Any, Any] = sys._current_frames()
        frames.pop(threading.get_ident())  # It would refer to itself, and so outlive this call.
        others = (each for each in threading.enumerate() if each not in (threading.main_thread(), *_idle_in_joblib()))
        return [each for each in others if not is_harmless(each) and not self._is_idle(each, frames.get(each.ident))]

    def _is_idle(self, thread: threading.Thread, frame: Any) -> bool:
        """Whether this is a worker of a `ThreadPoolExecutor` that has nothing to do."""
        worker = getattr(sys.modules.get("concurrent.futures.thread"), "_worker", None)
        if not frame or not worker or frame.f_code is not worker.__code__:
            return False
        # One that has just been handed its work is awake, or has it in a variable by the time that we look.
        if not _waits_for_lock(f"{TASKS}/{thread.native_id}") or frame.f_locals.get("work_item"):
            return False
        if executor := frame.f_locals["executor_reference"]():
            self.executors.append(executor)
        return frame.f_locals["work_queue"].empty()


def replace(others: Others | None) -> None:
    """In a standby that takes over: has each pool start new threads."""
    if others:
        for executor in others.executors:
            executor._threads = set()
            executor._idle_semaphore = threading.Semaphore(0)
            executor._work_queue = type(executor._work_queue)()
        if _idle_in_joblib():
            _abandon_joblib(sys.modules[JOBLIB])
    if native_threads := sys.modules.get(f"{__package__}.native_threads"):
        native_threads.replace()


def time_asleep(pid: int) -> int | None:
    """The processor time of a process whose threads all wait for locks. Otherwise nothing."""
    try:
        is_asleep = all(_waits_for_lock(task.path) for task in list(os.scandir(f"/proc/{pid}/task")))
        return time.clock_gettime_ns(~pid << 3 | 2) if is_asleep else None
    except OSError:
        return None


def _waits_for_lock(task: str) -> bool:
    try:
        with open(f"{task}/syscall", "rb", buffering=0) as file:
            return file.read(16).split()[0] in FUTEX_CALLS
    except OSError:
        return False


def _idle_in_joblib() -> list[threading.Thread]:
    """The threads that look after the worker processes behind scikit-learn's `n_jobs`, which stay for minutes."""
    try:
        executor = sys.modules[JOBLIB]._executor
        return [] if executor._pending_work_items else [executor._executor_manager_thread, executor._call_queue._thread]
    except (KeyError, AttributeError):
        return []


def _abandon_joblib(module: Any) -> None:
    """It starts new workers when it has none."""
    _abandoned.append(module._executor)
    for pid in list(module._executor._processes):
        with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[3]) == os.getsid(0):  # The pid may be another's by now.
                os.kill(pid, 9)
    module._executor = None


def is_harmless(thread: threading.Thread) -> bool:
    cancelled = isinstance(thread, threading.Timer) and thread.finished.is_set()
    return cancelled or _is_native(thread) or thread.name.startswith(HARMLESS) or type(thread).__name__ in HARMLESS


def _is_native(thread: threading.Thread) -> bool:
    """A library's thread that has called into Python."""
    return type(thread).__name__ == "_DummyThread"
