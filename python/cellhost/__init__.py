"""Runs the code that AI agents write, in sandboxed sessions that keep their variables and call your functions."""

from . import types
from ._calls import Call, current_call
from ._errors import CellhostError, Denial
from ._files import AsyncFiles
from ._results import Cell, Events, Output
from ._runtime import AsyncRuntime
from ._session import AsyncExecution, AsyncSession
from ._sync import Execution, Files, Runtime, Session
from ._tool import tool
from .types import Gate

__all__ = [
    "AsyncExecution",
    "AsyncFiles",
    "AsyncRuntime",
    "AsyncSession",
    "Call",
    "Cell",
    "CellhostError",
    "Denial",
    "Events",
    "Execution",
    "Files",
    "Gate",
    "Output",
    "Runtime",
    "Session",
    "current_call",
    "tool",
    "types",
]
