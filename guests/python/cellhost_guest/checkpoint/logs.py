"""The set-up of `logging`: each logger's level, filters and handlers. A log file is opened again, for appending."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

from . import process
from .functions import set_attributes
from .reduction import Reduction, Step
from .references import is_installed

_LEVELS = {50: "CRITICAL", 40: "ERROR", 30: "WARNING", 20: "INFO", 10: "DEBUG", 0: "NOTSET"}
_BLANK = (0, True, False, [], [])


def capture() -> dict[str, Callable[[], object]]:
    """One call for each logger, so that a handler which cannot be saved costs no other."""
    logging = sys.modules["logging"]
    shared = (logging.root.manager.disable, dict(logging._levelToName), logging._warnings_showwarning is not None)
    calls: dict[str, Callable[[], object]] = {"the levels of logging": partial(put_levels, *shared)}
    for logger, state in _states():
        if state != _BLANK:
            calls[f"the logger {logger.name}"] = partial(put_logger, logger, *state)
    return calls


def capture_blank() -> dict[str, Callable[[], object]]:
    """A cell may have cleared what an import had set up, and a restore runs that import again."""
    names = {logger.name for logger, state in _states() if state == _BLANK} if "logging" in sys.modules else ()
    return {"the loggers with no settings": partial(clear_loggers, sorted(names))} if names else {}


def clear_loggers(names: list[str]) -> None:
    import_module("logging")
    for logger, state in _states():
        if state != _BLANK and logger.name in names:
            put_logger(logger, 0, True, False, [], [])


def _states() -> Iterator[tuple[Any, tuple]]:
    logging = sys.modules["logging"]
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        if isinstance(logger, logging.Logger):
            handlers = [handler for handler in logger.handlers if not _comes_with_import(handler, logger)]
            yield logger, (logger.level, logger.propagate, logger.disabled, logger.filters, handlers)


def usual(label: str) -> Callable[[], object] | None:
    if label.startswith("the logger "):
        logger = sys.modules["logging"].getLogger(label.removeprefix("the logger "))
        return partial(put_logger, logger, 30 if logger is logger.root else 0, True, False, [], [])
    return partial(put_levels, 0, _LEVELS, False) if label == "the levels of logging" else None


def _comes_with_import(handler: object, logger: Any) -> bool:
    kind = type(handler)
    is_its_own = is_installed(kind.__module__) and kind.__module__.partition(".")[0] == logger.name.partition(".")[0]
    return is_its_own or kind is sys.modules["logging"].NullHandler


def put_levels(disabled: int, names: dict[int, str], takes_warnings: bool) -> None:
    logging = import_module("logging")
    logging.disable(disabled)
    for level, name in names.items():
        logging.addLevelName(level, name)
    logging.captureWarnings(takes_warnings)


def put_logger(logger: Any, level: int, propagate: bool, disabled: bool, filters: list, handlers: list) -> None:
    logger.setLevel(level)
    logger.propagate, logger.disabled, logger.filters = propagate, disabled, filters
    logger.handlers = [handler for handler in logger.handlers if _comes_with_import(handler, logger)] + handlers


def reduce_handler(handler: Any) -> Reduction:
    state = {name: value for name, value in vars(handler).items() if name not in ("lock", "_name")}
    if isinstance(handler, sys.modules["logging"].FileHandler):
        # With no stream it opens its file at the next record, which must not empty what it wrote before.
        if handler.stream is not None:
            state["mode"] = "a"
        state["stream"] = None
        state["baseFilename"] = Step(process.located, (process.portable(handler.baseFilename),))
    return make_handler, (type(handler), handler.name), state, None, None, set_attributes


def make_handler(kind: Any, name: str | None) -> object:
    handler = object.__new__(kind)
    import_module("logging").Handler.__init__(handler)
    handler.name = name
    return handler
