"""Importing one of the user's modules again, after it or one that it imports has changed, gives the new code.

The module is loaded again in place, as `importlib.reload` does, so every variable that holds it sees the change.
"""

from __future__ import annotations

import builtins
import importlib
import os
import sys
import time
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType

from . import checkpoint, imports, notices, sources
from .variables import namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A file's time stamp moves in steps, so an edit this soon after the last may leave it as it was.
STAMP_STEP_NS = 2 * 10**9
MAX_NAMED = 10

# During a restore, what cells had changed in the environment when each module was first imported.
environments: dict[str, dict[str, str | None]] = {}
_loaded: dict[str, _Edition] = {}
_reloaded: list[str] = []
_import = builtins.__import__
_bootstrap: Any = vars(importlib)["_bootstrap"]
_import_by_name = _bootstrap._gcd_import


class _Edition:
    """One run of a module's code."""

    def __init__(self, module: ModuleType, path: str) -> None:
        self.module = module
        self.path = path
        self.stamp = _stamp(path)
        with open(path, "rb") as file:
            self.source = file.read()
        self.imported: dict[str, _Edition] = {}
        self.is_running = True
        self.environment = checkpoint.process.environment()

    def run(self, name: str) -> None:
        code = compile(self.source, self.path, "exec", dont_inherit=True)
        present = self.environment
        self.environment = environments.pop(name, present)
        if self.environment == present:
            return exec(code, vars(self.module))
        checkpoint.process.set_environment(self.environment)
        try:
            exec(code, vars(self.module))
        finally:
            checkpoint.process.set_environment(present)

    def note_baseline(self, name: str) -> None:
        checkpoint.preload()
        from .checkpoint.baselines import Baseline

        sources.note_imports(text := self.source.decode(errors="replace"))
        self.assigned = [target for target in dict.fromkeys(sources.targets_in(text)) if not target.startswith("self.")]
        self.baseline = Baseline(name, self.module, self.source)

    def has_changed(self) -> bool:
        try:
            stamp = _stamp(self.path)
            if stamp and stamp == self.stamp:
                return False
            with open(self.path, "rb") as file:
                if file.read() != self.source:
                    return True
        except OSError:
            return True
        self.stamp = stamp
        return False


class Loader(SourceFileLoader):
    """Never reads or writes a `.pyc`, which tells edits apart only by their size and second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        if builtins.__import__ is _import:  # Until a session has such a module, its imports cost no more.
            builtins.__import__, _bootstrap._gcd_import = _import_statement, _import_module
        earlier = _loaded.get(self.name)
        edition = _loaded[self.name] = _Edition(module, self.path)
        try:
            edition.run(self.name)
            if earlier and not earlier.is_running:
                earlier.baseline.release()
            edition.note_baseline(self.name)
        except BaseException:
            del _loaded[self.name]
            if earlier:
                _loaded[self.name] = earlier
            raise
        finally:
            edition.is_running = False


def is_importing() -> bool:
    return any(edition.is_running for edition in list(_loaded.values()))


def is_loaded(name: str) -> bool:
    return name in _loaded and sys.modules.get(name) is _loaded[name].module


def current_editions(*names: str) -> dict[str, _Edition]:
    """Of these modules, or of all. They are in the order in which their imports began."""
    editions = {name: _loaded.get(name) for name in names} if names else _loaded
    return {
        name: edition
        for name, edition in list(editions.items())
        if edition and not edition.is_running and sys.modules.get(name) is edition.module
    }


def go_back(editions: dict[str, _Edition]) -> None:
    """Makes these the modules that are loaded. One that was imported since runs again at its next import."""
    for name, edition in current_editions().items():
        if editions.get(name) is not edition:
            edition.baseline.release()
            del _loaded[name], sys.modules[name]
    for name, edition in editions.items():
        if _loaded.get(name) is not edition:
            _loaded[name], sys.modules[name] = edition, edition.module
            edition.baseline.claim()


def _import_statement(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    # `pickle` and C code import a module only to look a class up, and it must stay the same one. They pass no
    # globals, or an empty list.
    if type(globals) is not dict or (fromlist is not None and not fromlist):
        return _import(name, globals, locals, fromlist, level)
    base = (globals.get("__package__") or "").rsplit(".", level - 1)[0] if level else ""
    absolute = ".".join(filter(None, [base, name]))
    names = [*_lineage(absolute), *(f"{absolute}.{member}" for member in fromlist or ())]
    _refresh(names, globals)
    module = _import(name, globals, locals, fromlist, level)
    _note(names, globals)
    return module


def _import_module(name: str, package: str | None = None, level: int = 0) -> ModuleType:
    """What `importlib.import_module` calls."""
    names = _lineage(_bootstrap._resolve_name(name, package, level) if level and package else name)
    caller = sys._getframe(1)
    importer = (caller.f_back or caller).f_globals
    if not importer.get("__name__", "").startswith(f"{__package__}."):
        _refresh(names, importer)
    module = _import_by_name(name, package, level)
    _note(names, importer)
    return module


def _lineage(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[: count + 1]) for count in range(len(parts))]


def _note(names: list[str], importer: dict[str, Any]) -> None:
    if edition := _loaded.get(importer.get("__name__", "")):
        edition.imported.update({name: _loaded[name] for name in names if name in _loaded})


def _refresh(names: list[str], importer: dict[str, Any]) -> None:
    """A cell's own import always looks at the files. One in a module looks only once a cell, as it may be in a loop."""
    if importer is namespace:
        imports.unchanged.clear()
    for name in names:
        if name in _loaded and name not in imports.unchanged and _is_stale(name):
            _reload(name)


def _is_stale(name: str) -> bool:
    seen, pending = {name}, [name]
    while pending:
        edition = _loaded[current := pending.pop()]
        if edition.is_running or sys.modules.get(current) is not edition.module:
            continue
        if edition.has_changed() or any(_loaded.get(other) is not used for other, used in edition.imported.items()):
            return True
        pending += edition.imported.keys() - seen - imports.unchanged
        seen.update(edition.imported)
    imports.unchanged.update(seen)
    return False


def _reload(name: str) -> None:
    """The module's own import statements then load again what it needs. If it fails, it stays as it was."""
    edition = _loaded[name]
    if not os.path.exists(edition.path):
        del sys.modules[name], _loaded[name]
        return
    variables = vars(edition.module)
    before = dict(variables)
    for key, value in before.items():
        if not key.startswith("__") and (value is None or value is not sys.modules.get(f"{name}.{key}")):
            del variables[key]
    variables.pop("__all__", None)
    is_outermost = not _reloaded
    _reloaded.append(name)
    try:
        # `importlib.reload` would search for the file again, from what may now be another working folder.
        Loader(name, edition.path).exec_module(edition.module)
        if is_outermost:
            listed = ", ".join(_reloaded[:MAX_NAMED]) + (" and more" if len(_reloaded) > MAX_NAMED else "")
            notices.add(f"Loaded again after an edit: {listed}. Names and objects taken earlier keep the old code.")
    except BaseException:
        variables.clear()
        variables.update(before)
        raise
    finally:
        if is_outermost:
            _reloaded.clear()


def _stamp(path: str) -> tuple[int, int] | None:
    """Nothing, for a file that changed too lately for its stamp to be trusted."""
    stat = os.stat(path)
    return (stat.st_ctime_ns, stat.st_size) if time.time_ns() - stat.st_ctime_ns > STAMP_STEP_NS else None
