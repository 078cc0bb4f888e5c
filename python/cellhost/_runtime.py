from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from . import types
from ._calls import Approve, Caller
from ._connection import Message
from ._errors import CellhostError
from ._record import one_of
from ._results import Events
from ._server import Server
from ._session import AsyncSession
from ._tool import Tools, tools_of
from ._waiting import run_blocking
from ._wire import params_of
from .types import StrPath

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._sync import Runtime

OnEvent = Callable[[types.AgentEvent], object]


class AsyncRuntime:
    """Tools, policy and a sandbox, shared by the sessions that it opens. Any thread and any asyncio loop may use it.

    `approve` answers each gate, or is "wait" or "suspend". `config` is a config file's path, or True to look for one as
    the command does. `options` replace those of the file.
    """

    def __init__(
        self,
        *,
        tools: Tools = (),
        approve: Approve | Literal["wait", "suspend"] | None = None,
        config: bool | StrPath = False,
        **options: Unpack[types.RuntimeOptions],
    ) -> None:
        self._server = Server(tools_of(tools), approve, config, options)

    @property
    def aio(self) -> AsyncRuntime:
        return self

    @property
    def sync(self) -> Runtime:
        """The same runtime, with methods that block."""
        from ._sync import Runtime

        return Runtime.over(self)

    @property
    def info(self) -> types.RuntimeInfo:
        """What the options came to."""
        return types.RuntimeInfo(run_blocking(self._server.started()))

    async def open(
        self,
        *,
        tools: Iterable[Callable[..., Any] | str] | Mapping[str, Callable[..., Any]] | None = None,
        context: Any = None,
        **options: Unpack[types.OpenOptions],
    ) -> AsyncSession:
        """`tools` are the only ones that the session has: functions, and names of the runtime's. Default: all of those.

        Tools find `context` in `current_call()`. It stays in this process.
        """
        names, functions = None, tools or ()
        if isinstance(tools, Mapping):
            names = []
        elif isinstance(tools, Iterable) and not isinstance(tools, str):
            listed = list(tools)
            names = [each for each in listed if isinstance(each, str)]
            functions = [each for each in listed if not isinstance(each, str)]
        own = tools_of(functions)  # pyright: ignore[reportArgumentType]
        caller = Caller(context, list(own.values()))
        session = AsyncSession(self._server, await self._ask("runtime.open", **options, tools=names), caller)
        if own:
            try:
                await session._ask("session.addTools", tools=self._server.calls.specs_of(own))
            except BaseException:
                await session.close()
                raise
        return session

    async def ask(
        self, question: str, *, schema: Any = None, on_event: OnEvent | None = None, **options: Unpack[types.AskOptions]
    ) -> types.AskResult:
        """Has a model answer by writing cells. `schema` is a JSON Schema, or a type such as a pydantic model."""
        if schema is None or isinstance(schema, Mapping):
            return await self._agent("ask", on_event, question=question, schema=schema, **options)
        from pydantic import TypeAdapter

        adapter = TypeAdapter(schema)
        result = await self._agent("ask", on_event, question=question, schema=adapter.json_schema(), **options)
        if result.ending == "final":
            result.answer = adapter.validate_python(result.answer)
        return result

    async def resume(
        self, run_id: str, *, on_event: OnEvent | None = None, **options: Unpack[types.AskResumeOptions]
    ) -> types.AskResult:
        """Carries on with the run of an `ask` that was cut off or stopped."""
        return await self._agent("ask.resume", on_event, run_id=run_id, **options)

    async def instructions(self, language: types.Language | None = None, *, wait: bool = True) -> str:
        """The guide that a model needs to write cells here."""
        return (await self._ask("runtime.instructions", language=language, wait=wait))["text"]

    async def add_tools(self, tools: Tools, *, namespace: str | None = None) -> None:
        """Gives every session further tools, at once. They replace any that were added here under those names."""
        await self._server.add_tools("runtime.addTools", {}, self._server.tools, tools, namespace)

    async def remove_tools(self, names: Sequence[str]) -> None:
        await self._ask("runtime.removeTools", names=names)

    def on_tools_changed(self, listener: Callable[[], object]) -> Callable[[], None]:
        """Calls the listener, in another thread, when tools come, go or change. Gives a function that stops that."""
        listeners = self._server.calls.listeners
        listeners.append(listener)
        return lambda: listeners.remove(listener)

    async def servers(self) -> list[types.ServerHealth]:
        """Its MCP servers and tool hosts, as they are now."""
        return [types.ServerHealth(each) for each in (await self._ask("runtime.servers"))["servers"]]

    async def ready(self) -> None:
        """Returns when no server is still starting."""
        await self._ask("runtime.ready")

    async def gates(self) -> list[types.Gate]:
        """The calls in this runtime's running cells that wait for a yes or no."""
        return [types.Gate(each) for each in (await self._ask("runtime.gates"))["gates"]]

    async def all_gates(self) -> list[types.Gate]:
        """Also those of suspended cells on disk, and of other runtimes on the state folder."""
        return [types.Gate(each) for each in (await self._ask("runtime.allGates"))["gates"]]

    async def answer(self, gate: str, allowed: bool, *, scope: types.ApprovalScope | None = None) -> None:
        """With `scope`, a yes also allows the tool's other calls in the cell or the session."""
        await self._ask("runtime.answer", gate=gate, allowed=allowed, scope=scope)

    async def sessions(self, *, workspace: StrPath | None = None) -> list[types.SessionInfo]:
        """A workspace's named sessions."""
        return [
            types.SessionInfo(each) for each in (await self._ask("runtime.sessions", workspace=workspace))["sessions"]
        ]

    async def forget(self, *, workspace: StrPath) -> None:
        """Closes the workspace's sessions and removes all that cellhost has stored of it, but not the folder itself."""
        await self._ask("runtime.forget", workspace=workspace)

    async def replay(self, source: StrPath, **options: Unpack[types.ReplayOptions]) -> types.Replay:
        """Runs the cells of a run, or of the cassette at a path, again. Every call is answered from the record."""
        return types.Replay(await self._ask("runtime.replay", source=os.fspath(source), **options))

    def events(self) -> Events:
        """The events of this runtime's runs from now until the stream or the runtime closes."""
        return Events(self._server.start("runtime.events", {}), is_own=True)

    async def mask(self, text: str) -> str:
        """The text as a model may see it, with tokens for personal data and no secrets."""
        return (await self._ask("runtime.mask", text=text))["text"]

    async def unmask(self, text: str) -> str:
        return (await self._ask("runtime.unmask", text=text))["text"]

    async def close(self, *, resumable: bool = False) -> None:
        """Closes every session, and returns when no process is left."""
        connection = self._server.calls.connection
        try:
            await connection.start("runtime.close", {"resumable": resumable}).result()
        except CellhostError as error:
            if error.code not in ("closed", "unavailable"):
                raise
        finally:
            connection.close()
        await connection.exited()

    async def __aenter__(self) -> AsyncRuntime:
        await self._server.started()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _ask(self, method: str, /, **options: Any) -> Any:
        return await self._server.ask(method, params_of(method, options))

    async def _agent(self, method: str, on_event: OnEvent | None, /, **options: Any) -> types.AskResult:
        def hear(params: Message) -> object:
            return on_event and "event" in params and on_event(one_of(types.AgentEvent.__args__, params["event"]))

        return types.AskResult(
            await self._server.ask(method, params_of(method, {**options, "events": bool(on_event)}), hear)
        )
