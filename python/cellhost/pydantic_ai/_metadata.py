"""Carries a tool's metadata from its `ApprovalRequired` to its gate, and from the yes to its approved call."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from pydantic_core import to_jsonable_python

from .. import Gate

_REASON = "The tool needs approval for this call."


class Metadata:
    """A gate does not name its call, so the two are matched by their tool and arguments."""

    def __init__(self) -> None:
        self._asked: list[tuple[str, Any, str, Any]] = []
        self._granted: list[tuple[str, Any, Any]] = []

    def ask(self, name: str, args: dict[str, Any], metadata: dict[str, Any] | None) -> str:
        """Gives the gate's reason."""
        reason = f"{_REASON} {json.dumps(_json(metadata))}" if metadata else _REASON
        self._asked.append((name, _json(args), reason, metadata))
        return reason

    def described(self, gate: Gate) -> dict[str, Any]:
        args, own = _json(gate.args), None
        if gate.reason.startswith(_REASON):
            with suppress(ValueError):  # Of a gate that an earlier run opened, only the reason is left.
                own = json.loads(gate.reason.removeprefix(_REASON))
            asked = [each for each in self._asked if each[:2] == (gate.tool, args)]
            if asked := [each for each in asked if each[2] == gate.reason] or asked:  # `pii` masks a reason.
                own = asked[-1][3]
        shown = {"id": gate.id, "tool": gate.tool, "args": args, "effects": gate.effects, "reason": gate.reason}
        return {**shown, "metadata": own} if own else shown

    def grant(self, gate: Gate, given: dict[str, Any] | None) -> None:
        """`given` came with the yes. The tool gets its own from among the gates there, under the approver's keys."""
        given = given or {}
        own = next((each.get("metadata") for each in given.get("gates", []) if each["id"] == gate.id), None)
        added = {key: value for key, value in given.items() if key not in ("gates", "answers")}
        self._granted.append((gate.tool, _json(gate.args), {**(own or {}), **added} or None))

    def take(self, name: str, args: dict[str, Any]) -> dict[str, Any] | None:
        granted = [each for each in self._granted if each[0] == name]
        if len(granted) > 1:
            granted = [each for each in granted if each[1] == _json(args)]
        if not granted:
            return None
        self._granted = [each for each in self._granted if each is not granted[0]]
        return granted[0][2]


def _json(value: Any) -> Any:
    return to_jsonable_python(value, bytes_mode="base64", serialize_unknown=True)
