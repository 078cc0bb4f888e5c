"""The state of the workspace's modules. A restore imports them again, and puts back the slots that had changed.

A slot whose value shares an object with what is saved is saved too, which keeps `from shop import CONFIG` the module's
own. So a variable never depends on an import for its data.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import Enum
from functools import partial
from importlib import import_module
from types import CellType, FunctionType
from typing import Any

from ..workspace_modules import current_editions, environments
from . import baselines, functions, slots
from .baselines import Address, Baseline
from .fingerprints import tied
from .reduction import Reduction, Unloadable
from .references import is_importable

MAX_NAMED = 20

Place = tuple[Address, str]


class Changes:
    """What has become of the modules since their imports."""

    def __init__(self) -> None:
        self._editions = current_editions()
        self._ids: dict[Place, list[int]] = {}
        # A slot that is empty now has no value.
        self._values: dict[Place, tuple[object, ...]] = {}
        self._changed: set[Place] = set()
        self._saved: set[Place] = set()
        self._readers = []
        for edition in self._editions.values():
            self._compare(edition.baseline)

    def add_tied(self, ids: Callable[[], Iterable[int]]) -> bool:
        """Saves the slots that share an object with these. Says whether there were any more."""
        if len(self._saved) == len(self._values):
            return False
        before = len(self._saved)
        own = (each for place in self._changed for each in self._ids.get(place, ()))
        self._saved |= self._changed | tied(self._ids, {*ids(), *own})
        return len(self._saved) > before

    def calls(self) -> dict[str, Callable[[], object]]:
        """By label, the calls that put the saved slots back."""
        by_label: dict[str, list[Place]] = {}
        for place in self._values:
            if place in self._saved:
                by_label.setdefault(self._label(place), []).append(place)
        return {
            label: partial(
                put_slots,
                self._baseline(places[0]).source,
                [(tuple(address), key, self._values[address, key]) for address, key in places],
                not self._changed.isdisjoint(places),
            )
            for label, places in by_label.items()
        }

    def classes(self) -> list[type]:
        return [kind for edition in self._editions.values() for kind in edition.baseline.classes]

    def manifest(self) -> dict[str, dict[str, Any]]:
        """What `check` needs, in the order of the imports."""
        needed = {address.module for address, _ in self._saved}
        needed.update(name for name, edition in self._editions.items() if _extends_another(edition.baseline))
        # A module that registers with another must do so before that one's slots are put back, or it would later.
        holders = {place[0].module for place in self._changed}
        while more := {name for name, it in self._editions.items() if holders & it.imported.keys()} - holders:
            holders |= more
        return {
            name: {
                "source": edition.baseline.source,
                "digests": edition.baseline.digests(),
                "choices": edition.baseline.choices,
                "environment": edition.environment,
                "unread": sorted(edition.baseline.unread | _caches(edition.baseline)),
                "is_needed": name in needed | holders,
            }
            for name, edition in self._editions.items()
        }

    def _compare(self, baseline: Baseline) -> None:
        reader = baseline.reader()
        self._readers.append(reader)  # It keeps alive what the ids stand for.
        for address, before in baseline.owners.items():
            owner = baseline.objects[address]
            now = slots.slots_of(owner)
            for key in before | now:
                place, was = (address, key), before.get(key)
                if key not in now:
                    self._values[place] = ()
                    self._changed.add(place)
                    continue
                if was and was.value is now[key] and not was.digest:
                    continue
                found = baselines.read_slot(reader, owner, now[key], slots.label_of(owner, address.label, key))
                if not was or was.digest != found.digest or (was.value is not now[key] and _has_identity(now[key])):
                    self._changed.add(place)
                if found.ids or place in self._changed:
                    self._ids[place], self._values[place] = found.ids, (now[key],)

    def _baseline(self, place: Place) -> Baseline:
        return self._editions[place[0].module].baseline

    def _label(self, place: Place) -> str:
        address, key = place
        return slots.label_of(self._baseline(place).objects[address], address.label, key)


def _has_identity(value: object) -> bool:
    return type(value) not in (int, float, str, bytes)


def _extends_another(baseline: Baseline) -> bool:
    """Whether it has a subclass of another module's class, which may be known only through `__subclasses__()`."""
    bases = (baselines.addresses.get(id(base)) for kind in baseline.classes for base in kind.__bases__)
    return any(found and found[0] is not baseline for found in bases)


