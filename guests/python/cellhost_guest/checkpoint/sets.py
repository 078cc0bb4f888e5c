"""Gives a set its order again. Adding the same members does not, since the order is that of its table's slots.

This follows how CPython probes a table. The result is checked, so another way of probing costs only a notice.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

_SMALLEST = 8
_SLOT_BYTES = 2 * tuple.__itemsize__
_WORD = 2 ** (8 * tuple.__itemsize__) - 1
_LINEAR_PROBES = 9
_MAX_PROBES = 32
_SHUFFLES = 48
# This number plus that of a slot goes into that slot.
_FAR = 1 << 59


def in_order(members: Any) -> tuple:
    base: Any = set if isinstance(members, set) else frozenset
    return tuple(base.__iter__(members))


class Arranger:
    """Does about a second's work in all."""

    def __init__(self) -> None:
        self._slots_left = 600_000

    def arrange(self, members: Any, order: tuple, table_bytes: int) -> bool:
        """Says whether `members` now iterates in this order. The smallest table is inside the set, and has 0 bytes."""
        size = table_bytes // _SLOT_BYTES or _SMALLEST
        try:
            if in_order(members) == order:
                return True
            if not isinstance(members, set) or size > self._slots_left or set(order) != set(members):
                return False
            self._slots_left -= size
            for plan in _plans(order, size):
                if in_order(_fill(set(), *plan, size)) == order:
                    _fill(members, *plan, size)
                    return True
            return False
        except Exception:  # From a member's `__hash__` or `__eq__`.
            return False


def _plans(order: tuple, size: int) -> Iterator[tuple[list, list[int]]]:
    """In a small table the slots are often guessed wrongly, and there a few other orders of adding are tried."""
    if plan := _plan(order, size):
        yield plan
    for attempt in range(_SHUFFLES * (size <= 128)):
        yield [order[at] for _, at in sorted((hash((attempt, at)) % 1009, at) for at in range(len(order)))], []


def _plan(order: tuple, size: int) -> tuple[list, list[int]] | None:
    """What to add, and which of that to remove afterwards: numbers that keep members out of a slot."""
    hashes = list(map(hash, order))
    limits = [size]
    for each in reversed(hashes):
        limits.append(_last_below(limits[-1], each, size))
    # By slot, its member and the slots that must be taken before that is added.
    waiting: dict[int, tuple[object, list[int]]] = {}
    previous = -1
    for member, each, limit in zip(order, hashes, reversed(limits), strict=False):
        passed = []
        for slot in _probes(each, size):
            if previous < slot <= limit:
                waiting[previous := slot] = member, passed
                break
            passed.append(slot)
        else:
            return None
    taken = {slot for _, passed in waiting.values() for slot in passed} - waiting.keys()
    fillers = [_FAR + slot for slot in taken]
    added: list = list(fillers)
    while waiting:
        count = len(waiting)
        for slot, (member, passed) in list(waiting.items()):
            if taken.issuperset(passed):
                added.append(member)
                taken.add(slot)
                del waiting[slot]
        if len(waiting) == count:
            return None
    return added, fillers


def _fill(members: set, added: list, fillers: list[int], size: int) -> set:
    # With fewer, the table would be smaller.
    padding = range(_FAR + size, _FAR + size + (size > _SMALLEST) * max(size // 4, 5) - len(added))
    added = [*added, *padding]
    set.clear(members)
    set.update(members, dict.fromkeys(added[: size // 2 - 1]))  # For a dict, the table grows once and beforehand.
    set.update(members, added[size // 2 - 1 :])
    for filler in (*fillers, *padding):
        set.remove(members, filler)
    return members


def _last_below(limit: int, hashed: int, size: int) -> int:
    """The last slot before `limit` that a member may have. A large table is seldom probed far."""
    home = hashed & (size - 1)
    if size > 128 and limit - 64 < home < min(limit, size - _LINEAR_PROBES):
        return min(home + _LINEAR_PROBES, limit - 1)
    return max((slot for slot in _probes(hashed, size) if slot < limit), default=-1)


def _probes(hashed: int, size: int) -> Iterator[int]:
    def endless(perturb: int) -> Iterator[int]:
        slot = perturb % size
        while True:
            yield from range(slot, slot + 1 + _LINEAR_PROBES * (slot + _LINEAR_PROBES < size))
            perturb >>= 5
            slot = (slot * 5 + 1 + perturb) % size

    return islice(endless(hashed & _WORD), _MAX_PROBES)
