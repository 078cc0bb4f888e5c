"""A restore runs the top level of the workspace's modules again, which must not empty a file that cells have filled."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

from .. import descriptors, names, workspace_modules
from . import process
from .modules import listed

_PROGRAMS = ("os.system", "os.posix_spawn", "subprocess.Popen")


@contextmanager
def taken_back(is_needed: object, notices: list[str]) -> Iterator[None]:
    """Gives back what such an import empties, adds to or removes. A database, which others may use, is named."""
    copies: dict[str, IO[bytes]] = {}
    sizes: dict[str, int] = {}
    databases: dict[str, object] = {}
    programs: list[str] = []
    is_active = True

    def note(event: str, path: Any, flags: int = os.O_TRUNC) -> None:
        if not stat.S_ISREG((status := os.stat(path := os.path.abspath(os.fsdecode(path)))).st_mode):
            return
        if event == "sqlite3.connect":
            databases.setdefault(path, _stamp(path))
        elif flags & os.O_APPEND:
            sizes.setdefault(path, status.st_size)
        elif path not in copies:
            copy = stack.enter_context(_nameless_file())
            with open(path, "rb") as file:
                copy.writelines(_pieces(file))
            copies[path] = copy

    def audit(event: str, arguments: tuple) -> None:
        nonlocal is_active
        if not is_active or event not in _EVENTS or not workspace_modules.is_importing():
            return
        is_active = False  # Making a copy opens files too.
        with suppress(OSError, TypeError):
            if event in _PROGRAMS:
                programs.append(str(arguments[0])[:80])
            elif event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
                note(event, arguments[0], arguments[2])
            elif event != "open":
                note(event, arguments[event == "os.rename"])
        is_active = True

    if is_needed:  # An audit hook cannot be removed.
        sys.addaudithook(audit)
    with ExitStack() as stack:
        try:
            yield
        finally:
            is_active = False
            failed = [path for path in copies | sizes if not _put_back(path, copies.get(path), sizes.get(path))]
    changed = [*failed, *(path for path, stamp in databases.items() if _stamp(path) != stamp)]
    if changed:
        paths = listed(map(process.portable, changed))
        notices.append(f"Importing modules again has changed {paths}. `cellhost restore PATH` takes that back.")
    if programs:
        notices.append(f"Importing modules again has run these a second time: {listed(programs)}.")


_EVENTS = frozenset(("open", "os.remove", "os.rename", "os.truncate", "sqlite3.connect", *_PROGRAMS))


def _put_back(path: str, copy: IO[bytes] | None, size: int | None) -> bool:
    """In place, since the module may still have it open. It then goes on at the end."""
    try:
        if copy:
            copy.seek(0)
            with open(path, "wb") as file:
                file.writelines(_pieces(copy))
        if size is not None and os.path.getsize(path) > size:
            os.truncate(path, size)
        for fd, status in descriptors.numbers().items():
            if copy and os.path.samestat(status, os.stat(path)):
                os.lseek(fd, 0, os.SEEK_END)
    except OSError:
        return False
    return True


def _nameless_file() -> IO[bytes]:
    """`tempfile` would load `random` into every session."""
    path = os.path.join(names.TEMP_FOLDER, os.urandom(8).hex())
    file = open(path, "x+b")  # noqa: SIM115
    os.unlink(path)
    return file


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(2**20), b"")


def _stamp(path: str) -> object:
    found = (os.stat(each) for each in (path, f"{path}-wal") if os.path.exists(each))
    return [(status.st_mtime_ns, status.st_size) for status in found if status.st_size]
