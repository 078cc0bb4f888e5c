"""Saves the variables, with what cells changed in modules and in the process."""

from types import ModuleType

from .. import sources
from . import assignments, hierarchy, logs, modules, packages, parts, places, process, settings
from .pickling import pickle_what_can_be, pickling
from .reducer import Reducer
from .reduction import ATOMS, PYTHON, live_objects

# The interpreter's own entries in `__main__`.
_NOT_VARIABLES = frozenset(
    f"__{name}__"
    for name in (
        *("name", "doc", "package", "loader", "spec", "file", "cached", "builtins", "warningregistry"),
        *("annotations", "annotate", "conditional_annotations"),
    )
)


def save(namespace: dict[str, object], spool: str, known: set[str]) -> dict[str, object]:
    variables = variables_in(namespace)
    changes = process.capture()
    # Loading a value can run the user's code, which needs the session's imports, constants and functions.
    records = dict(sorted(variables.items(), key=lambda item: _rank(item[1])))
    reducer = Reducer(modules.reduce_placed)
    options, unread = settings.capture()
    options = logs.capture_blank() | options
    with pickling():
        options = assignments.capture(variables, reducer.is_imported) | hierarchy.capture_registrations() | options
        in_modules = modules.Changes()
        in_modules.add_tied(lambda: map(id, variables.values()))
        while True:
            calls = in_modules.calls() | options
            pickled = pickle_what_can_be(records | calls, live_objects(namespace), reducer)
            if not in_modules.add_tied(pickled.ids):
                break
            del pickled  # Its memo would make the dict of each instance look shared.
    skipped = pickled.skipped
    manifest = {
        "python": PYTHON,
        "records": pickled.records,
        "variables": [name for name in variables if name not in skipped],
        "calls": [label for label in calls if label not in skipped],
        "process": changes,
        "modules": in_modules.manifest(),
        "caches": list(reducer.caches),
        "places": places.capture(),
        "subclasses": hierarchy.capture_subclasses([*reducer.classes, *in_modules.classes()]),
        "packages": packages.imported(),
        "descriptors": process.descriptors_in(variables),
        "sources": {name: text for name, text in sources.SOURCES.items() if name in reducer.filenames},
        "runs_user_hooks": reducer.runs_user_hooks,
    }
    root, digests = parts.store(manifest, pickled.stream, spool, known)
    reasons = {name: skipped[name] for name in variables | calls if name in skipped} | pickled.shortfalls | unread
    return {"root": root, "parts": digests, "skipped": [{"name": name, "reason": reasons[name]} for name in reasons]}


def variables_in(namespace: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in list(namespace.items()) if type(name) is str and name not in _NOT_VARIABLES}


def _rank(value: object) -> int:
    kind = type(value)
    if kind in ATOMS or issubclass(kind, ModuleType):
        return 0
    return 1 if callable(value) else 2
