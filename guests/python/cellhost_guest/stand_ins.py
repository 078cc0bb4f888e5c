"""Stands in for the functions that read the clock, make a UUID or start git, so that their values can be recorded.

Each that gives a value calls the original first, which checks the arguments and is what a library gets.
"""

from __future__ import annotations

import gc
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import update_wrapper
from sys import _getframe
from time import localtime

from . import imports, recorded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

NS = 10**9


def install() -> None:
    os.register_at_fork(after_in_child=recorded.leave)
    _adapt_time()
    imports.after_import("datetime", _adapt_datetime)
    imports.after_import("uuid", _adapt_uuid)
    _adapt_system()
    imports.after_import("subprocess", _adapt_subprocess)


class builtin_function_or_method:
    """Like the function of `time` that it replaces, it does not become a method in a class and is pickled by name."""

    __name__: str

    def __init__(self, original: Any, at: Callable[..., object], time_position: int = 0) -> None:
        update_wrapper(self, original)
        self._original, self._at, self._time_position = original, at, time_position

    def __call__(self, /, *given: object) -> object:
        live = self._original(*given)
        if len(given) > self._time_position and given[-1] is not None:
            return live
        now = recorded.clock(_getframe().f_back)
        return live if now is None else self._at(now, *given[: self._time_position])

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return repr(self._original)


def _adapt_time() -> None:
    gmtime, ctime, strftime = time.gmtime, time.ctime, time.strftime
    readers: dict[str, Callable[..., object]] = {
        "time": lambda now: now / NS,
        "time_ns": lambda now: now,
        "localtime": lambda now: localtime(now // NS),
        "gmtime": lambda now: gmtime(now // NS),
        "ctime": lambda now: ctime(now // NS),
        "asctime": lambda now: ctime(now // NS),
        "strftime": lambda now, format: strftime(format, localtime(now // NS)),
    }
    for name, at in readers.items():
        setattr(time, name, builtin_function_or_method(getattr(time, name), at, int(name == "strftime")))


def _adapt_datetime(module: Any) -> None:
    """A subclass in their place would show in `type()`, in pickles and to C code, so the classes get new methods."""

    def today(cls: Any, now: int) -> object:
        return cls.fromtimestamp(now // 1000 / 10**6)

    def now(cls: Any, now: int, tz: object = None) -> object:
        return cls.fromtimestamp(now // 1000 / 10**6, tz)

    def utcnow(cls: Any, now: int) -> object:
        return cls.fromtimestamp(now // 1000 / 10**6, module.timezone.utc).replace(tzinfo=None)

    for kind, at in ((module.date, today), (module.datetime, now), (module.datetime, utcnow)):
        methods = gc.get_referents(vars(kind))[0]  # The dict behind the read-only view.
        if at.__name__ in methods:
            methods[at.__name__] = _class_method(kind, methods[at.__name__], at)
    # Python does not know that the classes have changed.
    (vars(sys).get("_clear_internal_caches") or vars(sys)["_clear_type_cache"])()


def _class_method(kind: type, original: Any, at: Callable[..., object]) -> object:
    def method(cls: type, /, *positional: object, **named: object) -> object:
        live = original.__get__(None, cls)(*positional, **named)
        now = recorded.clock(_getframe().f_back)
        return live if now is None else at(cls, now, *positional, **named)

    method.__name__, method.__qualname__ = at.__name__, f"{kind.__name__}.{at.__name__}"
    method.__module__, method.__doc__ = kind.__module__, original.__doc__
    return classmethod(method)


def _adapt_uuid(module: Any) -> None:
    def stand_in(original: Any) -> object:
        def make(*positional: object, **named: object) -> object:
            live = original(*positional, **named)
            fresh = str(live)
            value = recorded.uuid(_getframe().f_back, fresh)
            return live if value is fresh else module.UUID(value)

        return update_wrapper(make, original)

    for name in ("uuid1", "uuid4", "uuid6", "uuid7"):
        if hasattr(module, name):
            setattr(module, name, stand_in(getattr(module, name)))


def _adapt_system() -> None:
    original = os.system

    def system(command: Any) -> int:
        if dates := _git_dates(["sh", command], os.environ):
            command = "".join(f"export {name}={date}; " for name, date in dates.items()) + os.fsdecode(command)
        return original(command)

    system.__module__, system.__qualname__, system.__doc__ = "os", "system", original.__doc__
    os.system = system


def _adapt_subprocess(module: Any) -> None:
    """`bash`, `!`, asyncio and libraries all end in this method, which gets its arguments by position."""
    original = module.Popen._execute_child

    def _execute_child(self: object, args: Any, *given: Any) -> None:
        before, (env, startupinfo, flags, shell, *after) = given[:5], given[5:]
        argv = args if isinstance(args, (list, tuple)) else [args]
        inherited = os.environ if env is None else env
        if dates := _git_dates(["sh", *argv] if shell else argv, inherited):
            env = {**inherited, **dates}
        original(self, args, *before, env, startupinfo, flags, shell, *after)

    module.Popen._execute_child = _execute_child


def _git_dates(words: Sequence[Any], env: Mapping[Any, Any]) -> dict[str, str]:
    argv = [os.fsdecode(word) for word in words if isinstance(word, (str, bytes, os.PathLike))]
    if not any("git" in word for word in argv):
        return {}
    from .git_dates import missing_dates

    return missing_dates(argv, env)
