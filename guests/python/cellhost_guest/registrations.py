"""What the user's code has registered with abstract classes. An ABC cannot tell that from what a library registered."""

from __future__ import annotations

import _abc  # pyright: ignore[reportMissingImports]
import abc
import sys
from _weakref import ref

from . import imports
from .variables import namespace

# Each an abstract class and its virtual subclass. As in the ABC itself, being here keeps no class alive.
noted: list[tuple[ref[type], ref[type]]] = []


def install() -> None:
    abc._abc_register = _register_for_caller  # pyright: ignore[reportAttributeAccessIssue]


def register(kind: type, *virtuals: type) -> None:
    for virtual in virtuals:
        _abc._abc_register(kind, virtual)
        if (pair := (ref(kind), ref(virtual))) not in noted:
            noted.append(pair)


def _register_for_caller(kind: type, virtual: type) -> type:
    scope = (sys._getframe(1).f_back or sys._getframe(1)).f_globals
    if scope is namespace or imports.is_users(scope.get("__file__") or imports.GUEST_FOLDER):
        register(kind, virtual)
        return virtual
    return _abc._abc_register(kind, virtual)
