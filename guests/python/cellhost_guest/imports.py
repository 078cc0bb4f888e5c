"""What `import` finds in a cell, and the modules that need a touch once they are loaded."""

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module, machinery
from importlib.machinery import BuiltinImporter, FileFinder, ModuleSpec, PathFinder
from types import ModuleType

from . import notices
from .calls import Tools

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PACKAGE_FOLDERS = ("site-packages", "dist-packages", ".cellhost", "node_modules")
GUEST_FOLDER = os.path.dirname(os.path.dirname(__file__))

workspace = os.getcwd()
# The user's modules that this cell has found to be as they were loaded.
unchanged: set[str] = set()
_packages = ""
_hooks: dict[str, list[Callable[[Any], object]]] = {}


def install(packages: str) -> None:
    """Puts the workspace after the standard library, so that a `json.py` in it cannot break the guest."""
    global _packages
    _packages = os.path.join(packages, f"python3.{sys.version_info.minor}{'t' * ('t' in sys.abiflags)}")
    sys.path[:] = [entry for entry in sys.path if entry not in ("", GUEST_FOLDER, workspace, _packages)]
    third_party = [index for index, entry in enumerate(sys.path) if entry.endswith(("site-packages", "dist-packages"))]
    place = min(third_party, default=len(sys.path))
    sys.path[place:place] = ["", workspace, _packages]  # The first follows `%cd`, as in a notebook.
    sys.path_hooks.insert(0, _WorkspaceFinder)
    sys.path_importer_cache.pop(workspace, None)
    sys.meta_path.insert(0, _AfterImport())
    sys.meta_path += [_ToolModules(), _MissingIPython()]
    # A program that a cell runs after a quick edit must not find a `.pyc` that passes for current.
    os.environ.setdefault("PYTHONDONTWRITEBYTECODE", "1")


def refresh() -> None:
    """Lets the next import see what was edited or installed a moment ago."""
    sys.path_importer_cache.pop(_packages, None)
    unchanged.clear()
    if os.access(listing := f"{_packages}/cellhost-projects.txt", os.F_OK):
        with suppress(OSError, ValueError), open(listing) as file:
            for line in file.read().splitlines():
                _add_project(os.path.normpath(os.path.join(workspace, line)))


def _add_project(root: str) -> None:
    """Puts the code of a project that `install_packages` has read ahead of any installed copy of it."""
    if not isinstance(sys.path_importer_cache.get(root), _WorkspaceFinder):
        sys.path_importer_cache.pop(root, None)
    if root in sys.path:
        return
    sys.path.insert(sys.path.index(_packages), root)
    for name in os.listdir(root):
        file = getattr(sys.modules.get(name.removesuffix(".py")), "__file__", None)
        if file and "-packages" in file:
            notices.add(f"`{name}` was already imported from {file}. Cells get the project's own after a reset.")


def distributions() -> dict[str, tuple[str, str]]:
    """The version and the metadata folder of each package that an import would find now."""
    found: dict[str, tuple[str, str]] = {}
    for folder in sys.path:
        with suppress(OSError):
            for entry in os.listdir(folder):
                if entry.endswith((".dist-info", ".egg-info")):
                    name, version, *_ = *entry.rpartition(".")[0].split("-"), ""
                    found.setdefault(name.lower().replace(".", "_"), (version, os.path.join(folder, entry)))
    return found


def _is_imported(metadata: str) -> bool:
    with suppress(OSError, ValueError), open(os.path.join(metadata, "RECORD")) as record:
        files = (line.partition(",")[0] for line in record)
        stems = (file.partition(".")[0].removesuffix("/__init__") for file in files if file.endswith((".py", ".so")))
        return any(stem.replace("/", ".") in sys.modules for stem in stems)
    return False


def after_install(before: dict[str, tuple[str, str]]) -> None:
    refresh()
    stale = [
        f"{name} (now {version})"
        for name, (version, metadata) in sorted(distributions().items())
        if name in before and before[name][0] != version and _is_imported(metadata)
    ]
    if stale:
        notices.add(
            f"These were already imported, so cells keep the old version until a reset: {', '.join(stale)}. "
            "Programs that a cell starts get the new one."
        )
    if getattr(sys.modules.get("IPython"), "__loader__", None) in sys.meta_path and PathFinder.find_spec("IPython"):
        for name in _MissingIPython.NAMES:
            sys.modules.pop(name, None)


