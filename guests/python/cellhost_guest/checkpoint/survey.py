"""Finds which variables hold a value that cannot be saved. It visits each object once, however many share it."""

import pickle
import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from .reducer import Reducer
from .reduction import ATOMS, Unsaveable, describe_error

_SEQUENCES = (list, tuple, set, frozenset)
_ROW_LENGTH = 64
# Nested containers are pickled from the inside out, this many levels at a time.
_ANCHOR_LEVELS = 100
# A `__reduce__` can make new objects without end.
_MAX_LEVELS = 2_000_000


class Blame:
    """Who holds what. A fault in one object is a fault in all that hold it, however indirectly."""

    def __init__(self) -> None:
        self.faults: dict[int, str] = {}
        self.holders: defaultdict[int, list[int]] = defaultdict(list)

    def spread(self) -> dict[int, str]:
        faults = dict(self.faults)
        pending = list(faults)
        while pending:
            held = pending.pop()
            for holder in self.holders.get(held, ()):
                if holder not in faults:
                    faults[holder] = faults[held]
                    pending.append(holder)
        return faults


def survey(
    values: dict[Any, Any], live: list[object], reducer: Reducer
) -> tuple[dict[Any, str], dict[Any, list[object]]]:
    """Gives the reason for each variable that cannot be saved, and for each the containers to pickle ahead of it."""
    blame = Blame()
    seen = dict(zip(map(id, live), live, strict=True))
    anchors = {name: _walk(value, seen, blame, reducer) for name, value in values.items()}
    faults = blame.spread()
    reasons = {
        name: f"it {'is' if id(value) in blame.faults else 'holds'} {faults[id(value)]}"
        for name, value in values.items()
        if id(value) in faults
    }
    return reasons, anchors


def _phrase_for(value: object, error: BaseException) -> str:
    if isinstance(error, Unsaveable):
        return str(error)
    phrase = f"an object of type {type(value).__qualname__}, which cannot be pickled"
    says_no_more = isinstance(error, TypeError) and re.fullmatch(r"can(not|'t) pickle \S+ objects?", str(error))
    return phrase if says_no_more else f"{phrase}: {describe_error(error)}"


def _walk(root: object, seen: dict[int, object], blame: Blame, reducer: Reducer) -> list[object]:
    anchors: list[object] = []
    level = [] if type(root) in ATOMS or id(root) in seen else [root]
    seen[id(root)] = root
    for depth in range(1, _MAX_LEVELS):
        if not level:
            return anchors[::-1]
        if depth % _ANCHOR_LEVELS == 0:
            anchors += (value for value in level if type(value) in (list, tuple, dict))
        following = []
        for value in level:
            try:
                held = _held_by(value, reducer)
            except MemoryError:
                raise
            except (Exception, SystemExit) as error:
                blame.faults[id(value)] = _phrase_for(value, error)
                continue
            if ATOMS.issuperset(map(type, held)):
                continue
            for item in held:
                if not _is_plain(item):
                    blame.holders[id(item)].append(id(value))
                    if id(item) not in seen:
                        seen[id(item)] = item
                        following.append(item)
        level = following
    blame.faults[id(root)] = "nested too deeply"
    return []


def _is_plain(value: Any) -> bool:
    """An atom or a short row of atoms. Most of a large state is these, and they need no place in the graph."""
    kind = type(value)
    if kind is dict:
        return len(value) < _ROW_LENGTH and ATOMS.issuperset(map(type, (*value, *value.values())))
    return kind in ATOMS or (kind in _SEQUENCES and len(value) < _ROW_LENGTH and ATOMS.issuperset(map(type, value)))


def _held_by(value: Any, reducer: Reducer) -> Collection[object]:
    if type(value) is dict:
        return [*value, *value.values()]
    if type(value) in _SEQUENCES:
        return value
    if type(value) is pickle.PickleBuffer:
        return ()
    make, arguments, state, items, pairs, setter = (*reducer.reduce(value), *[None] * 6)[:6]
    return [make, *(arguments or ()), state, *(items or ()), *(pairs or ()), setter]
