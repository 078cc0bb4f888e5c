from __future__ import annotations

from .types import ErrorCode


class CellhostError(Exception):
    """What the caller or the machine got wrong. What a cell's code did is a result, never an exception."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.code: ErrorCode = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class Denial(Exception):
    """Raised by a tool, it ends the call with the code `denied`."""


class NeedsApproval(Exception):
    """Raised by a tool before it has acted, it opens a gate. A yes calls it again, with `current_call().approved`."""
