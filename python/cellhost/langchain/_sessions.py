"""A named session for each of a graph's threads and runs of a subgraph, of which only the latest stay open."""

from __future__ import annotations

import hashlib
import re
import threading
import uuid
from collections.abc import AsyncGenerator, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

from .._errors import CellhostError
from .._rules import refuse_stray_rules
from .._runtime import AsyncRuntime
from .._session import AsyncSession
from .._waiting import Signal
from ._graph import Step

KEEP_OPEN = 32


class Sessions:
    def __init__(
        self, runtime: AsyncRuntime, prefix: str, keep_open: int, options: dict[str, Any], *, per_subgraph: bool
    ) -> None:
        self._per_subgraph = per_subgraph
        self.runtime, self._prefix, self._keep_open, self._options = runtime, prefix, keep_open, options
        self._id = uuid.uuid4().hex
        # A name can be open only once, and a server may make a new tool for each request.
        self._slots = _slots.setdefault(runtime, {})

    def name_for(self, step: Step) -> str:
        if name := self._options.get("name"):
            return name
        thread = step.thread_id
        if thread is None:
            first = next(iter(step.messages()), None)
            thread = getattr(first, "id", None) or step.id or self._id
        readable = re.sub(r"[^A-Za-z0-9]+", "-", f"{self._prefix}-{thread}").strip("-")[:80]
        within = [step.subgraph] if step.subgraph and self._per_subgraph else []
        return f"{readable}-{digest_of(self._prefix, thread, *within)[:16]}"

    async def instructions(self, rules: Mapping[str, Any]) -> str:
        """Also checks the names in each of these settings."""
        async with await self._open(None) as session:
            for setting, names in rules.items():
                await refuse_stray_rules(session, setting, names)
            return await session.instructions()

    async def is_saved(self, session: AsyncSession) -> bool:
        """True of any session that has reached a gate."""
        known = await self.runtime.sessions(workspace=self._options.get("workspace"))
        return any(each.name == session.name and each.saved_at for each in known)

    @asynccontextmanager
    async def use(self, step: Step) -> AsyncGenerator[Slot]:
        name = self.name_for(step)
        key = (str(self._options.get("workspace")), name)
        with _counting:
            slot = self._slots[key] = self._slots.pop(key, None) or Slot()
            slot.wanted += 1
        try:
            await self._enter(slot, name)
            try:
                yield slot
            finally:
                with _counting:
                    slot.users -= 1
                slot.left.wake()
        finally:
            with _counting:
                slot.wanted -= 1
            await self._close_oldest()

    async def close(self) -> None:
        """Those of its sessions that are idle. A later use opens one again."""
        with _counting:
            slots = list(self._slots.values())
        for slot in slots:
            if slot.owner == self._id:
                async with slot.opening:
                    if slot.owner == self._id and not slot.wanted:
                        await slot.close()

    async def _enter(self, slot: Slot, name: str) -> None:
        if slot.owner != self._id:
            slot.refuse_own_tool()
        async with slot.opening:
            if slot.owner != self._id:
                # Another owner's session has other tools, and perhaps a wider sandbox.
                await slot.left.until(lambda: not slot.users)
                await slot.close()
                slot.session = await self._open(name)
                slot.owner = self._id
            with _counting:
                slot.users += 1

    async def _open(self, name: str | None) -> AsyncSession:
        options: dict[str, Any] = {**self._options, "name": name}
        return await self.runtime.open(**options)

    async def _close_oldest(self) -> None:
        with _counting:
            idle = [(key, slot) for key, slot in self._slots.items() if not slot.wanted]
        for key, slot in idle[: max(0, len(idle) - self._keep_open)]:
            async with slot.opening:
                if not slot.wanted:
                    await slot.close()
                with _counting:
                    if not slot.wanted and self._slots.get(key) is slot:
                        del self._slots[key]


class Slot:
    """The place of one named session, which is open while it has an owner."""

    session: AsyncSession

    def __init__(self) -> None:
        self.owner: str | None = None
        self.wanted = self.users = 0
        self.left, self.opening, self._turn = Signal(), _Lock(), _Lock()
        self.asked_in: str | None = None
        """The step in which its cell last paused."""
        self.askers: dict[str, str] = {}
        """By interrupt of that step, the task that raised it first."""

    @asynccontextmanager
    async def turn(self) -> AsyncGenerator[None]:
        """Parallel calls cannot just queue in the session, where the next cell would give up a suspended one."""
        self.refuse_own_tool()
        async with self._turn:
            token = _within.set((*_within.get(), self))
            try:
                yield
            finally:
                _within.reset(token)

    def ask_in(self, step_id: str | None) -> None:
        if self.asked_in != step_id:
            self.asked_in, self.askers = step_id, {}

    def refuse_own_tool(self) -> None:
        if self in _within.get():
            message = "A tool would wait for the cell that called it. Give the inner code tool another tool_name."
            raise CellhostError("unavailable", message)

    async def close(self) -> None:
        if self.owner:
            self.owner = None
            await self.session.close()


class _Lock:
    """For threads and tasks alike."""

    def __init__(self) -> None:
        self._lock, self._released = threading.Lock(), Signal()

    async def __aenter__(self) -> None:
        while not self._lock.acquire(blocking=False):
            await self._released.until(lambda: not self._lock.locked())

    async def __aexit__(self, *_: object) -> None:
        self._lock.release()
        self._released.wake()


def digest_of(*parts: object) -> str:
    return hashlib.sha256(ascii([str(part) for part in parts]).encode()).hexdigest()[:32]


_slots: WeakKeyDictionary[AsyncRuntime, dict[tuple[str, str], Slot]] = WeakKeyDictionary()
_counting = threading.Lock()
_within: ContextVar[tuple[Slot, ...]] = ContextVar("cellhost.langchain.within", default=())
