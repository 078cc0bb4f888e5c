"""Runs one cell and says what came of it."""

from __future__ import annotations

import builtins
import os
import sys
import warnings
from collections.abc import Callable
from importlib import import_module
from types import CodeType

from . import calls, compiler, displays, imports, notices, sources, variables
from .channel import channel
from .interrupts import interrupts
from .values.plain import NotJson, to_json
from .variables import namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .channel import Frame

CO_COROUTINE = 0x80
MAX_RESULT_BYTES = 16 * 2**20
MAX_FINAL_BYTES = 64 * 2**20
MAX_VARIABLES = 200
MAX_REPR_CHARS = 8_000_000
AGENT_CONTEXT = "__context__"  # The host sets this variable in an agent's session.
_UNSET = object()
# Python shows a warning once for each place, until its filters change.
_forget_warnings: Callable[[], None] = vars(warnings)["_filters_mutated"]

_report: Frame = {}
# The value of the running cell's last expression, once there is one.
last_value: list[object] = []
# What the cell's magics have left to do when its code has run.
at_end: list[Callable[[], object]] = []
_underscore: object = None


class Finished(BaseException):
    """Ends a cell that called FINAL. `except Exception` lets it through."""


def run(step: int, code: str, announce: Callable[[], None]) -> Frame:
    global _report
    report = _report = {"notices": []}
    filename = f"<cell {step}>"
    result_before = namespace.get("result", _UNSET)
    assigned: list[bool] = []
    setattr(builtins, compiler.LAST_VALUE, last_value.append)
    setattr(builtins, compiler.RESULT_ASSIGNED, lambda: assigned.append(True))
    compiled: list[CodeType] = []

    def execute() -> None:
        with interrupts:
            announce()
        sources.remember(filename, code)
        imports.refresh()
        _forget_warnings()
        unit = compiler.compile_cell(code, filename)
        compiled.append(unit)
        if "get_ipython" in code:
            import_module(f"{__package__}.notebook.ipython").provide(unit, namespace)
        run_compiled(unit, namespace)
        if last_value and last_value[0] is not None:
            _set_underscore(last_value[0])
            if (text := displays.offer(last_value[0])) is not None:
                report["repr"] = _head_and_tail(text)

    def report_result() -> None:
        result = namespace.get("result", _UNSET)
        if result is not _UNSET and (assigned or result is not result_before):
            _report_value("result", result, MAX_RESULT_BYTES)

    rlm = import_module(f"{__package__}.rlm") if AGENT_CONTEXT in namespace else None
    if rlm:
        rlm.before_cell()
    error = _attempt(execute)
    if os.getpid() != channel.pid:
        _end_forked_child(error)
    if error and not _is_clean_exit(error):
        from . import errors

        report["error"] = errors.describe(error)
    if rlm and not isinstance(error := _attempt(lambda: rlm.after_cell(report)), Finished | None):
        report["notices"].append(f"The answer could not be taken: {error}.")
    if error := _attempt(report_result):
        report["notices"].append(f"`result` is kept as a variable but not returned: {error}.")
        if calls.tagged_tools is not None:
            report.setdefault("tagged", {})["result"] = {"py/error": f"{error}. get() may still give the variable"}
    if "matplotlib.pyplot" in sys.modules and (error := _attempt(displays.show_figures)):
        report["notices"].append(f"A figure could not be drawn: {error}")
    report["displays"] = displays.take()
    report["notices"] += notices.take()
    if failed := notices.take_failures():
        report["failed"] = failed
    names = variables.names()
    report["variables"] = variables.describe(names[:MAX_VARIABLES])
    report["moreVariables"] = max(0, len(names) - MAX_VARIABLES)

    last_value.clear()
    _flush()
    if not any(isinstance(constant, CodeType) for unit in compiled for constant in unit.co_consts):
        sources.forget(filename)  # It defined no function, so no later traceback can point into it.
    return report


