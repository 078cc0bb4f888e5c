"""Looking at the session's namespace."""

from __future__ import annotations

import builtins
import re
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

namespace: dict[str, Any] = sys.modules["__main__"].__dict__

_SIZED = {id(kind) for kind in (str, bytes, list, tuple, dict, set, frozenset)}
_SHAPED = {"ndarray": "numpy", "DataFrame": "pandas", "Series": "pandas"}
_name_of = vars(type)["__name__"].__get__


def names() -> list[str]:
    return [name for name in list(namespace) if type(name) is str and not name.startswith("__")]


def describe(listed: list[str] | None = None) -> list[dict[str, str]]:
    return [{"name": name, "type": _type_of(namespace.get(name))} for name in (names() if listed is None else listed)]


def _type_of(value: Any) -> str:
    """Runs none of the cell's own code, such as a metaclass's `__eq__` or a subclass's `shape`."""
    kind = type(value)
    name = _name_of(kind)
    if id(kind) in _SIZED:
        return f"{name}[{len(value)}]"
    if name in _SHAPED and kind is getattr(sys.modules.get(_SHAPED[name]), name, None):
        try:
            return f"{name}[{'x'.join(map(str, value.shape))}]"
        except Exception:  # It is only half made.
            pass
    return name


def complete(code: str) -> list[str]:
    match = re.search(r"[\w.]*\Z", code[-200:])
    *parents, start = (match[0] if match else "").split(".")
    scope = {**vars(builtins), **namespace}
    try:
        names = list(scope)
        if parents:
            owner = scope[parents[0]]
            for name in parents[1:]:
                owner = getattr(owner, name)
            names = dir(owner)
    except Exception:
        return []
    shown = (name for name in names if name.startswith(start) and (start or not name.startswith("_")))
    return sorted(".".join([*parents, name]) for name in shown)


def SHOW_VARS() -> str:
    """Lists the variables with their types."""
    return ", ".join(f"{entry['name']}: {entry['type']}" for entry in describe()) or "No variables yet."


def repl_get(name: str, default: object = None) -> Any:
    """The variable of this name, or `default`."""
    return namespace.get(name, default)


def repl_set(name: str, value: object) -> None:
    """Sets the variable of this name."""
    namespace[name] = value
