"""Reconnects a standby that takes over to the outside world, which has moved on since its fork.

What can go on truthfully does. The rest is closed, so that its next use fails, and is named in a notice.
"""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from types import FunctionType, ModuleType

from . import databases
from .descriptors import Held, open_files
from .variables import namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CLASSES = {
    "text": ["io.TextIOWrapper"],
    "binary": ["io.BufferedReader", "io.BufferedWriter", "io.BufferedRandom", "io.FileIO"],
    "endpoint": ["socket.socket", "multiprocessing.connection._ConnectionBase", "selectors.EpollSelector"],
    "subprocess": ["subprocess.Popen"],
    "worker": ["multiprocessing.popen_fork.Popen"],
    "loop": ["asyncio.selector_events.BaseSelectorEventLoop"],
    "connection": ["_sqlite3.Connection"],
    "cursor": ["_sqlite3.Cursor"],
    "duckdb": ["duckdb.DuckDBPyConnection"],
    "map": ["mmap.mmap"],
}
# How far into one variable to look for what it holds, and how many items of one container.
MAX_OBJECTS, MAX_ITEMS = 5000, 200
MAX_NAMES = 30


def reconnect(held: list[Held]) -> list[str]:
    heap = Heap()
    stale, grown = _reopen(held)
    for each in grown:
        if not _goes_on_appending(each, heap):
            stale.append(each)
    if own := sys.modules.get(f"{__package__}.loop"):  # The usual case, which needs no search.
        stale = _mend_event_loops(stale, [own._loop])
    if stale:
        stale = _mend_event_loops(stale, heap.of("loop"))
    notices = []
    closed = _close(stale, heap) if stale else []
    if _loaded(["duckdb"]):
        closed += _holders(databases.restart_duckdb(heap.of("duckdb")))
    notices += _closed_notices(closed)
    if "mmap" in sys.modules and _has_shared_memory() and (names := ", ".join(_holders(heap.of("map")))):
        notices.append(f"These map memory or a file that may be shared, whose contents did not go back: {names}.")
    return notices


def close_changed(then: dict[int, Held]) -> list[str]:
    """For an undo in the living guest, which had these files open in the state that it goes back to."""
    now = list(open_files().values())
    paths = {databases.owner_of(each.path) for each in now if _cannot_go_on(each, then.get(each.fd))}
    stale = [each for each in now if databases.owner_of(each.path) in paths]
    return _closed_notices(_close(stale, Heap()) if stale else [])


def _cannot_go_on(now: Held, then: Held | None) -> bool:
    if now.header == databases.HEADER or now.path != databases.owner_of(now.path):
        is_replaced = now.is_kept and not (then and then.is_kept)
        return is_replaced or (now.is_locked and not (then and then.is_locked))
    if not then or not os.path.samestat(now.status, then.status):
        return now.is_writable and not now.is_kept  # What is in its buffer would be written when it is dropped.
    has_moved = now.is_writable and now.position != then.position and not now.flags & os.O_APPEND
    return has_moved or now.is_kept != then.is_kept


def _closed_notices(closed: list[str]) -> list[str]:
    lead = "These held a connection, a pipe, a lock or a file that has changed since, none of which can go back."
    return [f"{lead} They are closed and must be made again: {', '.join(dict.fromkeys(closed))}."] if closed else []


class Heap:
    """Finds the objects of `CLASSES`. That takes a pass over all objects, so it is done only when asked."""

    def __init__(self) -> None:
        self._found: list[Any] | None = None

    def of(self, *roles: str) -> list[Any]:
        if self._found is None:
            everything = gc.get_objects()
            wanted = _loaded(CLASSES)
            kinds = {kind for kind in set(map(type, everything)) if issubclass(kind, wanted)}
            self._found = [value for value in everything if type(value) in kinds]
        return [value for kind in _loaded(roles) for value in self._found if issubclass(type(value), kind)]


def _loaded(roles: Iterable[str]) -> tuple[type, ...]:
    names = (name.rpartition(".") for role in roles for name in CLASSES[role])
    return tuple(kind for module, _, name in names if (kind := getattr(sys.modules.get(module), name, None)))


def _reopen(held: list[Held]) -> tuple[list[Held], list[Held]]:
    """Gives those that cannot go on, and those open for appending that somebody has added to."""
    locked = {each.path for each in held if each.is_locked}
    stale, grown = [], []
    for each in held:
        now = each.is_file and databases.owner_of(each.path) not in locked and each.path not in locked and each.reopen()
        if not now:
            stale.append(each)
        elif each.is_writable and (now.st_size, now.st_mtime_ns) != (each.status.st_size, each.status.st_mtime_ns):
            if each.flags & os.O_APPEND and now.st_size >= each.status.st_size:
                grown.append(each)
            elif each.header != databases.HEADER:  # Without a lock, SQLite checks for itself what has changed.
                stale.append(each)
    return stale, grown


