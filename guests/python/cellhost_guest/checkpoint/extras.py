"""What a pickle loses without failing. It is saved after the values, and a load puts it back or names it.

That is the order of sets, the meaning of numbers that `id()` gave, and what an instance has but its reduction lacks.
"""

import gc
import pickle
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, compress, islice, repeat
from operator import is_
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any

from . import sets, slots
from .instances import Layout
from .reduction import ATOMS, Reduction, Step
from .references import is_installed
from .refusals import has_hooks

# The first item in the name of such a record, which is a tuple. They hold only tuples, as a salvage keeps those whole.
SETS, IDS, ATTRIBUTE = "sets", "ids", "attribute"
# What to do if the copy has a value of its own for an attribute. Where the user's hook made that, it may be on purpose.
REPLACE, COMPARE, LEAVE = "replace", "compare", "leave"

REORDERED = "These are or hold a set that now iterates in another order: {}."
STALE = "These hold the `id()` of an object that now has another: {}."

_OF_EXCEPTIONS = ("__cause__", "__context__", "__suppress_context__", "__traceback__")
_ABSENT = object()


class Attributes:
    """Compares what the instances of one class have with what their reductions carry."""

    def __init__(self, kind: type) -> None:
        layout = Layout(kind)
        hooked = [base for base in kind.__mro__[:-1] if has_hooks(base)]
        own = [base for base in layout.written if not is_installed(base.__module__)]
        found: Any = next((vars(base)["__dict__"] for base in kind.__mro__ if "__dict__" in vars(base)), None)
        self.dict_of = found.__get__ if type(found) in (GetSetDescriptorType, MemberDescriptorType) else None
        self.may_drop = bool(hooked) or layout.base is not object
        self.is_exception = issubclass(kind, BaseException)
        self.policy = COMPARE if any(base in own for base in hooked) else REPLACE if own else LEAVE
        self._slots = [slot for slot in layout.slots if slot.__objclass__ in own]
        self._trusts_state = not any("__setstate__" in vars(base) for base in own)
        self.has_any = bool(self.dict_of or self._slots) and not issubclass(
            kind, (type, ModuleType, FunctionType, Step)
        )

    def dropped(self, value: object, reduction: Reduction) -> dict[str, object]:
        """A library's private attributes are left to it, as most are caches."""
        held = self.dict_of(value) if self.dict_of else {}
        state = reduction[2] if len(reduction) > 2 and self._trusts_state else None
        carried = {}
        for part in state if type(state) is tuple else (state,):
            if type(part) is dict:
                carried |= part
                if part is held or part.get("__dict__") is held:
                    held = {}
        if self._slots:
            held = held | {it.__name__: item for it in self._slots if (item := _get(value, it.__name__)) is not _ABSENT}
        is_private_too = self.policy != LEAVE
        return {
            name: item
            for name, item in list(held.items())
            if type(name) is str and (is_private_too or name[:1] != "_") and carried.get(name, _ABSENT) is not item
        }


def of_exception(error: object) -> dict[str, object]:
    found = {name: _get(error, name) for name in _OF_EXCEPTIONS}
    return {name: item for name, item in found.items() if item is not None and item is not False}


def of_sets(saved: list[object], kinds: Collection[type]) -> Iterator[tuple]:
    """For each kind, columns: the sets, all their members, and the length and bytes of each. No loop is in Python."""
    try:
        found = list(compress(saved, map(set(kinds).__contains__, map(type, saved))))
    except TypeError:  # A metaclass has made its classes unhashable.
        found = saved
    for kind in kinds:
        base: Any = set if issubclass(kind, set) else frozenset
        each = tuple(compress(found, map(is_, map(type, found), repeat(kind))))
        members = tuple(chain.from_iterable(map(base.__iter__, each)))
        yield each, members, tuple(map(base.__len__, each)), tuple(map(base.__sizeof__, each)), kind.__basicsize__


