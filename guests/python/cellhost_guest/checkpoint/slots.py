"""The places in which code keeps state: a module's globals, a class's attributes, a function's defaults and closure.

Their owners are saved by reference, so what such a slot holds has to be saved and put back by itself.
"""

import builtins
import functools
import gc
import re
from enum import Enum
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from .classes import is_native
from .references import is_importable, is_installed

CACHED = functools._lru_cache_wrapper
_OWNERS = (FunctionType, CellType, type, CACHED)
_SENTINEL = getattr(builtins, "sentinel", object)
_FUNCTION_SLOTS = ("__code__", "__defaults__", "__kwdefaults__")
_BOOKKEEPING = re.compile(
    r"_abc_impl|_sort_order_|_inverted_|__(name|objclass|qualname|module|doc|package|loader|spec|file|cached|path|builtins|warningregistry|dict|weakref|slots"
    r"|slotnames|abstractmethods|annotat\w+|conditional_annotations|firstlineno|static_attributes|classdictcell"
    r"|match_args|orig_bases|parameters|type_params|signature|(dataclass|attrs|pydantic|protocol)_\w+)__"
)
_is_bookkeeping = functools.lru_cache(4096)(_BOOKKEEPING.fullmatch)
_WRAPPERS = (staticmethod, classmethod, property, functools.cached_property, functools.singledispatchmethod)


def slots_of(owner: Any) -> dict[str, object]:
    """Without Python's own bookkeeping, such as `__doc__` or `__dataclass_fields__`."""
    if type(owner) is CellType:
        try:
            return {"cell_contents": owner.cell_contents}
        except ValueError:
            return {}
    slots = {
        key: value
        for key, value in list(vars(owner).items())
        if type(key) is str and (key[:1] != "_" or not _is_bookkeeping(key) or _is_callable(value))
    }
    if type(owner) is FunctionType:
        slots.update((key, value) for key in _FUNCTION_SLOTS if (value := getattr(owner, key)))
    return slots


def put(owner: Any, key: str, *value: object) -> None:
    """Without a value, empties the slot. No `__setattr__` of the user's runs."""
    if isinstance(owner, ModuleType):
        vars(owner).update({key: value[0]}) if value else vars(owner).pop(key, None)
    elif value:
        (type if isinstance(owner, type) else object).__setattr__(owner, key, *value)
    elif key in slots_of(owner):
        (type if isinstance(owner, type) else object).__delattr__(owner, key)


def label_of(owner: object, label: str, key: str) -> str:
    """What a notice calls a slot. All of a function's go by the function."""
    return f"{label}.{key}".removeprefix(".") if isinstance(owner, (type, ModuleType)) else label


def is_code(kind: type) -> bool:
    """Whether instances are the same object wherever they are saved, as a function or an enum's member is."""
    return kind is object or kind is _SENTINEL or issubclass(kind, (*_OWNERS, ModuleType, Enum))


def is_fixed(owner: object, value: object) -> bool:
    """Whether a slot can change only by getting another value."""
    kind = type(value)
    return (
        is_code(kind)
        or kind is CodeType
        or (isinstance(owner, type) and hasattr(kind, "__get__") and is_installed(kind.__module__))
    )


def has_slots(value: Any) -> bool:
    """Whether this is an owner, other than one of those that a library offers."""
    kind = type(value)
    if issubclass(kind, type):
        return not is_native(value) and not is_installed(str(value.__module__))
    if kind not in _OWNERS:
        return issubclass(kind, Enum) and has_slots(kind)
    return kind is CellType or not (is_installed(str(getattr(value, "__module__", ""))) and is_importable(value))


def code_in(value: Any) -> list[object]:
    """The code that a fixed value is or wraps, with the cells of its closure."""
    found = [value]
    for each in found:
        if type(each) is FunctionType and each.__closure__ and has_slots(each):
            found += each.__closure__
        elif type(each) in _WRAPPERS:
            parts = [*getattr(each, "__dict__", {}).values(), *gc.get_referents(each)]
            found += (part for part in parts if type(part) in (FunctionType, CACHED, *_WRAPPERS))
    return [each for each in found if is_code(type(each))]


def _is_callable(value: object) -> bool:
    return type(value) in (FunctionType, *_WRAPPERS)
