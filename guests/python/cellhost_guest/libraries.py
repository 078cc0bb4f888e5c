"""What libraries need to behave in a cell as they do in a notebook. Each function is given its module, once loaded."""

from __future__ import annotations

import functools
import os
import re
import sys
from importlib import import_module
from types import FunctionType, ModuleType

from . import displays, imports, names, sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_COLUMNS = 60
TABLE_WIDTH = 1000


def pandas(module: Any) -> None:
    """It would fit tables to a terminal of 80 characters, by leaving columns out."""
    module.set_option("display.max_columns", MAX_COLUMNS)
    module.set_option("display.width", TABLE_WIDTH)


def polars(module: Any) -> None:
    module.Config.set_tbl_cols(MAX_COLUMNS)
    module.Config.set_tbl_width_chars(TABLE_WIDTH)


def pyplot(module: Any) -> None:
    from . import figures

    figures.adopt(module)


def pillow(module: Any) -> None:
    module.Image.show = _show


def plotly(module: Any) -> None:
    module.show = lambda fig, *_, **__: _show(
        import_module("plotly.graph_objs").Figure(fig) if type(fig) is dict else fig
    )


def altair(module: Any) -> None:
    module.TopLevelMixin.show = _show


def ipython(module: Any) -> None:
    from . import ipython_display

    for name in ("display", "clear_output", "update_display", "publish_display_data"):
        if hasattr(module, name):
            setattr(module, name, getattr(ipython_display, name))


def get_ipython(module: Any) -> None:
    """The session's own code gets a shell from `IPython.get_ipython`. A library still learns that there is none."""
    real = getattr(module, "get_ipython", lambda: None)

    def get_ipython() -> object:
        if (shell := real()) is None and sys._getframe(1).f_globals.get("__name__") == "__main__":
            return import_module(f"{__package__}.notebook.ipython").Shell()
        return shell

    get_ipython.__module__, get_ipython.__qualname__ = module.__name__, "get_ipython"
    module.get_ipython = get_ipython


def inspect(module: Any) -> None:
    """It looks for a class in its module's file, and the session's module has none."""
    getfile = module.getfile

    @functools.wraps(getfile)
    def getfile_or_cell(object: Any) -> str:
        is_ours = isinstance(object, type) and object.__module__ == "__main__"
        return (is_ours and _cell_of(object)) or getfile(object)

    module.getfile = getfile_or_cell


def numba(caching: Any) -> None:
    """`cache=True` wants a source file. A cell's function gets an empty cache of its own, which cannot be stale."""

    class CellLocator(caching._CacheLocator):
        def __init__(self, filename: str) -> None:
            self._py_file = filename
            self._folder = os.path.join(names.TEMP_FOLDER, "numba", os.urandom(8).hex())

        def get_cache_path(self) -> str:
            return self._folder

        def get_source_stamp(self) -> int:
            return 0

        def get_disambiguator(self) -> str:
            return "cell"

        @classmethod
        def from_function(cls, _: object, filename: str) -> CellLocator | None:
            return cls(filename) if filename in sources.SOURCES else None

    caching.CacheImpl._locator_classes.insert(0, CellLocator)


def pytest(module: Any) -> None:
    """It loads test files in its own way, and a second `pytest.main()` would run them as they were before an edit."""
    main = module.main

    @functools.wraps(main)
    def main_afresh(*positional: object, **named: object) -> object:
        before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            return main(*positional, **named)
        finally:
            sys.dont_write_bytecode = before
            for name, loaded in list(sys.modules.items()):
                given = vars(loaded) if type(loaded) is ModuleType else {}
                is_rewritten = type(given.get("__loader__")).__name__ == "AssertionRewritingHook"
                if is_rewritten and imports.is_users(given["__file__"]):
                    del sys.modules[name]

    module.main = main_afresh


def _show(value: object, *_: object, **__: object) -> None:
    displays.display(value)


def _cell_of(kind: type) -> str | None:
    methods = (value for value in vars(kind).values() if isinstance(value, FunctionType))
    own = [method.__code__.co_filename for method in methods if method.__qualname__.startswith(kind.__qualname__)]
    statement = re.compile(rf"\bclass\s+{re.escape(kind.__name__)}\b")
    return next(
        (name for name in [*own, *reversed(sources.SOURCES)] if statement.search(sources.SOURCES.get(name, ""))), None
    )