def _caches(baseline: Baseline) -> set[str]:
    cached: dict[Address, Any] = {at: each for at, each in baseline.objects.items() if type(each) is slots.CACHED}
    return {address.label for address, each in cached.items() if each.cache_info().currsize}


def reduce_placed(value: Any) -> Reduction | None:
    """For what an import made and a pickle cannot copy. A closure is copied all the same, in case its file changes."""
    baseline, address = baselines.addresses.get(id(value), (None, ()))
    kind = type(value)
    if not baseline or (slots.is_code(kind) and is_importable(value)) or not address or address.label == baseline.name:
        return None
    if issubclass(kind, Enum):  # Its class finds it.
        return None
    if kind not in (FunctionType, CellType):
        return find, (tuple(address),)
    make, arguments, *rest = (functions.reduce_cell if kind is CellType else functions.reduce_function)(value)
    return find_or_make, (tuple(address), baseline.source, make, arguments), *rest


def find(address: tuple[str, str, int, str]) -> object:
    objects = _imported(address[0]).objects
    if address not in objects:
        raise Unloadable(f"{address[1]} no longer has the {address[3]} that it held")
    return objects[Address(*address)]


def find_or_make(address: tuple[str, str, int, str], source: bytes, make: Callable, arguments: tuple) -> object:
    baseline = _imported(address[0])
    return find(address) if baseline.source == source and address in baseline.objects else make(*arguments)


def put_slots(source: bytes, values: list[tuple[Any, str, tuple]], has_changed: bool) -> None:
    name = values[0][0][0]
    if _imported(name).source == source:
        for address, key, value in values:
            slots.put(find(address), key, *value)
    elif has_changed:
        raise Unloadable(f"{_file_of(name)} has changed since")


@contextmanager
def first_environments(manifest: dict[str, dict[str, Any]]) -> Iterator[None]:
    """Meanwhile each module is imported with the environment that it first found, so that it chooses the same."""
    environments.update((name, saved["environment"]) for name, saved in manifest.items() if "environment" in saved)
    try:
        yield
    finally:
        environments.clear()


def import_needed(manifest: dict[str, dict[str, Any]]) -> None:
    for name, saved in manifest.items():
        try:
            if saved["is_needed"]:
                import_module(name)
        except (Exception, SystemExit):  # Putting its slots back fails too, and says why.
            pass


def check(manifest: dict[str, dict[str, Any]], saved_labels: Iterable[str]) -> list[str]:
    """Names what the new imports have made otherwise than the session had it."""
    edited, different, unread = [], [], []
    kept = set(saved_labels)
    for name, edition in current_editions().items():
        if not (saved := manifest.get(name)):
            continue
        if saved["source"] != edition.baseline.source:
            edited.append(_file_of(name))
            continue
        different += (label for label in _differing(saved["digests"], edition.baseline.digests()) if label not in kept)
        # Even a slot that was put back may hold the function of such a name, or a variable may.
        different += _differing(saved.get("choices", edition.baseline.choices), edition.baseline.choices)
        unread += saved["unread"]
    sentences = {
        "Imported again after an edit: {}. Data that variables took from them is now a copy.": edited,
        "These got another value when their module was imported again: {}.": different,
        "These were made again by their module's import, without what they held or had done: {}.": unread,
    }
    return [sentence.format(listed(names)) for sentence, names in sentences.items() if names]


def _differing(then: dict[str, bytes], now: dict[str, bytes]) -> list[str]:
    return [label for label in then | now if then.get(label) != now.get(label)]


def listed(names: Iterable[str]) -> str:
    quoted = [f"`{name}`" for name in dict.fromkeys(names)]
    return ", ".join(quoted[:MAX_NAMED]) + (f" and {len(quoted) - MAX_NAMED} more" if len(quoted) > MAX_NAMED else "")


def _imported(name: str) -> Baseline:
    import_module(name)
    edition = current_editions(name).get(name)
    if not edition:
        raise Unloadable(f"{name} is no longer a module of the workspace")
    return edition.baseline


def _file_of(name: str) -> str:
    from ..imports import workspace

    return os.path.relpath(current_editions(name)[name].path, workspace)
