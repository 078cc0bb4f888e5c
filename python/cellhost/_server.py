"""One `cellhost serve` process, from its handshake to its end."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from ._calls import Approve, Calls
from ._connection import Connection, Message, Request
from ._node import host_command
from ._tool import Tool, Tools, tools_of
from ._waiting import run_blocking
from ._wire import params_of
from .types import PROTOCOL, StrPath


class Server:
    def __init__(
        self, tools: dict[str, Tool], approve: Approve | str | None, config: bool | StrPath, options: Mapping[str, Any]
    ) -> None:
        flags = [] if isinstance(config, bool) else [f"--config={os.fspath(config)}"]
        # Cells get this program's packages, unless a config file may name another interpreter.
        chosen = options if config or options.get("python") else {**options, "python": sys.executable}
        params = params_of("initialize", {"options": chosen, "approve": "client" if callable(approve) else approve})
        self.tools = list(tools.values())
        self.calls = Calls([*host_command(), "serve", *flags], approve if callable(approve) else None)
        connection = self.calls.connection
        weakref.finalize(self, connection.close).atexit = False
        # At exit, it waits until the sessions are saved.
        weakref.finalize(connection, _shut_down, weakref.ref(connection))
        params |= {"protocol": PROTOCOL, "config": bool(config), "tools": self.calls.specs_of(tools)}
        self._handshake = connection.start("initialize", params)
        self._info: Message | None = None

    async def started(self) -> Message:
        """Raises what kept the runtime from starting."""
        if not self._info:
            await self._handshake.ended()
            try:
                self._info = await self._handshake.result()
            except Exception:
                self.calls.connection.close()
                raise
        return self._info or {}

    def start(self, method: str, params: Message) -> Request:
        return self.calls.connection.start(method, params)

    async def ask(self, method: str, params: Message, listener: Callable[[Message], object] | None = None) -> Any:
        await self.started()
        return await self.start(method, params).result(listener)

    async def add_tools(
        self, method: str, params: Message, owned: list[Tool], given: Tools, namespace: str | None
    ) -> None:
        """`owned` keeps the functions, also once they are removed or replaced: a call may still wait at its gate."""
        tools = tools_of(given)
        for each in tools.values() if namespace else ():
            each.dotted_name = f"{namespace}.{each.name}"
        await self.ask(
            method, {**params, **params_of(method, {"namespace": namespace}), "tools": self.calls.specs_of(tools)}
        )
        owned += tools.values()


def _shut_down(reference: weakref.ref[Connection]) -> None:
    if connection := reference():
        connection.close()
        run_blocking(connection.exited())
