"""Modules and what they define are saved by name, so that they are the same objects as a later import gives."""

import os
import sys
from importlib import import_module
from types import FunctionType, ModuleType

from ..imports import PACKAGE_FOLDERS
from ..workspace_modules import is_loaded
from .reduction import Reduction, Unloadable, Unsaveable, type_name

_INSTALLED = (os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(__file__)))


def is_importable(value: object) -> bool:
    """Whether a function or class is found under its own name in a module other than the session."""
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if not isinstance(module, str) or is_from_cell(value) or not isinstance(name, str):
        return False
    found = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found is value


def is_from_cell(value: object) -> bool:
    """A patch made with `functools.wraps` claims the name of what it replaced, and only its globals tell."""
    if type(value) is FunctionType and value.__globals__.get("__name__") == "__main__":
        return True
    return getattr(value, "__module__", None) == "__main__"


def is_installed(module_name: str) -> bool:
    """Whether a module is part of Python, cellhost or a package, and so not the user's own code."""
    if module_name == "__main__" or module_name not in sys.modules:
        return False
    if is_loaded(module_name):
        return False
    file = getattr(sys.modules[module_name], "__file__", None)
    return file is None or is_installed_file(file)


def is_installed_file(file: str) -> bool:
    return file.startswith(_INSTALLED) or any(f"/{folder}/" in file for folder in PACKAGE_FOLDERS)


def reduce_module(module: ModuleType) -> Reduction:
    name = getattr(module, "__name__", "?")
    if sys.modules.get(name) is not module:
        raise Unsaveable(f"the module {name}, which was not loaded by an import")
    return load_module, (name, [other for other in list(sys.modules) if other.startswith(f"{name}.")])


def load_module(name: str, submodules: list[str]) -> ModuleType:
    module = import_module(name)
    # `import a.b` binds only `a`. One that has gone costs only the attribute, and using that is a plain error.
    for submodule in submodules:
        if submodule not in sys.modules:
            try:
                import_module(submodule)
            except ImportError:
                pass
    return module


class Exports:
    """Finds the objects that are a module's globals, such as `dataclasses.MISSING`, whose identity is their point."""

    def __init__(self) -> None:
        self.names: dict[int, tuple[str, str]] = {}
        self._indexed = {"__main__", "builtins"}

    def index(self, module_name: str) -> None:
        module = sys.modules.get(module_name)
        if module_name in self._indexed or not issubclass(type(module), ModuleType):
            return
        self._indexed.add(module_name)
        package = module_name.partition(".")[0]
        # The workspace's own modules have their objects saved, and put back into them.
        if is_loaded(module_name):
            return
        # A lazy module would load itself if asked for its `__dict__`.
        for name, value in list(object.__getattribute__(module, "__dict__").items()):
            kind = type(value)
            is_own = kind.__module__ == module_name or (module_name == package and _is_public(name, value, package))
            if is_own or kind is object or (kind is type and module_name == "types"):
                self.names.setdefault(id(value), (module_name, name))
        self.index(package)

    def index_all(self) -> None:
        if len(self._indexed) < len(sys.modules):
            for name in list(sys.modules):
                self.index(name)
            self._indexed.update(sys.modules)

    def reduce(self, value: object) -> Reduction:
        module, name = self.names[id(value)]
        found = (load_export, (module, name, type(value).__qualname__))
        if is_installed(module) or isinstance(value, type) or not type(value).__dictoffset__:
            return found
        # Cells change the objects of the user's modules outside the workspace, as in `from config import settings`.
        return *found, vars(value), None, None, update_export


def _is_public(name: str, value: object, package: str) -> bool:
    """An object that a package offers at its top and defines further down, such as `mpmath.mp`."""
    is_instance = not issubclass(type(value), (type, ModuleType))
    return is_instance and not name.startswith("_") and str(type(value).__module__).startswith(f"{package}.")


def load_export(module: str, name: str, kind: str) -> object:
    value = getattr(import_module(module), name)
    if type(value).__qualname__ != kind:
        raise Unloadable(f"{module}.{name} is now a {type_name(type(value))}, not a {kind}")
    return value


def update_export(value: object, attributes: dict[str, object]) -> None:
    vars(value).update(attributes)


def module_globals(module: ModuleType) -> dict[str, object]:
    return vars(module)
