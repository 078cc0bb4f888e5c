"""A conversation's session, which is open during a run, and after it only while a cell waits at a gate."""

from __future__ import annotations

import hashlib
import threading
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from .. import AsyncRuntime, AsyncSession, CellhostError


@dataclass
class Sessions:
    runtime: AsyncRuntime
    tool_name: str
    keep_open: int
    context: Any
    options: dict[str, Any]

    async def take(self, conversation: str | None) -> AsyncSession:
        name = self.options.get("name")
        if not name and conversation:
            # A conversation's id may be any text, and a session's name may not.
            digest = hashlib.sha256(f"{self.tool_name} {conversation}".encode()).hexdigest()
            name = f"pydantic-ai-{digest[:32]}"
        with _lock:
            session, options = _waiting.get(self.runtime, {}).pop(self._key(name), (None, None))
        if session and options == self.options:
            session._caller.context = self.context
            return session
        if session:  # It may have other tools, or a wider sandbox.
            await session.close()
        named: dict[str, Any] = {**self.options, "name": name}
        return await self.runtime.open(context=self.context, **named)

    async def release(self, session: AsyncSession) -> None:
        """Closing a session ends its interpreter, after which a cell that waits has to run again from the top."""
        if not session.name or not await _waits_at_gate(session):
            return await session.close()
        with _lock:
            waiting = _waiting.setdefault(self.runtime, {})
            waiting[self._key(session.name)] = (session, self.options)
            oldest = [waiting.pop(key)[0] for key in list(waiting)[: max(0, len(waiting) - self.keep_open)]]
        for each in oldest:
            await each.close()

    def _key(self, name: str | None) -> tuple[str, str | None]:
        return str(self.options.get("workspace")), name


async def _waits_at_gate(session: AsyncSession) -> bool:
    try:
        unfinished = (await session._ask("session.unfinished")).get("unfinished")
    except CellhostError:  # The runtime has closed.
        return False
    return bool(unfinished and unfinished["gates"])


# By runtime, since a server may make a new toolset for each request.
_waiting: WeakKeyDictionary[AsyncRuntime, dict[object, tuple[AsyncSession, dict[str, Any]]]] = WeakKeyDictionary()
_lock = threading.Lock()
