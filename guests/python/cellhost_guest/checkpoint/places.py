"""Where the user's modules were found. `sys.path` and the working folder may since have changed."""

import os
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from . import process
from .references import is_installed_file

# The folders of the modules that a restored session had imported, until it imports them again.
_awaited: dict[str, str] = {}


def capture() -> dict[str, str]:
    """The folder of each top-level module or package."""
    folders = dict(_awaited)
    for name, file in own_files():
        stem = os.path.dirname(file) if os.path.basename(file).startswith("__init__.") else file
        folders.setdefault(name.partition(".")[0], stem.rsplit(os.sep, name.count(".") + 1)[0])
    return {name: process.portable(folder) for name, folder in folders.items()}


def apply(folders: dict[str, str]) -> None:
    _awaited.update((name, os.path.normpath(process.located(folder))) for name, folder in folders.items())
    if _awaited:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())


def own_files() -> Iterator[tuple[str, str]]:
    """The name and file of each loaded module that is no part of Python, cellhost or an installed package."""
    libraries = {"__main__", *sys.builtin_module_names}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in libraries or not issubclass(type(module), ModuleType):
            continue
        file = object.__getattribute__(module, "__dict__").get("__file__")  # A lazy module would load itself if asked.
        if type(file) is str and is_installed_file(file):
            libraries.add(name)
        elif type(file) is str:
            yield name, os.path.abspath(file)


class _Finder:
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [_awaited.pop(name)]) if name in _awaited else None
