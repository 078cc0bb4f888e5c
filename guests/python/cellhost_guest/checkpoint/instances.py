"""Instances that pickle rebuilds wrongly, by calling their `__new__`, `__init__`, `__setitem__` or `__getattr__`."""

from collections import OrderedDict, defaultdict, deque
from types import MemberDescriptorType
from typing import Any

from .classes import is_native
from .reduction import Reduction
from .refusals import has_hooks

_VALUES: tuple[Any, ...] = (int, float, complex, str, bytes, tuple)
_MAPPINGS: tuple[Any, ...] = (dict, OrderedDict, defaultdict)
_BASES = (object, frozenset, list, set, deque, *_VALUES, *_MAPPINGS)
_INTERFERING = ("__new__", "__getattr__", "__getattribute__", "__setattr__", "__hash__")


class Layout:
    """Where the instances of one class keep their contents: in a built-in base, a `__dict__` and slots."""

    def __init__(self, kind: type) -> None:
        self.kind = kind
        self.written = [base for base in kind.__mro__ if not is_native(base)]
        self.base: Any = next(base for base in kind.__mro__ if is_native(base))
        self.slots = [
            slot
            for base in self.written
            for slot in vars(base).values()
            if isinstance(slot, MemberDescriptorType) and slot.__objclass__ is base
        ]

    def is_known(self) -> bool:
        """Whether this module can take an instance apart, and the class has no way of its own."""
        return self.is_readable() and not any(map(has_hooks, self.written))

    def is_readable(self) -> bool:
        return (self.base in _BASES or issubclass(self.base, BaseException)) and bool(self.written)

    def is_spoiled_by_pickle(self) -> bool:
        """Pickle refills a container through its own methods, and drops the attributes of some. It hands a number,
        string or tuple to a `__new__` that may expect something else, such as a length in other units.
        """
        defined = {name for base in self.written for name in ("__new__", "__getnewargs__") if name in vars(base)}
        if self.base in _VALUES:
            return defined == {"__new__"}
        return issubclass(self.base, BaseException) or (self.base is not object and not defined)

    def misleads_pickle(self) -> bool:
        return self.base is not object or any(vars(base).get(name) for base in self.written for name in _INTERFERING)

    def reduce(self, value: object) -> Reduction:
        attributes = object.__getattribute__(value, "__dict__") if self.kind.__dictoffset__ else None
        slots = self.filled_slots(value)
        # An instance in a cycle can be put in a set before it is complete, and its hash is made of such fields.
        early = [pair for pair in (*dict.items(attributes or {}), *slots.items()) if type(pair[1]) in _VALUES[:-1]]
        arguments = (self.kind, self.base, self._arguments(value), early)
        return make_instance, arguments, (self.base, self._items(value), attributes, slots), None, None, fill_instance

    def filled_slots(self, value: object) -> dict[MemberDescriptorType, object]:
        filled = {}
        for slot in self.slots:
            try:
                filled[slot] = slot.__get__(value)
            except AttributeError:
                pass
        return filled

    def _arguments(self, value: Any) -> tuple:
        if self.base in _VALUES:
            return self.base.__getnewargs__(value)
        if self.base is frozenset:
            return (list(frozenset.__iter__(value)),)
        if self.base is deque:
            return (), value.maxlen
        if self.base is defaultdict:
            return (value.default_factory,)
        if self.base not in _BASES:  # An exception, or the member of an enum of dates.
            return tuple(self.base.__reduce__(value)[1])
        return ()

    def _items(self, value: Any) -> list:
        if self.base in _MAPPINGS:
            return list(self.base.items(value))
        return list(self.base.__iter__(value)) if self.base in (list, set, deque) else []


def make_instance(kind: type, base: Any, arguments: tuple, early: list[tuple[Any, object]]) -> object:
    value = base.__new__(kind, *arguments)
    if base in (deque, defaultdict) or issubclass(base, BaseException):
        base.__init__(value, *arguments)
    for key, item in early:
        if isinstance(key, MemberDescriptorType):
            key.__set__(value, item)
        else:
            object.__getattribute__(value, "__dict__")[key] = item
    return value


def fill_instance(value: Any, state: tuple[Any, list, dict | None, dict[MemberDescriptorType, object]]) -> None:
    base, items, attributes, slots = state
    if attributes is not None:
        base.__setattr__(value, "__dict__", attributes)
    for slot, item in slots.items():
        slot.__set__(value, item)
    if base in _MAPPINGS:
        for key, item in items:
            base.__setitem__(value, key, item)
    elif base is set:
        set.update(value, items)
    elif items:
        base.clear(value)
        base.extend(value, items)
