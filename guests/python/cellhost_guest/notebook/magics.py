"""Runs a magic by its name."""

from __future__ import annotations

import contextlib
import inspect
import os
import shlex
import sys
from collections.abc import Callable
from types import FrameType

from .. import calls, displays, imports, names, variables
from . import capture, commands, loading, timing
from .capture import Captured as Captured  # Earlier checkpoints look for it here.
from .invocation import Invocation, UsageError

# What these ask for is so already, or means nothing without a browser.
HARMLESS = ["matplotlib", "config", "autoreload", "aimport", "xmode", "colors", "autosave", "precision", "pdb"]
MARKUP = {"html": "text/html", "markdown": "text/markdown", "latex": "text/latex", "svg": "image/svg+xml"}

_previous_folder = os.getcwd()


def __cellhost_magic__(name: str, line: str, body: str | None = None) -> object:
    # The frame between is that of the builtin which loads this module.
    return run_magic(name, line, body, sys._getframe(2))


def run_magic(name: str, line: str, body: str | None, caller: FrameType) -> object:
    if name not in MAGICS:
        sign = "%%" if name.startswith("%%") else "%"
        known = [each for each in MAGICS if each.rstrip("abcdefghijklmnopqrstuvwxyz_3") == sign]
        raise UsageError(f"The magic {name} is not available. These are: {' '.join(sorted(known))}")
    if name.startswith("%%") and body is None:
        raise UsageError(f"{name} must be the first line of its cell.")
    return MAGICS[name](Invocation(name, line, body or "", caller))


def _change_folder(magic: Invocation) -> None:
    global _previous_folder
    line = magic.expanded()
    target = " ".join(shlex.split(line.removeprefix("-q "), comments=True)) or imports.workspace
    before = os.getcwd()
    os.chdir(_previous_folder if target == "-" else os.path.expanduser(target))
    _previous_folder = before
    if not line.startswith("-q "):
        print(os.getcwd())


def _environment(magic: Invocation) -> object:
    line = magic.expanded()
    name, separator, value = line.partition("=" if "=" in (line.split() or [""])[0] or " = " in line else " ")
    if separator:
        os.environ[name.strip()] = value.strip()
        return print(f"env: {name.strip()}={value.strip()}")
    if name and name not in os.environ:
        raise UsageError(f"The environment has no variable {name}.")
    return os.environ[name] if name else dict(os.environ)


def _write_file(magic: Invocation) -> None:
    words = shlex.split(magic.expanded())
    paths = [os.path.expanduser(word) for word in words if word not in ("-a", "--append")]
    if len(paths) != 1:
        raise UsageError(f"{magic.name} takes one path, after -a to append.")
    path, appends = paths[0], len(words) > 1
    verb = ("Appending to" if appends else "Overwriting") if os.path.exists(path) else "Writing"
    data = magic.body.encode()
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "ab" if appends else "wb") as file:
        file.write(data)
    print(verb, path)


def _run(magic: Invocation) -> None:
    """A script's variables become the session's, and with `-i` it sees the session's too."""
    import runpy

    from .ipython import provide

    words = shlex.split(magic.expanded())
    option = words.pop(0) if words[:1] in (["-i"], ["-m"]) else ""
    if not words or words[0].startswith("-") or words[0].endswith(".ipynb"):
        raise UsageError("%run takes a Python script and its arguments, after -i or -m if you like.")
    path = words[0] if option == "-m" or os.path.exists(words[0]) else words[0].removesuffix(".py") + ".py"
    folder, argv = os.path.dirname(os.path.abspath(path)), sys.argv
    sys.argv = [path, *words[1:]]
    sys.path.append(folder)
    scope = magic.globals if option == "-i" else {"__name__": "__main__", "__file__": path}
    try:
        if option == "-m":
            scope = runpy.run_module(path, run_name="__main__", alter_sys=True)
        else:
            with open(path, "rb") as file:
                unit = compile(file.read(), path, "exec", dont_inherit=True)
            provide(unit, scope)
            exec(unit, scope)
    except SystemExit as ending:
        if ending.code not in (None, 0):
            raise
    finally:
        sys.argv = argv
        sys.path.remove(folder)
    magic.globals.update({name: value for name, value in scope.items() if not name.startswith("__")})


def _describe(magic: Invocation) -> None:
    try:
        value = eval(magic.line, magic.scope)
    except (NameError, AttributeError):
        return print(f"Object `{magic.line}` not found.")
    if isinstance(value, calls.Tools) or names.is_given(value):
        return names.help(value)
    print(f"Type: {type(value).__name__}")
    with contextlib.suppress(TypeError, ValueError):
        print(f"Signature: {magic.line}{inspect.signature(value)}")
    if not callable(value):
        print(f"Value: {repr(value)[:200]}")
    if magic.name in ("??", "%pinfo2"):
        with contextlib.suppress(TypeError, OSError):
            return print(inspect.getsource(value), end="")
    print(inspect.getdoc(value) or "It has no docstring.")


def _load_extension(magic: Invocation) -> None:
    if magic.line.split("#")[0].strip() != "autoreload":
        raise UsageError(f"The IPython extension {magic.line} cannot be loaded: cells do not run in IPython.")


def _reset(magic: Invocation) -> None:
    if not all(word.startswith("-") for word in magic.line.split()):
        raise UsageError("%reset deletes all variables, and takes no targets. Use `del` for some.")
    for name in variables.names():
        del variables.namespace[name]


def _markup(magic: Invocation) -> None:
    displays.display({MARKUP[magic.name[2:]]: magic.body}, raw=True)


MAGICS: dict[str, Callable[[Invocation], object]] = {
    name: function
    for written, function in [
        ("!", commands.system),
        ("!! %sx %system", commands.output_lines),
        ("%ls %cat %cp %mv %rm %mkdir %rmdir", commands.alias),
        ("%pip", commands.pip),
        ("%%bash %%sh %%script %%python %%python3", commands.script),
        ("%time", timing.time_line),
        ("%%time", timing.time_cell),
        ("%timeit %%timeit", timing.timeit),
        ("%cd", _change_folder),
        ("%pwd", lambda _: os.getcwd()),
        ("%env %set_env", _environment),
        ("%%writefile %%file", _write_file),
        ("%run", _run),
        ("%load %loadpy %pycat", loading.load),
        ("%%capture", capture.begin),
        ("? ?? %pinfo %pinfo2", _describe),
        ("%who %whos", lambda _: print(variables.SHOW_VARS())),
        ("%reset", _reset),
        ("%load_ext %reload_ext", _load_extension),
        (" ".join(f"%%{name}" for name in MARKUP), _markup),
        (" ".join(f"%{name}" for name in HARMLESS), lambda _: None),
    ]
    for name in written.split()
}
