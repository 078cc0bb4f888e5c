"""Runs a cell, with its gates as interrupts.

`interrupt()` would hand out old answers by position, which shifts when a cell goes on and does not start over. So each
interrupt lists its gates, and an answer counts only for those of the interrupt that the checkpointer says was shown.
"""

from __future__ import annotations

from typing import Any, NoReturn

from langchain_core.tools import ToolException
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from .._errors import CellhostError
from .._results import Cell
from ..types import Gate
from ._graph import Step
from ._order import Place
from ._sessions import Sessions, Slot, digest_of

NO_CHECKPOINTER = (
    "A call was denied because nobody could be asked: the graph has no checkpointer. "
    "The application can add one, or set the tool to False in code_tool's interrupt_on."
)
NOT_RUN = "[not run] An earlier cell was waiting for approval. Send this code again if you need it."
OVERTAKEN = "This cell was held up on its way, and ran after a later cell of the same message."
LOST = (
    "The session in which this step paused is gone from cellhost's state folder, so the cell was not run again. "
    "It may have done a part of its work, so check before you repeat it."
)


class Approvals:
    """One attempt at a tool call."""

    def __init__(self, sessions: Sessions, slot: Slot, step: Step) -> None:
        self._sessions, self._slot, self._session, self._step = sessions, slot, slot.session, step
        self._pending: dict[str, tuple[Interrupt, ...]] = {}
        self.notes: list[str] = []
        """What the model should read beside the cell's result."""

    async def run(self, code: str, key: str | None, place: Place) -> Cell:
        """Raises GraphInterrupt if this cell, or a parallel call's, waits at gates."""
        while True:
            async with self._slot.turn():
                self._pending = await self._step.interrupts()
                await self._finish_paused_cell()
                if place.is_next():
                    if self._is_held_by_middleware(place.missing()):
                        raise ToolException(NOT_RUN)
                    cell = await self._session.run(code, key=key)
                    if cell.origin == "new" and place.was_overtaken():
                        self.notes.append(OVERTAKEN)
                    return await self._past_gates(cell)
            await place.wait()

    def _is_held_by_middleware(self, call_ids: list[str]) -> bool:
        answered = self._step.answers_by_id or {}
        return any(
            each.id not in answered and isinstance(each.value, dict) and each.value.get("tool_call_id") in call_ids
            for task in self._pending.values()
            for each in task
        )

    async def _finish_paused_cell(self) -> None:
        """Whichever of a step's calls comes first does this. A cell from an earlier step is left to be given up."""
        pending = {each.id: each for task in self._pending.values() for each in task}.values()
        shown = [each for each in pending if _session_of(each) == self._session.name]
        answers = self._step.answers_by_id
        if answers is None and self._step.can_pause and len(shown) == len(pending):
            plain = self._step.take_plain_answer()
            answers = {shown[0].id: plain} if len(shown) == 1 and plain is not None else None
        has_asked = self._step.id is not None and self._slot.asked_in == self._step.id
        if not shown and not has_asked:
            return
        unfinished = self._session.unfinished
        if not unfinished and not has_asked and not await self._sessions.is_saved(self._session):
            raise ToolException(LOST)
        if not unfinished or not unfinished.resumable:
            return
        self._slot.ask_in(self._step.id)
        decisions: dict[str, Any] = {}
        for each in shown:
            if answers and each.id in answers:
                decisions |= _decisions_of(answers[each.id], each.value["gates"])
        if unfinished.gates and not any(gate.id in decisions for gate in unfinished.gates):
            # ToolNode abandons a call once its sibling has paused, and a cancelled resume would end the cell.
            await self._pause(unfinished.gates)
        await self._past_gates(await self._resume(unfinished.gates, decisions))

    async def _resume(self, gates: list[Gate], decisions: dict[str, Any]) -> Cell:
        answered = [gate for gate in gates if gate.id in decisions]
        try:
            cell = await self._session.resume(answers={gate.id: _is_yes(decisions[gate.id]) for gate in answered})
        except CellhostError as error:
            if error.code != "stale_gate":
                raise
            return await self._session.resume()
        for gate in answered:
            decision = decisions[gate.id]
            if isinstance(decision, dict) and decision.get("message") and not _is_yes(decision):
                self.notes.append(f"The reviewer denied {gate.tool} and said: {decision['message']}")
        return cell

    async def _past_gates(self, cell: Cell) -> Cell:
        if cell.status == "suspended":
            if self._step.can_pause:
                await self._pause(cell.gates)
            self.notes.append(NO_CHECKPOINTER)
        while cell.status == "suspended":
            cell = await self._resume(cell.gates, {gate.id: False for gate in cell.gates})
        return cell

    async def _pause(self, gates: list[Gate]) -> NoReturn:
        slot, step = self._slot, self._step
        await step.erase_plain_answer()
        slot.ask_in(step.id)
        question = _interrupt_for(gates)
        # A call that only waits its turn pauses in silence, unless it has an older interrupt to replace.
        speaks = slot.askers.setdefault(question.id, step.task) == step.task or any(
            task in step.task for task in self._pending
        )
        raise GraphInterrupt([question] if speaks else [])


def _interrupt_for(gates: list[Gate]) -> Interrupt:
    """In the shape of HumanInTheLoopMiddleware's. The arguments are JSON, which any checkpointer and UI can take."""
    ids = [gate.id for gate in gates]
    request = {
        "action_requests": [
            {"name": gate.tool, "args": gate.to_json()["args"], "description": gate.reason} for gate in gates
        ],
        "review_configs": [{"action_name": gate.tool, "allowed_decisions": ["approve", "reject"]} for gate in gates],
        "session": gates[0].session,
        "gates": ids,
    }
    return Interrupt(request, digest_of(*ids))


def _session_of(interrupt: Interrupt) -> str | None:
    value = interrupt.value
    return value.get("session") if isinstance(value, dict) and "gates" in value else None


def _decisions_of(answer: Any, gates: list[str]) -> dict[str, Any]:
    if isinstance(answer, bool):
        return dict.fromkeys(gates, answer)
    decisions = answer.get("decisions", [answer]) if isinstance(answer, dict) else None
    if isinstance(decisions, list) and len(decisions) == len(gates):
        return dict(zip(gates, decisions, strict=True))
    return dict.fromkeys(gates, False)


def _is_yes(decision: Any) -> bool:
    return decision is True or (isinstance(decision, dict) and decision.get("type") == "approve")