def _goes_on_appending(held: Held, heap: Heap) -> bool:
    """A log can, but not a compressed stream. Text that was in its buffer, and has been written since, is dropped."""
    texts = [text for text in heap.of("text") if _fileno(text) == held.fd]
    if not texts or any(type(text.buffer) not in _loaded(["binary"]) for text in texts):
        return False
    try:
        scratch = os.path.join(os.environ.get("TMPDIR", "/tmp"), f"buffered-{os.urandom(8).hex()}")
        held.put(os.open(scratch, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600))
        os.unlink(scratch)
        for text in texts:
            text.flush()
        buffered = os.pread(held.fd, os.fstat(held.fd).st_size, 0)
        with open(held.path, "rb") as file:
            file.seek(held.status.st_size)
            was_written = file.read(len(buffered)) == buffered
        if not was_written or not held.reopen():
            return False
        for text in texts:
            text.seek(0, os.SEEK_END)
    except (OSError, ValueError):
        return False
    return True


def _mend_event_loops(stale: list[Held], loops: list[Any]) -> list[Held]:
    """Gives each asyncio loop a new pair of sockets to wake itself with, and has it stop watching the stale ones."""
    by_fd = {each.fd: each for each in stale}
    for loop in loops:
        with suppress(Exception):  # It is closed, or laid out in a way that we do not know, and stays stale.
            ends = [by_fd[end.fileno()] for end in (loop._ssock, loop._csock)]
            for held, fresh in zip(ends, sys.modules["socket"].socketpair(), strict=True):
                fresh.setblocking(False)
                by_fd.pop(held.fd).put(fresh.detach())
            selector, select = loop._selector, sys.modules["select"]
            for key in [key for key in selector.get_map().values() if key.fd in by_fd]:
                selector.unregister(key.fd)
                for handle in filter(None, key.data):  # Once, so that whoever awaits it gets the error.
                    loop.call_soon(handle._run)
            if hasattr(selector, "fileno"):
                with select.epoll() as fresh:
                    for fd in selector.get_map():
                        fresh.register(fd, select.EPOLLIN)
                    by_fd.pop(selector.fileno()).put(os.dup(fresh.fileno()))
    return list(by_fd.values())


def _close(stale: list[Held], heap: Heap) -> list[str]:
    """Closes the objects that use these descriptors, and says which variables hold them."""
    fds = {each.fd for each in stale}
    streams = [stream for stream in heap.of("text", "binary") if _fileno(stream) in fds]
    owners = [*streams, *(end for end in heap.of("endpoint") if _fileno(end) in fds)]
    owners += [each for each in heap.of("worker") if vars(each).get("sentinel") in fds]
    for process in heap.of("subprocess"):
        if any(_fileno(vars(process).get(name)) in fds for name in ("stdin", "stdout", "stderr")):
            process.communicate = _lost_pipes  # It would skip the closed ones, and report no output.
    names = _holders(owners)

    for each in stale:
        os.close(each.fd)  # So that nothing which is closed below can flush, or even look at its file.
    connections = databases.close_sqlite(heap.of("connection"), heap.of("cursor"), stale)
    for stream in streams:
        with suppress(Exception):
            stream.close()
    for each in stale:
        each.block()

    # A file that no variable leads to may be a log, or a lock that the session believes it still has.
    files = {databases.owner_of(each.path) for each in stale if each.is_file}
    return [*names, *_holders(connections), *(f"the file {path}" for path in sorted(files)[:MAX_NAMES])]


def _holders(targets: list[Any]) -> list[str]:
    wanted = set(map(id, targets))
    variables = [(name, value) for name, value in list(namespace.items()) if not str(name).startswith("__")]
    names = (f"`{name}`" for name, value in variables if reaches(value, lambda each: id(each) in wanted))
    return list(islice(names, MAX_NAMES)) if wanted else []


def reaches(root: object, is_wanted: Callable[[object], bool]) -> bool:
    queue, seen = [root], {id(root), id(namespace)}
    for value in queue:
        if is_wanted(value):
            return True
        if len(queue) < MAX_OBJECTS:
            fresh = {id(each): each for each in _parts(value) if id(each) not in seen and gc.is_tracked(each)}
            seen.update(fresh)
            queue.extend(fresh.values())
    return False


def _parts(value: Any) -> Iterable[object]:
    kind = type(value)
    if kind in (dict, list, tuple, set):
        return islice(value.values() if kind is dict else value, MAX_ITEMS)
    if issubclass(kind, (type, ModuleType, FunctionType)):
        return ()  # These lead to everything.
    return gc.get_referents(value)[:MAX_ITEMS]


def _fileno(value: Any) -> int | None:
    try:
        return value.fileno()
    except Exception:
        return None


def _has_shared_memory() -> bool:
    with open("/proc/self/maps", "rb") as maps:
        return b" rw-s " in maps.read()


def _lost_pipes(*_: object, **__: object) -> None:
    raise OSError("The pipes to this process were lost when the session was rolled back.")
