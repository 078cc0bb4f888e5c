"""What a session holds outside its variables: folder, import path, environment and the interpreter's limits."""

from __future__ import annotations

import _locale
import gc
import os
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress

from .. import sources, standby, working_folder
from ..descriptors import block, numbers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

start_locale = ""
start_filters: list[object] = []
_start_folder = ""
_start_umask = 0
_start_path: list[str] = []
_start_environment: dict[str, str] = {}
_start_tuning: dict[str, Any] = {}

# How to read and set each of the interpreter's own settings.
_TUNING: dict[str, tuple[Callable[[], Any], Callable[[Any], object]]] = {
    "collects": (lambda: gc.isenabled() or standby.has_paused_gc, lambda on: gc.enable() if on else gc.disable()),
    "thresholds": (gc.get_threshold, lambda thresholds: gc.set_threshold(*thresholds)),
    "gc_debug": (gc.get_debug, gc.set_debug),
    # Setting it cuts off a fraction of a microsecond, which would make it shrink each time.
    "switch_interval": (sys.getswitchinterval, lambda seconds: sys.setswitchinterval(seconds + 1e-7)),
}


def mark_start() -> None:
    global start_locale, _start_folder, _start_umask
    start_locale = _locale.setlocale(_locale.LC_ALL)
    start_filters[:] = warnings.filters
    _start_umask = _umask()
    _start_folder = os.getcwd()
    _start_path[:] = sys.path
    _start_environment.update(os.environ)
    _start_tuning.update((name, read()) for name, (read, _) in _TUNING.items())


def standard_path() -> list[str]:
    """The entries of the import path that hold the standard library."""
    library = os.path.dirname(os.__file__)
    return [library, *(entry for entry in _start_path if os.path.basename(entry) == "lib-dynload")]


def capture() -> dict:
    """The changes since the guest started. The next one may have another workspace, interpreter and TMPDIR."""
    path = [entry for entry in sys.path if isinstance(entry, str)]
    first = next((index for index, entry in enumerate(path) if entry in _start_path), len(path))
    return {
        "folder": portable(working_folder.path),
        "start_path": _start_path,
        "path": path,
        "path_before": path[:first],
        "environment": environment(),
        "arguments": list(map(str, sys.argv)),
        "recursion_limit": sys.getrecursionlimit(),
        "int_digits": sys.get_int_max_str_digits() if hasattr(sys, "get_int_max_str_digits") else None,
        "umask": None if _umask() == _start_umask else _umask(),
        "tuning": {name: read() for name, (read, _) in _TUNING.items() if read() != _start_tuning[name]},
    }


def apply(changes: dict) -> list[dict[str, str]]:
    """Makes the captured changes again, and lists those that cannot be made."""
    if changes["start_path"] == _start_path:
        sys.path[:] = changes["path"]
    else:
        before = changes["path_before"]
        after = [entry for entry in changes["path"][len(before) :] if entry not in changes["start_path"]]
        sys.path[:] = [*before, *_start_path, *after]
    set_environment(changes["environment"])
    time.tzset()
    sys.argv = list(changes.get("arguments", sys.argv))
    sys.setrecursionlimit(changes["recursion_limit"])
    if changes.get("int_digits") is not None and hasattr(sys, "set_int_max_str_digits"):
        sys.set_int_max_str_digits(changes["int_digits"])
    for name, value in (_start_tuning | changes.get("tuning", {})).items():
        _TUNING[name][1](value)
    if changes.get("umask") is not None:
        os.umask(changes["umask"])
    if changes["folder"] is None:  # An earlier release did not keep the name of a deleted one.
        return [{"name": "the working folder", "reason": "it had been deleted"}]
    working_folder.path = os.path.normpath(located(changes["folder"]))
    with suppress(OSError):  # A resume or an undo may yet bring it back. If not, the next cell says so.
        os.chdir(working_folder.path)
    return []


def environment() -> dict[str, str | None]:
    names = {*os.environ, *_start_environment}
    return {name: os.getenv(name) for name in names if os.getenv(name) != _start_environment.get(name)}


def set_environment(changes: dict[str, str | None]) -> None:
    for name, value in (dict.fromkeys(os.environ) | _start_environment | changes).items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def reset(changes: dict) -> None:
    """Like `apply`, in a guest that has made further changes since."""
    apply({**changes, "umask": _start_umask if changes["umask"] is None else changes["umask"]})


def descriptors_in(variables: dict[str, object]) -> dict[int, list[str]]:
    """The open descriptors, with the variables that may hold their numbers, once cells have handled such numbers."""
    if not sources.uses_descriptors:
        return {}
    return {fd: [name for name, value in variables.items() if type(value) is int and value == fd] for fd in numbers()}


def block_descriptors(descriptors: dict[int, list[str]]) -> list[str]:
    """Or the next file that is opened would get such a number, and with it the writes."""
    if descriptors:
        sources.uses_descriptors = True
        for fd in descriptors.keys() - numbers().keys():
            block(fd)
    names = ", ".join(f"`{name}`" for held in descriptors.values() for name in held)
    return [f"These may be the numbers of file descriptors, which are now closed: {names}."] if names else []


def put_setting(module: str, setter: str, value: object) -> None:
    """Checkpoints of format 1 name this."""
    __import__(module)
    getattr(sys.modules[module], setter)(value)


def portable(path: str) -> str:
    """A path in the workspace is saved relative to it, since a fork or another worker has its own."""
    inside = path == _start_folder or path.startswith(os.path.join(_start_folder, ""))
    return os.path.relpath(path, _start_folder) if inside else path


def located(path: str) -> str:
    return os.path.join(_start_folder, path)


def _umask() -> int:
    mask = os.umask(0o077)
    os.umask(mask)
    return mask
