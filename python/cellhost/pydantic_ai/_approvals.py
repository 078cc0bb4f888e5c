"""Ties pydantic-ai's answers, which name a tool call, to gates, of which one call can have many in turn."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

from pydantic_ai import DeferredToolRequests, RunContext, ToolApproved, ToolFailed
from pydantic_ai.messages import ModelRequest, ModelResponse, ToolCallPart, ToolReturnPart

from .. import Cell, Gate
from ._metadata import Metadata

SHOWN = "cellhost"
"""Where a response's metadata has the gates that each of its calls last showed."""


class CodeCall:
    """One call of the code tool, which may span several runs and processes."""

    def __init__(self, ctx: RunContext[Any], code: str, metadata: Metadata) -> None:
        self._ctx, self.code, self.metadata = ctx, code, metadata
        self._response = _last_response(ctx)
        self._shown = _shown_in(self._response).get(ctx.tool_call_id, {})
        # Some models number their calls from 1 in every response.
        self.key = f"{self._response.timestamp.timestamp() if self._response else ctx.run_step} {ctx.tool_call_id}"
        if self._shown.get("code", code) != code:
            raise ToolFailed("The approval changed the code of a cell that had begun, so it counts as a denial.")

    def show(self, gates: list[Gate]) -> dict[str, Any]:
        """The request's metadata. The history notes these gates, so that a yes that comes with it is for them alone."""
        if response := self._response:
            shown = {"gates": [gate.id for gate in gates], "code": self.code, "run": self._ctx.run_id}
            calls = {**_shown_in(response), self._ctx.tool_call_id: shown}
            response.metadata = {**(response.metadata or {}), SHOWN: calls}
        return {"gates": [self.metadata.described(gate) for gate in gates]}

    def answers(self, cell: Cell) -> dict[str, bool]:
        """What this call's approval says of the gates that the cell now waits at."""
        if not self._ctx.tool_call_approved or self._was_shown_in_this_run:
            return {}
        metadata = self._ctx.tool_call_metadata or {}
        if "answers" in metadata:
            given = metadata["answers"]
        elif "gates" in metadata:
            given = {gate["id"]: True for gate in metadata["gates"]}
        else:
            given = dict.fromkeys(self._shown.get("gates", []), True)
        answers = {gate.id: given[gate.id] is True for gate in cell.gates if gate.id in given}
        for gate in cell.gates:
            if answers.get(gate.id):
                self.metadata.grant(gate, metadata)
        if cell.gates and cell.origin != "new" and not answers:
            warnings.warn(
                "The approval was not for any gate that the cell waits at, so it asks again. Resume with the latest "
                "all_messages(), or pass the request's metadata back.",
                stacklevel=2,
            )
        return answers

    def unasked(self, gates: list[Gate]) -> list[Gate]:
        return [] if self._was_shown_in_this_run else gates

    @property
    def _was_shown_in_this_run(self) -> bool:
        """Then a handler has left the gates unanswered, and its yes to the code tool must not stand in for them."""
        return bool(self._shown) and self._shown["run"] == self._ctx.run_id


async def ask_handlers(ctx: RunContext[Any], gates: list[Gate], metadata: Metadata) -> dict[str, bool]:
    """Puts each gate to the agent's handlers of deferred calls, as a call of the inner tool."""
    if not gates or not ctx.tool_manager:
        return {}
    shown = {gate.id: metadata.described(gate) for gate in gates}
    requests = DeferredToolRequests(
        approvals=[ToolCallPart(each["tool"], each["args"], id) for id, each in shown.items()],
        metadata={id: {**each.get("metadata", {}), "gates": [each]} for id, each in shown.items()},
        validated_args={id: each["args"] for id, each in shown.items()},
    )
    results = await ctx.tool_manager.resolve_deferred_tool_calls(requests)
    answered = results.to_tool_call_results() if results else {}
    # A gate covers exactly the arguments that it showed, so a yes to others is a no to these.
    answers = {id: isinstance(it, ToolApproved) and it.override_args is None for id, it in answered.items()}
    for gate in gates:
        if results and answers.get(gate.id):
            metadata.grant(gate, results.metadata.get(gate.id))
    return answers


def refused_calls(ctx: RunContext[Any]) -> Iterator[tuple[ModelRequest, ToolReturnPart, str | None]]:
    """The last response's calls that were denied or failed, each with the code that it began with."""
    response = _last_response(ctx)
    calls = {call.tool_call_id: call for call in response.tool_calls} if response else {}
    for request in reversed(ctx.messages):
        if not isinstance(request, ModelRequest):
            return
        for part in request.parts:
            if not isinstance(part, ToolReturnPart) or part.outcome == "success" or part.tool_call_id not in calls:
                continue
            shown = _shown_in(response).get(part.tool_call_id)
            # A history that came back from a browser may have lost its metadata.
            if shown or part.outcome == "denied":
                yield request, part, (shown or calls[part.tool_call_id].args_as_dict()).get("code")


def _last_response(ctx: RunContext[Any]) -> ModelResponse | None:
    return next((each for each in reversed(ctx.messages) if isinstance(each, ModelResponse)), None)


def _shown_in(response: ModelResponse | None) -> dict[str | None, dict[str, Any]]:
    return ((response and response.metadata) or {}).get(SHOWN, {})
