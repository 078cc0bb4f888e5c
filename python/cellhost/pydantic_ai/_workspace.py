"""A session's sandbox as a pydantic-ai workspace."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

import anyio
from pydantic_ai import UserError
from pydantic_ai.workspaces import (
    CommandResult,
    WorkspaceCommand,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)

from .. import AsyncRuntime, AsyncSession, CellhostError, Runtime, Session, types

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Workspace:
    """A workspace backend whose commands run in a session's sandbox.

    It opens a session with `options` at its first use, or uses `session`, which you close. With `ref`, it refuses to
    work in any other folder than that one.
    """

    # It has no file methods, so pydantic-ai uses commands. `session.files` acts as the host: through it a model could
    # change what the sandbox protects, and no undo would take that back.

    def __init__(
        self,
        runtime: Runtime | AsyncRuntime,
        *,
        session: Session | AsyncSession | None = None,
        ref: WorkspaceRef | None = None,
        **options: Unpack[types.OpenOptions],
    ) -> None:
        if session and options:
            raise UserError("The session is open already. Give its options to runtime.open().")
        self._runtime, self._session, self._ref = runtime.aio, session and session.aio, ref
        self._options: types.OpenOptions = options
        self._owns_session = session is None
        self._is_ready = self._is_closed = False
        self._opening = anyio.Lock()

    @property
    def ref(self) -> WorkspaceRef | None:
        return self._ref

    async def working_dir(self) -> str:
        await self._ready()
        assert self._ref
        return self._ref.id

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        """Without a `timeout`, in seconds, the session's limit for a cell applies."""
        if isinstance(command, str) != shell:
            raise TypeError("Give a string with shell=True, or a list of arguments without it.")
        if timeout is not None and not 0 < timeout < math.inf:
            raise ValueError(f"A timeout is a positive number of seconds or None, not {timeout!r}.")
        argv = ["sh", "-c", command] if isinstance(command, str) else list(command)
        session = await self._ready()
        try:
            ran = await session.exec(argv, env=env, timeout_ms=timeout and math.ceil(timeout * 1000))
        except CellhostError as error:
            if error.code == "closed":
                raise WorkspaceUnavailableError(error.message) from error
            if error.code in ("invalid_argument", "invalid_option", "too_large"):
                raise ValueError(error.message) from error
            raise
        output = {"stdout": ran.stdout, "stderr": ran.stderr}
        if ran.status == "aborted":
            raise WorkspaceUnavailableError("The session closed while the command ran.")
        if ran.status == "timeout":
            raise WorkspaceTimeoutError("The command ran out of time, and was stopped.", **output)
        if ran.truncated:
            kept = max(len(text.encode()) for text in output.values())
            raise WorkspaceOutputLimitError("The output was cut. Send it to a file.", limit=kept, **output)
        return CommandResult(exit_code=ran.exit_code, **output)

    async def close(self) -> None:
        """Closes the session that it opened, with what commands left running. The files stay."""
        async with self._opening:
            self._is_closed = True
            if self._session and self._owns_session:
                await self._session.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _ready(self) -> AsyncSession:
        if not self._is_ready:
            async with self._opening:
                if not self._is_ready and not self._is_closed:
                    with anyio.CancelScope(
                        shield=True
                    ):  # A caller that leaves must not lose a session that has opened.
                        await self._open()
        if self._is_closed or not self._session:
            raise WorkspaceUnavailableError("The workspace is closed. Make another.")
        return self._session

    async def _open(self) -> None:
        if self._ref and not os.path.isdir(self._ref.id):
            raise WorkspaceUnavailableError(f"The workspace {self._ref.id} is gone.")
        self._session = self._session or await self._runtime.open(**self._options)
        folder = await self._session.exec(["sh", "-c", "pwd -P"])
        if folder.exit_code != 0:
            raise WorkspaceUnavailableError(f"No command can run in the workspace: {folder.stderr}")
        found = WorkspaceRef(provider="cellhost", id=folder.stdout.removesuffix("\n"))
        # A ref can come from a client's message history, so it never chooses the folder.
        if self._ref not in (None, found):
            raise WorkspaceUnavailableError(f"{self._ref} is not this workspace, {found.id}. Pass it as workspace=.")
        self._ref, self._is_ready = found, True
