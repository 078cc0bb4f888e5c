"""Earlier states in the guest's own memory, for an undo where no standby could take over.

A snapshot is a pickle of all slots, the variables among them. It refers to functions, classes and modules as the living
objects that they are. What cannot be pickled it knows only by its id, so that a file which a cell drops is closed.
"""

import io
import sys
import threading
from collections.abc import Callable
from types import CodeType
from typing import Any

from .. import descriptors, registrations, sources, stirring, workspace_modules
from ..variables import namespace
from . import assignments, extras, hierarchy, process, settings, slots
from .loading import load_all_that_can_be
from .parts import MAX_PART_BYTES
from .pickling import Pickled, pickle_what_can_be, pickling
from .reducer import Reducer
from .reduction import ATOMS, Reduction, Unsaveable, live_objects
from .saving import variables_in

# By their steps.
held: dict[int, "Snapshot"] = {}
_loading: dict[int, object] = {}
# What holds only a lock can be copied with that same lock.
LOCKS = (type(threading.Lock()), type(threading.RLock()))
_AS_THEY_ARE = ATOMS - {bytearray} | {CodeType, *LOCKS}
_DEFAULT_BYTES = 2**30


class Snapshot:
    def __init__(self) -> None:
        self.process = process.capture()
        self.editions = workspace_modules.current_editions()
        self.files = descriptors.open_files()
        self.registrations = list(registrations.noted)
        self.threads = set(sys._current_frames())
        self.modules = set(sys.modules)
        # By their targets, what later cells' assignments found.
        self.originals: dict[str, assignments.Original | None] = {}
        self.working = stirring.threads_at_work()
        # By the id of each owner: itself, its label, and for each slot a value that needs no pickle or else a record.
        self.owners: dict[int, tuple[Any, str, dict[str, tuple[object] | str]]] = {}
        # The ids and types of the records' values.
        self.ids: dict[str, tuple[int, type]] = {}
        # By the id of an owner, what it has that cannot be put back.
        self.traces: dict[int, object] = {}
        self.pieces: list[bytes] = []
        self.referred: dict[int, object] = {}

    def take(self, max_bytes: int) -> bool:
        """Says whether it is within `max_bytes`."""
        records: dict[str, object] = {}
        reducer = _LiveReducer(self._refer)
        options, self.unread = read_options(reducer)
        self.options = list(options)
        roots = {"": sys.modules["__main__"]} | {name: edition.module for name, edition in self.editions.items()}
        refused: set[str] = set()
        with pickling():
            for label, module in roots.items():
                self._add(module, label, records)
            while True:
                wanted = {name: value for name, value in (records | options).items() if name not in refused}
                pickled = pickle_what_can_be(wanted, live_objects(namespace), reducer)
                refused.update(pickled.skipped)
                count = len(records)
                for key, value in list(self.referred.items()):
                    if key not in self.owners and slots.has_slots(value):
                        self._add(value, getattr(value, "__name__", "a closure"), records)
                if len(records) == count:
                    break
                del pickled  # Its memo would make the dict of each instance look shared.
        self.records, self.shortfalls = pickled.records, pickled.shortfalls
        self.ids = {name: (id(value), type(value)) for name, value in records.items()}
        if sum(map(len, pickled.stream.pieces)) > max_bytes:
            return False
        self._keep(pickled)
        return True

    def load(self) -> tuple[dict[str, Any], extras.Differences]:
        """Copies of the records' values, less those that did not load."""
        _loading.update(self.referred)
        try:
            values, faults = load_all_that_can_be(self._open, self.records, namespace, set())
            differences = extras.Differences(values, faults, None)
            return {name: value for name, value in values.items() if id(value) not in faults}, differences
        finally:
            _loading.clear()

    def sizes(self) -> dict[int, int]:
        """Of what it keeps alive, by id."""
        plain = (each[0] for *_, found in self.owners.values() for each in found.values() if type(each) is tuple)
        return {id(each): len(each) for each in (*self.pieces, *plain) if type(each) in (bytes, str)}  # pyright: ignore

    def _add(self, root: object, label: str, records: dict[str, object]) -> None:
        pending = [(root, label)]
        for owner, label in pending:
            if id(owner) in self.owners:
                continue
            found: dict[str, tuple[object] | str] = {}
            self.owners[id(owner)] = (owner, label, found)
            if trace := trace_of(owner):
                self.traces[id(owner)] = trace
            for key, value in read_slots(owner).items():
                if type(value) in _AS_THEY_ARE or id(value) in self.owners:
                    found[key] = (value,)
                elif slots.is_fixed(owner, value):
                    found[key] = (value,)
                    inner = slots.label_of(owner, label, key)
                    pending += ((each, inner) for each in slots.code_in(value) if slots.has_slots(each))
                else:
                    records[found.setdefault(key, f"{len(records)}")] = value  # pyright: ignore[reportArgumentType]

    def _refer(self, value: object) -> Reduction | None:
        kind = type(value)
        if id(value) in self.owners:
            self.referred[id(value)] = value
            return referred, (id(value),)
        if kind is threading.Condition:
            raise Unsaveable("something that threads wait on")
        if kind not in LOCKS and (not slots.is_code(kind) or (callable(value) and not slots.has_slots(value))):
            return None
        self.referred.update((id(each), each) for each in slots.code_in(value) or [value])
        return referred, (id(value),)

    def _keep(self, pickled: Pickled) -> None:
        """A piece that an earlier snapshot has too is not copied again."""
        earlier = {(len(piece), piece[:64], piece[-64:]): piece for each in held.values() for piece in each.pieces}
        for view in pickled.stream.pieces:
            for start in range(0, len(view), MAX_PART_BYTES):
                part = view[start : start + MAX_PART_BYTES]
                like = earlier.get((len(part), bytes(part[:64]), bytes(part[-64:])))
                self.pieces.append(like if like and like.startswith(part) else bytes(part))

    def _open(self) -> io.BufferedReader:
        return io.BufferedReader(io.BytesIO(b"".join(self.pieces)))  # pyright: ignore[reportArgumentType]