def run_compiled(unit: CodeType, scope: dict[str, Any], pending: int = 0) -> None:
    """Runs a cell or a part of one, and then all but the first `pending` of `at_end`."""
    try:
        if unit.co_flags & CO_COROUTINE:
            from . import loop

            loop.run(eval(unit, scope))
        else:
            exec(unit, scope)
    finally:
        while len(at_end) > pending:
            at_end.pop()()


def rehearse() -> Frame:
    """Does those parts of a small cell's work that have no effect."""
    code, filename = "x = 1\nx + 1", "<rehearsal>"
    sources.remember(filename, code)
    exec(compiler.compile_cell(code, filename), {compiler.LAST_VALUE: displays.offer})
    sources.forget(filename)
    return {"variables": variables.describe(variables.names()[:MAX_VARIABLES])}


def FINAL(value: object) -> None:
    """Gives the final answer and ends the cell. If it is called again in the same cell, the first answer stands."""
    if "final" not in _report:
        _report_value("final", value, MAX_FINAL_BYTES)
    raise Finished


def FINAL_VAR(name: str) -> None:
    """Gives the variable of this name as the final answer."""
    if not isinstance(name, str):
        raise TypeError("FINAL_VAR takes a variable's name in quotes. Use FINAL(value) for a value.")
    if name not in namespace:
        raise NameError(f"FINAL_VAR: there is no variable {name[:80]!r}. {variables.SHOW_VARS()[:500]}")
    FINAL(namespace[name])


def _report_value(name: str, value: object, max_size: int) -> None:
    """A model reads the plain JSON. A Python program also gets the value itself, or the reason why it cannot."""
    _report[name] = to_json(value, max_size=max_size, notify=notices.add)
    if calls.tagged_tools is None:
        return
    from .values.tagged import encode

    try:
        tagged = encode(value, records=True)
    except NotJson as error:
        tagged = {"py/error": str(error)}
    if tagged != _report[name]:
        _report.setdefault("tagged", {})[name] = tagged


def _attempt(work: Callable[[], object]) -> BaseException | None:
    """Runs code that is the cell's, or may call it, and so can be interrupted."""
    try:
        try:
            interrupts.clear()
            interrupts.armed = True
            work()
        finally:
            interrupts.armed = False
    except BaseException as error:
        return error
    return None


def _set_underscore(value: object) -> None:
    """As at Python's prompt, unless `gettext` has taken the name."""
    global _underscore
    if vars(builtins).get("_", _underscore) is _underscore:
        builtins.__dict__["_"] = _underscore = value


def _head_and_tail(text: str) -> str:
    if len(text) <= MAX_REPR_CHARS:
        return text
    half = MAX_REPR_CHARS // 2
    return f"{text[:half]}\n[{len(text) - MAX_REPR_CHARS} characters left out.]\n{text[-half:]}"


def _is_clean_exit(error: BaseException) -> bool:
    if isinstance(error, SystemExit):
        return error.code in (None, 0)
    group: Any = getattr(builtins, "BaseExceptionGroup", ())  # A TaskGroup wraps what its tasks raise.
    if isinstance(error, group):
        return all(map(_is_clean_exit, error.exceptions))  # pyright: ignore[reportAttributeAccessIssue]
    return isinstance(error, Finished)


def _end_forked_child(error: BaseException | None) -> None:
    """A child that the cell forked has reached the end of its script."""
    if error and not isinstance(error, (SystemExit, Finished)):
        sys.excepthook(type(error), error, error.__traceback__)
    _flush()
    code = error.code if isinstance(error, SystemExit) else error
    os._exit(code if isinstance(code, int) else int(code is not None))


def _flush() -> None:
    for name, fd in (("stdout", 1), ("stderr", 2)):
        try:
            getattr(sys, name).flush()
        except Exception:  # The cell closed or broke the stream, which must not silence every later cell.
            try:
                setattr(sys, name, open(fd, "w", 1, "utf-8", "backslashreplace", closefd=False))  # noqa: SIM115
            except OSError:
                pass
