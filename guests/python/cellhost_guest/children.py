"""Keeps `os.wait` and its relatives truthful.

Standbys are children that a cell must not be handed or wait for. And one that has taken over is not the parent of the
processes that earlier cells started, which `subprocess` would take to mean that they have exited with 0.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

POLL_SECONDS = 0.005
# The supervisor notes a status just after the process has gone.
NOTING_SECONDS = 0.5

_waitpid, _wait4, _waitid = os.waitpid, os.wait4, getattr(os, "waitid", None)
_hidden: set[int] = set()
# Children that have been waited for, and so are nobody's any more.
_collected: set[int] = set()
_exits_path = ""
# The pid of this process, if it has taken over from another.
_heir = 0


def install(exits_path: str) -> None:
    global _exits_path
    _exits_path = exits_path
    for function in (wait, waitpid, wait3, wait4, waitid):
        function.__doc__, function.__module__ = getattr(os, function.__name__).__doc__, "os"
        setattr(os, function.__name__, function)
    sys.modules.pop("subprocess", None)  # A .pth file may have loaded it, and it binds `waitpid` as it loads.


def hide(pid: int) -> None:
    _hidden.add(pid)


def reap_hidden() -> None:
    """This runs after every cell, when mostly no child has ended."""
    try:
        if _waitid and _waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            _reap_each()
    except ChildProcessError:
        pass


def _reap_each() -> None:
    for pid in list(_hidden):
        try:
            if _waitpid(pid, os.WNOHANG)[0] == 0:
                continue
        except ChildProcessError:
            pass
        _hidden.discard(pid)


def inherit() -> None:
    global _heir
    _heir = os.getpid()
    _reap_each()


def wait() -> tuple[int, int]:
    return waitpid(-1, 0)


def waitpid(pid: int, options: int, /) -> tuple[int, int]:
    return wait4(pid, options)[:2]


def wait3(options: int) -> Any:
    return wait4(-1, options)


def wait4(pid: int, options: int) -> Any:
    if pid <= 0:
        group = None if pid == -1 else -pid or os.getpgrp()
        found = _wait_any(group, options, lambda child: (got := wait4(child, options | os.WNOHANG))[0] and got)
        return found or _nothing()
    try:
        ended, status, _ = result = _wait4(pid, options)
    except ChildProcessError:
        if _heir != os.getpid() or pid in _collected or not (result := _wait_inherited(pid, options)):
            raise
        return result
    if ended and not os.WIFSTOPPED(status) and not os.WIFCONTINUED(status):
        _note(ended, status)
    return result


def waitid(idtype: int, id: int, options: int, /) -> Any:
    assert _waitid
    if idtype not in (os.P_ALL, os.P_PGID):
        return _waitid(idtype, id, options)
    group = None if idtype == os.P_ALL else id or os.getpgrp()
    return _wait_any(group, options, lambda child: waitid(os.P_PID, child, options | os.WNOHANG))


def _wait_any(group: int | None, options: int, poll: Callable[[int], Any]) -> Any:
    while True:
        remaining = False
        for thread in os.listdir("/proc/self/task"):
            for child in set(map(int, _read(f"/proc/self/task/{thread}/children").split())) - _hidden:
                try:
                    if group is None or os.getpgid(child) == group:
                        if result := poll(child):
                            return result
                        remaining = True
                except (ChildProcessError, ProcessLookupError):  # Another thread was quicker.
                    pass
        if not remaining:
            raise ChildProcessError(10, "No child processes")
        if options & os.WNOHANG:
            return None
        time.sleep(POLL_SECONDS)


def _wait_inherited(pid: int, options: int) -> Any:
    """The supervisor has adopted it, and notes how it ends."""
    while fields := _read(f"/proc/{pid}/stat").rpartition(b")")[2].split():
        if int(fields[1]) != os.getppid():
            return None
        if options & os.WNOHANG and fields[0] != b"Z":
            return _nothing()
        time.sleep(POLL_SECONDS)
    deadline = time.monotonic() + NOTING_SECONDS
    while True:
        _, found, rest = _read(_exits_path).rpartition(b"\n%d " % pid)
        if found and b"\n" in rest:
            _collected.add(pid)
            return pid, int(rest.split(None, 1)[0]), _nothing()[2]
        if time.monotonic() > deadline:
            _collected.add(pid)
            raise RuntimeError(f"Process {pid} has ended, and how was lost when the session was rolled back.")
        time.sleep(POLL_SECONDS)


def _note(pid: int, status: int) -> None:
    """For a standby from before this, in which the process is still to be waited for."""
    _collected.add(pid)
    try:
        with open(_exits_path, "ab", buffering=0) as exits:
            exits.write(b"\n%d %d\n" % (pid, status))
    except OSError:
        pass


def _nothing() -> tuple[int, int, Any]:
    import resource

    return 0, 0, resource.struct_rusage([0] * 16)


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""
