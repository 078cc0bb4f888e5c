"""The graph's step that a tool runs in. All that is read from LangGraph's internals is read here."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal import _constants as keys
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import EmptyChannelError
from langgraph.prebuilt import ToolRuntime
from langgraph.pregel._task_status import read_task_statuses
from langgraph.runtime import Runtime
from langgraph.types import Interrupt


class Step:
    """Outside a graph it has no id, messages or checkpointer."""

    def __init__(self, config: RunnableConfig, *, is_async: bool = False) -> None:
        self.is_async = is_async
        self._config, self._values = config, config.get("configurable", {})
        self.thread_id: object = self._values.get("thread_id")
        # The outermost graph's checkpoint, which also has the interrupts of its subgraphs.
        self.id: str | None = self._values.get(keys.CONFIG_KEY_CHECKPOINT_MAP, {}).get("")
        self.task: str = self._values.get(keys.CONFIG_KEY_CHECKPOINT_NS, "")
        # Empty in the outermost graph. It has the id of the task that runs a subgraph, which a restart does not change.
        self.subgraph = self.task.rpartition(keys.NS_SEP)[0]
        self.answers_by_id: dict[str, Any] | None = self._values.get(keys.CONFIG_KEY_RESUME_MAP)
        self._saver: Any = self._values.get(keys.CONFIG_KEY_CHECKPOINTER)
        self.can_pause = isinstance(self._saver, BaseCheckpointSaver)
        self._checkpoint = {
            "configurable": {"thread_id": self.thread_id, "checkpoint_ns": "", "checkpoint_id": self.id}
        }

    def messages(self) -> list[Any]:
        read = self._values.get(keys.CONFIG_KEY_READ)
        try:
            messages = read and read("messages")
        except (KeyError, EmptyChannelError):
            return []
        return messages if isinstance(messages, list) else []

    def message_with(self, call_id: str | None) -> tuple[Any, set[str | None]]:
        """The latest message that has this call, or None, and the ids of the calls that were answered after it."""
        answered: set[str | None] = set()
        for message in reversed(self.messages()):
            if any(call["id"] == call_id for call in getattr(message, "tool_calls", ())):
                return message, answered
            answered.add(getattr(message, "tool_call_id", None))
        return None, answered

    async def interrupts(self) -> dict[str, tuple[Interrupt, ...]]:
        """What each task has shown and still waits on."""
        if not self.can_pause:
            return {}
        saved = await self._use_saver("get_tuple", self._checkpoint)
        statuses = read_task_statuses((saved and saved.pending_writes) or [])
        return {task: status.pending_interrupts for task, status in statuses.items() if status.pending_interrupts}

    def take_plain_answer(self) -> Any:
        """The value of a `Command(resume=…)` that names no interrupt. Only the first taker gets it."""
        return self._values[keys.CONFIG_KEY_SCRATCHPAD].get_null_resume(True)

    async def erase_plain_answer(self) -> None:
        """LangGraph keeps it, and on `invoke(None)` would offer it as the answer to the step's next question."""
        await self._use_saver("put_writes", self._checkpoint, [(keys.RESUME, None)], keys.NULL_TASK_ID)

    def config_without_answers(self) -> RunnableConfig:
        """For the tools that a cell calls. An `interrupt()` in one must not take a yes that was meant for another."""
        dropped = (keys.CONFIG_KEY_CHECKPOINTER, keys.CONFIG_KEY_RESUME_MAP, keys.CONFIG_KEY_RESUMING)
        values = {key: value for key, value in self._values.items() if key not in dropped}
        if scratchpad := values.get(keys.CONFIG_KEY_SCRATCHPAD):
            values[keys.CONFIG_KEY_SCRATCHPAD] = dataclasses.replace(
                scratchpad,
                resume=[],
                get_null_resume=lambda _=False: None,
                interrupt_counter=itertools.count().__next__,
            )
        return {**self._config, "configurable": values}

    def tool_runtime(self) -> ToolRuntime[Any, Any]:
        """For a caller that is not a ToolNode, and so injects none."""
        graph = self._values.get(keys.CONFIG_KEY_RUNTIME) or Runtime()
        state = self._values.get(keys.CONFIG_KEY_READ_STATE, dict)()
        return ToolRuntime(state, graph.context, self._config, graph.stream_writer, None, graph.store)

    async def _use_saver(self, method: str, *args: Any) -> Any:
        return await getattr(self._saver, f"a{method}")(*args) if self.is_async else getattr(self._saver, method)(*args)
