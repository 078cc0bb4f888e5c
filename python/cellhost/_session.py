from __future__ import annotations

import os
from base64 import b64encode
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import types
from ._calls import Caller, is_tool_of
from ._connection import Message, Request
from ._errors import CellhostError
from ._files import AsyncFiles
from ._results import Cell, Events, OnOutput, cell_of, printer
from ._server import Server
from ._tool import Tools
from ._waiting import run_blocking
from ._wire import from_tagged, params_of, to_plain, to_tagged
from .types import StrPath

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._sync import Execution, Session


class AsyncSession:
    """An interpreter and its variables. It does one thing at a time, in the order asked."""

    def __init__(self, server: Server, opened: Message, caller: Caller) -> None:
        self._server, self._caller = server, caller
        self.id: str = opened["session"]
        self.run_id: str = opened["runId"]
        self.name: str | None = opened.get("name")
        self.language: types.Language = opened["language"]
        self.files = AsyncFiles(self)
        self._encoding = {"encoding": "tagged"} if self.language == "python" else {}
        server.calls.callers[self.id] = caller

    @property
    def aio(self) -> AsyncSession:
        return self

    @property
    def sync(self) -> Session:
        """The same session, with methods that block."""
        from ._sync import Session

        return Session(self)

    @property
    def unfinished(self) -> types.Unfinished | None:
        """The cell that is suspended at its gates, or was cut off. Any other step gives it up."""
        found = run_blocking(self._ask("session.unfinished")).get("unfinished")
        return found and types.Unfinished(found)

    async def run(self, code: str, *, on_output: OnOutput | None = None, **options: Unpack[types.RunOptions]) -> Cell:
        """Whatever the code does, this gives its result. Ctrl-C, or cancelling the task, interrupts the cell."""
        request = self._start_cell("session.run", options, code=code, output=bool(on_output), **self._encoding)
        return cell_of(await request.result(printer(on_output)))

    def start(self, code: str, **options: Unpack[types.RunOptions]) -> AsyncExecution:
        """Queues a cell, and does not wait for it."""
        return AsyncExecution(self._start_cell("session.run", options, code=code, events=True, **self._encoding))

    async def resume(self, *, on_output: OnOutput | None = None, **options: Unpack[types.ResumeOptions]) -> Cell:
        """Goes on with the unfinished cell. No call that it has finished is made again."""
        request = self._start_cell("session.resume", options, output=bool(on_output))
        return cell_of(await request.result(printer(on_output)))

    async def exec(
        self,
        argv: Sequence[StrPath],
        *,
        input: str | bytes | None = None,
        on_output: OnOutput | None = None,
        **options: Unpack[types.ExecOptions],
    ) -> types.ExecResult:
        """Runs a program in the session's sandbox, with no shell. It does not wait for a running cell."""
        given = (
            {"input": b64encode(input).decode(), "encoding": "base64"} if isinstance(input, bytes) else {"input": input}
        )
        params = params_of("session.exec", {**options, **given, "argv": argv, "output": bool(on_output)})
        return types.ExecResult(await self._start("session.exec", params).result(printer(on_output)))

    async def get(self, name: str, default: Any = None) -> Any:
        """A copy of a variable, or `default` if there is none of that name. Raises if it cannot cross."""
        found = await self._ask("session.get", name=name, **self._encoding)
        if "value" not in found:
            return default
        return from_tagged(found["value"], name) if self._encoding else found["value"]

    async def set(self, name: str, value: object) -> None:
        """Binds a copy. Raises if it cannot cross."""
        if type(value) is bytes:
            await self._ask("session.set", name=name, value=b64encode(value).decode(), encoding="base64")
        elif self._encoding:
            await self._ask("session.set", name=name, value=to_tagged(value, name), **self._encoding)
        else:
            await self._ask("session.set", name=name, value=to_plain(value, name))

    async def variables(self) -> list[types.Variable]:
        """The names with their types."""
        return [types.Variable(each) for each in (await self._ask("session.variables"))["variables"]]

    async def names(self) -> list[str]:
        return [each.name for each in await self.variables()]

    async def complete(self, code: str) -> list[str]:
        """What the dotted name at the end of `code` could become."""
        return (await self._ask("session.complete", code=code))["completions"]

    async def instructions(self) -> str:
        """The guide that a model needs to write cells in this session, with its own tools and limits."""
        return (await self._ask("session.instructions"))["text"]

    async def add_tools(self, tools: Tools, *, namespace: str | None = None) -> None:
        """Gives this session further tools, until it closes. They replace any that it was given under those names."""
        await self._server.add_tools("session.addTools", {"session": self.id}, self._caller.tools, tools, namespace)

    async def remove_tools(self, names: Sequence[str]) -> None:
        await self._ask("session.removeTools", names=names)

    async def check_tools(self, names: Sequence[str]) -> None:
        """Raises `not_found` if a name, written as in a policy, is that of none of its tools."""
        await self._ask("session.checkTools", names=names)

    async def history(self) -> list[types.HistoryEntry]:
        """What has changed the variables or the files, oldest first."""
        return [types.HistoryEntry(each) for each in (await self._ask("session.history"))["entries"]]

    async def diff(self, id: int | str) -> str:
        """What an entry of history did to the files."""
        return (await self._ask("session.diff", id=id))["text"]

    async def mark(self, name: str) -> None:
        """Keeps the present state under a name, for `undo(to=name)`."""
        await self._ask("session.mark", name=name)

    async def undo(self, **options: Unpack[types.UndoOptions]) -> types.Undo:
        """Takes back the latest cells, with their variables and files. Tool calls stand."""
        return types.Undo(await self._ask("session.undo", **params_of("session.undo", options)))

    async def redo(self, **options: Unpack[types.RedoOptions]) -> types.Undo:
        """Takes back the latest undo, until the next cell."""
        return types.Undo(await self._ask("session.redo", **params_of("session.redo", options)))

    async def restore(self, path: StrPath, **options: Unpack[types.RestoreOptions]) -> types.Restored:
        """Gives a file or a folder what it had before a change. The variables stay as they are."""
        return types.Restored(
            await self._ask("session.restore", **params_of("session.restore", {**options, "path": path}))
        )

    async def versions(self, path: StrPath) -> list[types.Version]:
        """The entries of history that changed a file or a folder, the newest first."""
        return [types.Version(each) for each in (await self._ask("session.versions", path=os.fspath(path)))["versions"]]

    async def take_notices(self) -> list[str]:
        """What the next cell's result would say of undos and restores. It then does not."""
        return (await self._ask("session.takeNotices"))["notices"]

    async def interrupt(self) -> None:
        """Stops the running cell, or gives up the suspended one."""
        await self._ask("session.interrupt")

    async def reset(self) -> None:
        """Removes all variables, on disk too."""
        await self._ask("session.reset")

    async def checkpoint(self) -> None:
        """Returns when the state is saved."""
        await self._ask("session.checkpoint")

    async def fork(self, **options: Unpack[types.ForkOptions]) -> AsyncSession:
        """An independent session with a copy of the variables."""
        opened = await self._ask("session.fork", **params_of("session.fork", options))
        return AsyncSession(self._server, opened, Caller(self._caller.context, list(self._caller.tools)))

    async def close(self, *, resumable: bool = False) -> None:
        """Stops its cells and saves a named session. With `resumable`, its running cell is left unfinished."""
        try:
            await self._ask("session.close", resumable=resumable)
        except CellhostError as error:
            if error.code not in ("closed", "unavailable"):
                raise
        self._server.calls.callers.pop(self.id, None)

    async def __aenter__(self) -> AsyncSession:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _start(self, method: str, params: Message) -> Request:
        whose = {"session": self.id, "fromTool": True} if is_tool_of(self.id) else {"session": self.id}
        return self._server.start(method, {**params, **whose})

    def _start_cell(self, method: str, options: Any, **params: Any) -> Request:
        request = self._start(method, {**params_of(method, options), **params, "text": True})
        self._caller.last_request = request
        return request

    async def _ask(self, method: str, /, **params: Any) -> Any:
        return await self._start(method, params).result()


class AsyncExecution:
    """A cell on its way to a result."""

    def __init__(self, request: Request) -> None:
        self._request = request

    @property
    def sync(self) -> Execution:
        from ._sync import Execution

        return Execution(self)

    @property
    def done(self) -> bool:
        """Whether it has ended or is suspended."""
        return self._request.answer is not None

    def events(self) -> Events:
        """Its events from its start, with all its output. Each is given once."""
        return Events(self._request, is_own=False)

    async def result(self) -> Cell:
        return cell_of(await self._request.result())

    async def interrupt(self) -> None:
        """Stops it or takes it out of the queue, and returns when it has ended."""
        self._request.cancel()
        await self._request.ended()
