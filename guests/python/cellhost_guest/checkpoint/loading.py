"""Loads a checkpoint with the C unpickler. If any value fails, a slower second pass saves all the others."""

import functools
import io
import pickle
from collections.abc import Callable
from importlib import import_module
from typing import Any

from .. import sources
from . import extras, hierarchy, modules, packages, places, process, repeats
from .fingerprints import are_alike
from .guard import guarded
from .parts import Stored
from .reduction import Unloadable, describe_error, live_objects, undisturbed
from .salvage import Salvager


def restore(namespace: dict[str, object], spool: str, root: object) -> dict[str, object]:
    stored = Stored(root, spool)
    manifest = stored.manifest
    notices = process.block_descriptors(manifest.get("descriptors", {}))
    for filename, text in manifest["sources"].items():
        sources.remember(filename, text)
    sources.IMPORTED.update(manifest.get("packages", ()))
    lost = process.apply(manifest["process"])
    places.apply(manifest.get("places", {}))
    with (
        undisturbed(),
        guarded(manifest["runs_user_hooks"]),
        repeats.taken_back(manifest.get("modules"), notices),
        modules.first_environments(manifest.get("modules", {})),
    ):
        modules.import_needed(manifest.get("modules", {}))
        values, faults = load_all_that_can_be(stored.open, manifest["records"], namespace, set(manifest["variables"]))
        differences = extras.Differences(values, faults, are_alike)
    reasons = {name: faults[id(value)] for name, value in values.items() if id(value) in faults}
    # The variables go back in the order in which cells made them.
    for name in manifest["variables"]:
        value = namespace.pop(name, None)
        if name not in reasons:
            namespace[name] = value
    calls = manifest.get("calls", ())
    reasons |= make_calls({label: values[label] for label in calls if label not in reasons})
    process.set_environment(manifest["process"]["environment"])  # An import may have set its defaults again.
    notices += modules.check(manifest.get("modules", {}), calls)
    notices += _name(differences, {name: values[name] for name in values if name not in reasons}, namespace)
    if caches := manifest.get("caches"):
        notices.append(f"The caches of these functions are empty again: {modules.listed(caches)}.")
    if different := hierarchy.order_subclasses(manifest.get("subclasses", {})):
        notices.append(f"These no longer list the same classes: {modules.listed(different)}.")
    notices += packages.notices(manifest.get("packages", []), "A checkpoint lacks what calls had set inside")
    return {
        "lost": [*lost, *({"name": name, "reason": reason} for name, reason in reasons.items())],
        "notices": notices,
    }


def _name(differences: extras.Differences, values: dict[str, object], namespace: dict[str, object]) -> list[str]:
    holders = functools.partial(extras.holders, values, live_objects(namespace))
    notices = []
    if lacking := differences.lacking:
        names = holders(set().union(*lacking.values()))
        where = f", in {modules.listed(names)}" if names else ""
        notices.append(f"These attributes did not come back as they were: {modules.listed(lacking)}{where}.")
    if names := holders(differences.orders):
        notices.append(extras.REORDERED.format(modules.listed(names)))
    if names := holders((), differences.ids):
        notices.append(extras.STALE.format(modules.listed(names)))
    return notices


def make_calls(calls: dict[str, Callable[[], object]]) -> dict[str, str]:
    """Gives the reason for each that fails."""
    reasons = {}
    for label, call in calls.items():
        try:
            call()
        except Unloadable as error:
            reasons[label] = str(error)
        except (Exception, SystemExit) as error:
            reasons[label] = f"setting it raised {describe_error(error)}"
    return reasons


def load_all_that_can_be(
    open_stream: Callable[[], io.BufferedReader], records: int, namespace: dict[str, object], variables: set[str]
) -> tuple[dict[str, Any], dict[int, str]]:
    """Gives the values by name, and by id the reason for what did not load. `variables` are bound as they come."""
    if not records:  # Format 1 has no stream at all then.
        return {}, {}

    def load(kind: type) -> tuple[Salvager, dict[Any, object]]:
        values = {}
        with open_stream() as file:
            unpickler = kind(file, _fetcher(live_objects(namespace)))
            unpickler.load()
            for _ in range(records):
                name, _, value = unpickler.load()
                if name is not None:
                    values[name] = value
                    if name in variables:
                        namespace[name] = value
        return unpickler, values

    try:
        return load(_Unpickler)[1], {}
    except MemoryError:
        raise
    except (Exception, SystemExit):
        for name in variables:
            namespace.pop(name, None)
    salvager, values = load(Salvager)
    values[("salvager",)] = salvager  # It keeps alive what the ids stand for, until the extras are put back.
    return values, salvager.blame.spread()


def _fetcher(live: list[object]) -> Callable[[int | str], object]:
    """A number is a live object. A text is a NaN: a module's, or one with its sign and a number of its own."""

    @functools.cache
    def fetch(name: int | str) -> object:
        if isinstance(name, int):
            return live[name]
        return float(f"{name[0]}nan") if name[0] in "+-" else import_module(name).nan

    return fetch


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BufferedReader, fetch: Callable[[Any], object]) -> None:
        self.persistent_load = fetch  # pyright: ignore[reportAttributeAccessIssue]
        super().__init__(file)