def possible_ids(frames: Iterable[bytearray]) -> set[int]:
    """The numbers in a pickle that are near the addresses of objects. This spares looking at each number."""
    found: set[int] = set()
    # By their length in a pickle, how addresses begin. A lower one could not be told from an ordinary number.
    tops: dict[int, set[int]] = {}
    for address in (id(None), id(object()), id(Attributes), id(found)):
        if (length := address.bit_length() // 8 + 1) > 4:
            top = address >> 8 * (length - 1)
            tops.setdefault(length, set()).update(range(max(top - 1, 0), top + 2))
    for length, near in tops.items():
        opcode = re.escape(pickle.LONG1 + bytes([length]))
        pattern = re.compile(b"(?s)%s(?=(.{%d}[%s]))" % (opcode, length - 1, re.escape(bytes(near))))
        numbers = (each for data in frames if pickle.LONG1 in data for each in pattern.findall(data))
        found.update(int.from_bytes(each, "little") for each in numbers)
    return found


class Differences:
    """Puts the extras of a load back, and keeps what did not come out as it was."""

    def __init__(self, values: dict, faults: Collection[int], is_same: Callable[[Any, Any], bool] | None) -> None:
        """Takes their records out of `values`. Without `is_same`, the process is the one that saved them."""
        # By the id of each set that has another order, the order that it had.
        self.orders: dict[int, tuple] = {}
        # What `id()` had given for the saved objects, where the values hold such a number.
        self.ids: set[int] = set()
        # By their names, the instances whose attribute is missing or has another value.
        self.lacking: dict[str, set[int]] = {}
        # The ids of classes, each with an attribute that was left to its hooks.
        self.remade: set[tuple[int, str]] = set()
        self._is_same = is_same
        records = {name: values.pop(name) for name in list(values) if type(name) is tuple}
        for name, record in records.items():
            if name[0] == ATTRIBUTE:
                attribute, policy, owners, items = record
                for owner, item in zip(owners, items or [_ABSENT] * len(owners), strict=True):
                    if id(owner) not in faults:
                        self._put(owner, attribute, _ABSENT if id(item) in faults else item, policy)
        self.ids.update(records.get((IDS,), ()))
        arranger = sets.Arranger()
        for found, members, lengths, sizes, basic_bytes in records.get((SETS,), ()):
            rest = iter(members)
            for each, length, size in zip(found, lengths, sizes, strict=True):
                order = tuple(islice(rest, length))
                if id(each) not in faults and not arranger.arrange(each, order, size - basic_bytes):
                    self.orders[id(each)] = order

    def _put(self, owner: object, name: str, item: object, policy: str) -> None:
        present = _get(owner, name)
        if present is item is not _ABSENT:
            return
        if name == "__dict__" or name in _OF_EXCEPTIONS or present is _ABSENT:
            policy = REPLACE
        elif policy == LEAVE or (policy == REPLACE and item is _ABSENT):
            self.remade.add((id(type(owner)), name))
            return
        if item is _ABSENT:
            self.remade.add((id(type(owner)), name))
        elif self._is_same(present, item) if policy == COMPARE and self._is_same else _set(owner, name, item):
            return
        self.lacking.setdefault(f"{type(owner).__name__}.{name}", set()).add(id(owner))


def holders(
    values: dict[str, object], live: list[object], objects: Collection[int], numbers: Collection[int] = ()
) -> list[str]:
    """The names of the values that hold an object with one of these ids, or one of the numbers.

    Only the nearest holder counts, and nothing inside the objects of an installed package.
    """
    if not (objects or numbers):
        return []
    seen = {*map(id, live), *map(id, values.values())}
    is_open: dict[int, bool] = {}

    def holds(root: object) -> bool:
        level, is_found = [root], False
        while level:
            following = []
            for each in level:
                kind = type(each)
                is_found = is_found or id(each) in objects or (kind is int and each in numbers)
                if kind in ATOMS:
                    continue
                if id(kind) not in is_open:
                    is_open[id(kind)] = not issubclass(kind, ModuleType) and not _is_of_package(kind)
                if is_open[id(kind)] and (each is root or id(each) not in seen):
                    seen.add(id(each))
                    following += _held_by(each)
            level = following
        return is_found

    kept_alive = set(map(id, live))
    return [name for name, value in values.items() if id(value) not in kept_alive and holds(value)]


def _held_by(value: Any) -> Iterable[object]:
    kind = type(value)
    if kind is not FunctionType and not issubclass(kind, type):
        return gc.get_referents(value)
    return [*slots.slots_of(value).values(), *slots.code_in(value)[1:]] if slots.has_slots(value) else ()


def _is_of_package(kind: type) -> bool:
    module = str(kind.__module__)
    return is_installed(module) and module.partition(".")[0] not in sys.stdlib_module_names


def _descriptor(owner: object, name: str) -> Any:
    """Python's own, for a slot or the like. No code of the class runs, here or in `_get` and `_set`."""
    found = next((vars(base)[name] for base in type(owner).__mro__ if name in vars(base)), None)
    return found if type(found) in (GetSetDescriptorType, MemberDescriptorType) else None


def _get(owner: object, name: str) -> object:
    try:
        found = _descriptor(owner, name)
        return found.__get__(owner) if found else object.__getattribute__(owner, "__dict__")[name]
    except (AttributeError, KeyError):
        return _ABSENT


def _set(owner: object, name: str, item: object) -> bool:
    try:
        if found := _descriptor(owner, name):
            found.__set__(owner, item)
        else:
            object.__getattribute__(owner, "__dict__")[name] = item
    except (AttributeError, TypeError):
        return False
    return True