def is_users(path: str) -> bool:
    """Whether a file or folder is in the workspace, and is no part of Python, cellhost or an installed package."""
    path = os.path.join(os.path.abspath(path), "")
    if not path.startswith(os.path.join(workspace, "")):
        return False
    ours = path.startswith((os.path.dirname(os.__file__) + os.sep, GUEST_FOLDER + os.sep))
    return not ours and not any(part in PACKAGE_FOLDERS for part in path[len(workspace) :].split(os.sep))


def after_import(name: str, hook: Callable[[Any], object]) -> None:
    if name in sys.modules:
        hook(sys.modules[name])
    else:
        _hooks.setdefault(name, []).append(hook)


class _AfterImport:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name not in _hooks:
            return None
        if name in sys.builtin_module_names:  # As `mmap` is in some builds. Its usual loader is a class that all share.
            spec = ModuleSpec(name, BuiltinImporter(), origin="built-in")  # pyright: ignore[reportArgumentType]
        else:
            spec = PathFinder.find_spec(name, path)
        if spec and spec.loader:
            loader: Any = spec.loader

            def execute(module: ModuleType) -> None:
                del loader.exec_module
                loader.exec_module(module)
                for hook in _hooks.pop(name, ()):
                    # Another version of the library, or a module of the user's with its name, must still import.
                    with suppress(AttributeError, LookupError):
                        hook(module)

            loader.exec_module = execute
        return spec


class _WorkspaceFinder(FileFinder):
    def __init__(self, path: str) -> None:
        if not (is_users(path) and os.path.isdir(path)):
            raise ImportError("This is not a folder of the workspace.")
        loaders: Any = [
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (_source_loader, machinery.SOURCE_SUFFIXES),
            (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
        ]
        super().__init__(path, *loaders)

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        # The folder's time stamp may not show a file that was written a moment ago.
        path = os.path.join(self.path, fullname.rpartition(".")[2])
        if os.access(f"{path}.py", os.F_OK) or os.access(path, os.F_OK):
            self.invalidate_caches()
        return super().find_spec(fullname, target)


def _source_loader(name: str, path: str) -> object:
    from .workspace_modules import Loader

    return Loader(name, path)


class _MissingIPython:
    """Gives the user's code `IPython.display`. A library that looks for IPython still learns that it is not there."""

    NAMES = ("IPython", "IPython.display", "IPython.core", "IPython.core.display", "IPython.core.getipython")

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in self.NAMES:
            return None
        caller = sys._getframe(1)
        while caller.f_back and (
            "importlib" in caller.f_code.co_filename or caller.f_code.co_filename.endswith("workspace_modules.py")
        ):
            caller = caller.f_back
        file = caller.f_code.co_filename
        is_wanted = name != "IPython" or file.startswith(("<", GUEST_FOLDER)) or is_users(file)
        return ModuleSpec(name, self, is_package=True) if is_wanted else None  # pyright: ignore[reportArgumentType]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from . import ipython_display, libraries

        if module.__name__.endswith(".display"):
            given = vars(ipython_display).items()
            vars(module).update({name: value for name, value in given if callable(value) and name[0] != "_"})
        elif module.__name__.endswith(".getipython"):
            libraries.get_ipython(module)
        elif module.__name__ == "IPython":
            # matplotlib and pandas ask for these once the module is there.
            get_ipython = import_module("IPython.core.getipython").get_ipython
            vars(module).update(get_ipython=get_ipython, version_info=(9, 0, 0, ""), __version__="9.0.0")
            import_module("IPython.display")


class _ToolModules:
    """Makes `from tools.fs import read_file` work. It is asked last, so a workspace's own `tools` package wins."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "tools" or getattr(sys.modules.get("tools"), "__file__", None):
            return None
        return ModuleSpec(name, self, is_package=True)  # pyright: ignore[reportArgumentType]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _ToolModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


class _ToolModule(ModuleType):
    def _tools(self) -> Any:
        return Tools(self.__name__.split(".")[1:])

    def __getattr__(self, name: str) -> Any:
        return builtins.dir(self._tools()) if name == "__all__" else getattr(self._tools(), name)

    def __getitem__(self, name: str) -> Tools:
        return self._tools()[name]

    def __call__(self, /, *positional: object, **named: object) -> Any:
        return self._tools()(*positional, **named)

    def __dir__(self) -> list[str]:
        return builtins.dir(self._tools())
