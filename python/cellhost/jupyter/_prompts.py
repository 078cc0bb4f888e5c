"""Asks the person at the notebook about gates."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import Awaitable, Callable

from .._errors import Denial
from ..types import Approval, Gate

# All but ASCII, letters and digits, and also the four letters that are drawn as nothing.
_UNCLEAR = re.compile(r"[^\w -~]|[\u115f\u1160\u3164\uffa0]")
_APPROVALS: dict[str, Approval] = {"y": True, "yes": True, "cell": {"allow": "cell"}, "session": {"allow": "session"}}


class Prompts:
    """The gates of one cell, one at a time. `ask` is absent if the front end takes no input."""

    def __init__(self, ask: Callable[[str], Awaitable[str]] | None) -> None:
        self.turn = asyncio.Lock()
        self._ask = ask
        self._allowed: set[str] = set()

    async def approve(self, gate: Gate) -> Approval:
        if not self._ask:
            raise Denial("the notebook's front end takes no input for this cell, so nobody can approve the call")
        async with self.turn:
            # The host is about to close this gate, but its turn has come first.
            if gate.tool in self._allowed:
                return True
            approval = _APPROVALS.get((await self._ask(_question(gate))).strip().lower(), False)
            if isinstance(approval, dict):
                self._allowed.add(gate.tool)
            return approval


def _question(gate: Gate) -> str:
    # `gate.args` would be Python's values, whose text may leave parts out.
    arguments = json.dumps(gate.to_json()["args"], indent=2, ensure_ascii=False)
    lines = [
        f"{gate.tool} needs approval: {gate.reason}",
        f"Effects: {', '.join(gate.effects) or 'none declared'}",
        *f"Arguments: {arguments}".split("\n"),
        *([f"Calls of this tool that follow: {gate.following}"] if gate.following else []),
        'Type "y" to allow this call, or "cell" or "session" to allow all calls of the tool there.',
        f"Allow {gate.tool}? [y/N] ",
    ]
    return "\n".join(_UNCLEAR.sub(lambda found: json.dumps(found[0])[1:-1], line) for line in lines)