class _LiveReducer(Reducer):
    def _sentinel(self, value: object) -> Reduction:
        """It needs no name, which would take a search of every module."""
        return self._by_reference(value) or NotImplemented


def hold(steps: list[int], present: int, max_bytes: int) -> list[int]:
    """Keeps the snapshots of these steps, the last ones first, and takes that of the `present` one if it is listed."""
    max_bytes = max_bytes or _DEFAULT_BYTES
    held.pop(present, None)
    if present in steps and (snapshot := Snapshot()).take(max_bytes):
        held[present] = snapshot
    sizes: dict[int, int] = {}
    kept = {}
    for step in reversed(steps):
        if step not in held:
            continue
        sizes |= held[step].sizes()
        if step == present or sum(sizes.values()) <= max_bytes:
            kept[step] = held[step]
    held.clear()
    held.update(kept)
    return list(held)


def note_originals(code: str) -> None:
    for target in sources.targets_in(code) if held else ():
        original = assignments.before(target, namespace)
        for snapshot in held.values():
            snapshot.originals.setdefault(target, original)


def trace_of(owner: Any) -> object:
    """A class's subclasses, or the use of a function's cache. Nothing if it has none."""
    if issubclass(type(owner), type):
        return list(map(id, hierarchy.subclasses_of(owner))) or None
    return info if type(owner) is slots.CACHED and (info := owner.cache_info()).currsize else None


def referred(key: int) -> object:
    return _loading[key]


def read_slots(owner: object) -> dict[str, object]:
    return variables_in(namespace) if owner is sys.modules["__main__"] else slots.slots_of(owner)


def read_options(reducer: Reducer) -> tuple[dict[str, Callable[[], object]], dict[str, str]]:
    """As `settings.capture`, with the assignments into libraries."""
    calls, unread = settings.capture()
    return assignments.capture(variables_in(namespace), reducer.is_imported) | calls, unread
