"""`get_ipython()`, through which a notebook that was exported as a script calls its magics.

Only the session's own code gets it. A library that found it would take the session for a notebook, and send its output
to a browser. So it is no builtin, where libraries look.
"""

from __future__ import annotations

import sys
import zlib
from types import CodeType, SimpleNamespace
from typing import Any

from .. import cell, compiler, displays, sources
from ..variables import namespace
from .magics import run_magic
from .syntax import WRAPPERS


def provide(unit: CodeType, scope: dict[str, Any]) -> None:
    """Imports `get_ipython` for code that uses the name."""
    if "get_ipython" in unit.co_names:
        scope.setdefault("get_ipython", get_ipython)
    for constant in unit.co_consts:
        if isinstance(constant, CodeType):
            provide(constant, scope)


def get_ipython() -> Shell:
    return Shell()


class Shell:
    user_ns = user_global_ns = property(lambda _: namespace)
    config = property(lambda _: {})

    def run_line_magic(self, magic_name: str, line: str, _stack_depth: int = 1) -> object:
        return run_magic(f"%{magic_name}", line.strip(), None, sys._getframe(_stack_depth))

    def magic(self, line: str) -> object:
        name, _, rest = line.strip().removeprefix("%").partition(" ")
        return self.run_line_magic(name, rest, 2)

    def run_cell_magic(self, magic_name: str, line: str, cell: str) -> object:
        name, frame = f"%%{magic_name}", sys._getframe(1)
        if name in WRAPPERS:
            return _run(f"{name} {line}\n{cell}", frame.f_globals)
        return run_magic(name, line.strip(), cell.removesuffix("\n") + "\n", frame)

    def system(self, cmd: str) -> None:
        run_magic("!", cmd.strip(), None, sys._getframe(1))

    system_raw = system_piped = system

    def getoutput(self, cmd: str, split: bool = True) -> object:
        lines: Any = run_magic("!!", cmd.strip(), None, sys._getframe(1))
        return lines if split else "".join(f"{line}\n" for line in lines)

    def run_cell(self, raw_cell: str, store_history: bool = False, silent: bool = False, **_: object) -> object:
        """As in IPython, an error is printed and returned."""
        try:
            value = _run(raw_cell, namespace)
        except Exception as error:
            from ..errors import describe

            print(describe(error)["traceback"], file=sys.stderr)
            return Outcome(success=False, result=None, error_in_exec=error)
        if value is not None and not silent:
            displays.display(repr(value) if isinstance(value, str) else value)
        return Outcome(success=True, result=value, error_in_exec=None)

    def ev(self, expr: str) -> object:
        return eval(expr, namespace)

    def ex(self, cmd: str) -> None:
        exec(cmd, namespace)

    def push(self, variables: dict[str, object], interactive: bool = True) -> None:
        namespace.update(variables)

    def set_next_input(self, text: str, replace: bool = False) -> None:
        print(text)

    def has_trait(self, name: str) -> bool:
        return False

    def __getattr__(self, name: str) -> Any:
        known = ", ".join(each for each in vars(Shell) if each[0] != "_")
        raise AttributeError(f"Cells do not run in IPython, and get_ipython() has no {name}. It has: {known}")


class Outcome(SimpleNamespace):
    def raise_error(self) -> None:
        if self.error_in_exec is not None:
            raise self.error_in_exec


def _run(code: str, scope: dict[str, Any]) -> object:
    """Runs a cell within the cell, and gives its last value."""
    filename = f"<cell text {zlib.crc32(code.encode(errors='replace')):08x}>"
    sources.remember(filename, code)
    unit = compiler.compile_cell(code, filename)
    provide(unit, scope)
    outer = cell.last_value[:]
    cell.last_value.clear()
    try:
        cell.run_compiled(unit, scope, len(cell.at_end))
        return cell.last_value[0] if cell.last_value else None
    finally:
        cell.last_value[:] = outer
