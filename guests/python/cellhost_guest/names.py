"""The names that every cell is given.

They live in `builtins`, so a variable shadows one, `del` brings it back, and a checkpoint holds none of them.
"""

from __future__ import annotations

import builtins
import os
from collections.abc import Callable
from importlib import import_module

from . import calls, cell, displays, imports, variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Module and names of what most sessions never use, which is loaded at the first call.
LAZY: dict[str, list[str]] = {
    "toolbox": ["read", "write", "edit", "bash", "jobs"],
    "notebook.magics": ["__cellhost_magic__"],
    "rlm": ["llm_query", "llm_query_batched", "rlm_query_batched", "chunk_context", "search_context"],
    "skills": ["save_skill", "load_skill"],
}
# Modules, and the function in `libraries` that adapts each once it has been imported.
ADAPTED = {
    "altair": "altair",
    "inspect": "inspect",
    "IPython.core.display": "ipython",
    "IPython.core.display_functions": "ipython",
    "IPython.core.getipython": "get_ipython",
    "matplotlib.pyplot": "pyplot",
    "numba.core.caching": "numba",
    "pandas": "pandas",
    "PIL.Image": "pillow",
    "plotly.io._renderers": "plotly",
    "polars": "polars",
    "pytest": "pytest",
}
TEMP_FOLDER = os.environ.get("TMPDIR", "/tmp")

_global_tools: dict[str, Any] | None = None
# What each bare name of a tool meant before, if anything.
_hidden: dict[str, object] = {}


def install(functions: dict[str, list[str]]) -> None:
    given = builtins.__dict__
    given.update({name: calls.host_function(name, parameters) for name, parameters in functions.items()})
    given.update({name: _lazy(module, name) for module, names in LAZY.items() for name in names})
    given.update(
        tools=calls.Tools(),
        ToolError=calls.ToolError,
        FINAL=cell.FINAL,
        FINAL_VAR=cell.FINAL_VAR,
        SHOW_VARS=variables.SHOW_VARS,
        repl_get=variables.repl_get,
        repl_set=variables.repl_set,
        display=displays.display,
        install_packages=install_packages,
        help=help,
        exit=leave,
        quit=leave,
        # In the namespace, it would make `multiprocessing` run a file that is not there.
        __file__=os.path.join(imports.workspace, "cell.py"),
    )
    for module, adapter in ADAPTED.items():
        imports.after_import(module, _lazy("libraries", adapter))


def set_global_tools(tools: dict[str, Any] | None) -> None:
    """Gives these tools their bare names, in place of those of the last cell."""
    global _global_tools
    if tools == _global_tools:
        return
    _global_tools, given = tools, builtins.__dict__
    while _hidden:
        name, before = _hidden.popitem()
        given.pop(name, None)
        if before is not None:
            given[name] = before
    for name, tool in (tools or {}).items():
        _hidden[name] = given.get(name)
        given[name] = calls.GlobalTool(name, tool["path"], tool["parameters"])


def install_packages(*more: str, names: list[str] | str | None = None, from_file: os.PathLike[str] | str = "") -> Any:
    """Installs packages from PyPI for this workspace, after a person has agreed."""
    asked = [*more, names] if names else more
    flat = [name for entry in asked for name in ([entry] if isinstance(entry, str) else entry)]
    args: dict[str, object] = {"names": flat} if flat or not from_file else {}
    if from_file:
        args["from_file"] = os.path.abspath(from_file)
    before = imports.distributions()
    try:
        return calls.call(["install_packages"], args, is_global=True)
    finally:
        imports.after_install(before)


def help(topic: object = None) -> None:
    """Describes the session, a tool or one of the given functions. Anything else gets Python's own help."""
    if isinstance(topic, calls.Tools):
        topic = repr(topic).partition(".")[2] or None
    elif isinstance(topic, calls.GlobalTool):
        topic = ".".join(topic.path)
    elif is_given(topic):
        topic = getattr(topic, "__name__", None)
    if topic is None or isinstance(topic, str):
        print(calls.call(["help"], {"topic": topic} if topic else {}, is_global=True))
    else:
        import pydoc

        print(pydoc.render_doc(topic, renderer=pydoc.plaintext))  # pyright: ignore[reportAttributeAccessIssue]


def is_given(value: object) -> bool:
    return callable(value) and getattr(value, "__module__", None) == "builtins" and hasattr(value, "__code__")


def leave(code: object = None) -> None:
    """Ends the cell. The `exit` of `site` would close stdin first."""
    raise SystemExit(code)


def _lazy(module: str, name: str) -> Callable[..., Any]:
    def function(*positional: object, **named: object) -> Any:
        return getattr(import_module(f"{__package__}.{module}"), name)(*positional, **named)

    function.__name__ = function.__qualname__ = name
    function.__module__ = "builtins"
    return function
