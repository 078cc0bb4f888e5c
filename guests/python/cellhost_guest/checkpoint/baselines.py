"""What each of the workspace's modules held when its import ended. A checkpoint has only what differs from that."""

import hashlib
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

from . import slots
from .fingerprints import Fingerprint, Reader, choice_of
from .reduction import undisturbed
from .refusals import refusal


class Address(NamedTuple):
    """Where a fresh import has the same object: among those that no pickle can copy in the slots of this label."""

    module: str
    label: str
    number: int
    kind: str


class Slot(NamedTuple):
    value: object
    # Nothing if the slot changes only by getting another value.
    digest: bytes | None


# By their ids: the objects that have an address, and the values of slots, with the baseline that met each first.
addresses: dict[int, tuple["Baseline", Address]] = {}
_values: dict[int, "Baseline"] = {}
_count = 0


class Baseline:
    def __init__(self, name: str, module: ModuleType, source: bytes) -> None:
        global _count
        self.order = _count = _count + 1
        self.name = name
        self.source = hashlib.sha256(source).digest()[:12]
        self.objects: dict[Address, object] = {}
        self.owners: dict[Address, dict[str, Slot]] = {}
        # The labels whose state cannot be read, such as a connection's.
        self.unread: set[str] = set()
        self._choices: dict[str, list[bytes]] = {}
        self._numbers: dict[tuple[str, str], int] = {}
        with undisturbed():
            self._read(module)
        self.classes: list[Any] = [each for each in self.objects.values() if issubclass(type(each), type)]

    def reader(self) -> Reader:
        return Reader(lambda key: key in _values and _values[key].order < self.order)

    def claim(self) -> None:
        for address, value in self.objects.items():
            addresses.setdefault(id(value), (self, address))
        for held in self.owners.values():
            _values.update((id(value), self) for value, digest in held.values() if digest and id(value) not in _values)

    def release(self) -> None:
        for key in [key for key, (owner, _) in addresses.items() if owner is self]:
            del addresses[key]
        for key in [key for key, owner in _values.items() if owner is self]:
            del _values[key]

    def digests(self) -> dict[str, bytes]:
        """By label. Another import gives the same, unless it reads a clock, a file or the like."""
        hashes: dict[str, hashlib._Hash] = {}
        for address, held in self.owners.items():
            for key, (_, digest) in held.items():
                if digest:
                    label = slots.label_of(self.objects[address], address.label, key)
                    hashes.setdefault(label, hashlib.sha256()).update(digest)
        return {label: each.digest()[:6] for label, each in hashes.items()}

    @cached_property
    def choices(self) -> dict[str, bytes]:
        """By label, which classes and functions the import put in the slots that have no digest."""
        return {label: hashlib.sha256(b" ".join(found)).digest()[:6] for label, found in self._choices.items()}

    def _read(self, module: ModuleType) -> None:
        reader = self.reader()
        pending = [self._place(module, self.name)]
        met = {id(module)}
        for address in pending:
            owner = self.objects[address]
            held = self.owners[address] = {}
            for key, value in slots.slots_of(owner).items():
                label = slots.label_of(owner, address.label, key)
                found = read_slot(reader, owner, value, label)
                held[key] = Slot(value, found.digest)
                if found.digest is None:
                    self._choices.setdefault(label, []).append(choice_of(value))
                pinned = [inner for each in found.pinned for inner in slots.code_in(each) or [each]]
                if found.digest is None and found.ids:
                    pinned.append(value)
                for each in pinned:
                    if id(each) in met or id(each) in addresses or _is_named(each):
                        continue
                    met.add(id(each))
                    place = self._place(each, label)
                    if slots.has_slots(each):
                        pending.append(place)
                    elif not slots.is_code(type(each)) and not _is_idle(each):
                        self.unread.add(label)
        self.claim()

    def _place(self, value: object, label: str) -> Address:
        kind = value.__name__ if isinstance(value, type) else type(value).__name__
        number = self._numbers[label, kind] = self._numbers.get((label, kind), -1) + 1
        address = Address(self.name, label, number, kind)
        self.objects[address] = value
        return address


def read_slot(reader: Reader, owner: object, value: object, label: str) -> Fingerprint:
    return Fingerprint(None, [], slots.code_in(value)) if slots.is_fixed(owner, value) else reader.read(value, label)


def _is_idle(value: Any) -> bool:
    """Whether a handle has nothing to lose: a lock, or the file that a `with` block has closed."""
    kind = type(value)
    return refusal(kind) == "a lock" or (kind.__module__ == "_io" and getattr(value, "closed", False))


def _is_named(value: object) -> bool:
    """Whether a checkpoint finds it without a baseline, and it has no slots of the user's."""
    kind = type(value)
    if not slots.is_code(kind) or kind is object:
        return False
    return not slots.has_slots(value)
