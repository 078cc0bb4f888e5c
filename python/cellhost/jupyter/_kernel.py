"""Passes Jupyter's requests to one session. No code of a cell runs in this process."""

from __future__ import annotations

import asyncio
import json
import os
import platform
import re
import signal
import sys
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ipykernel.kernelapp import IPKernelApp
from ipykernel.kernelbase import Kernel
from IPython.core.inputtransformer2 import TransformerManager

from .._errors import CellhostError, Denial
from .._node import HOST
from .._results import Output
from .._runtime import AsyncRuntime
from .._session import AsyncSession
from ..types import Approval, Gate
from ._outputs import Content, Outputs
from ._prompts import Prompts
from ._undo import JUPYTER_FILES, NOTEBOOKS, describe, is_command, run_command, syntax_error_in, without_comments

# Streams are sent whole as they come. This bounds the last value, and the text among which displays can be placed.
MAX_OUTPUT_BYTES = 2**20
INPUT_POLL_SECONDS = 0.02

WORKSPACE_ADVICE = (
    "This kernel's workspace is the notebook's folder. If that is the one refused, move the notebook into a folder "
    "of its own, then shut the kernel down and start it there."
)


def launch(argv: list[str], *, config: Path | None, timeout_ms: int) -> None:
    app = IPKernelApp.instance()
    # On the command line, these win over the user's IPython profile. Without `ignore_cwd`, this process would import
    # what cells have written.
    app.initialize([*argv, f"--IPKernelApp.kernel_class={__name__}.CellhostKernel", "--IPKernelApp.ignore_cwd=True"])
    app.kernel.config_file, app.kernel.timeout_ms = config, timeout_ms
    app.start()


@dataclass
class Execution:
    """The execute request that is being answered."""

    outputs: Outputs
    prompts: Prompts
    interrupted: asyncio.Event = field(default_factory=asyncio.Event)

    async def print(self, output: Output) -> None:
        # In a console, a cell's other threads could write over an open prompt.
        async with self.prompts.turn:
            self.outputs.write(output.stream, output)


class CellhostKernel(Kernel):
    implementation = "cellhost"
    banner = "cellhost: Python in a sandbox. %undo takes back a cell, with its variables and files."
    config_file: Path | None = None
    timeout_ms = 0

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.implementation_version = json.loads((HOST / "package.json").read_bytes())["version"]
        self.language_info = {
            "name": "python",
            "version": platform.python_version(),
            "mimetype": "text/x-python",
            "file_extension": ".py",
            "codemirror_mode": {"name": "ipython", "version": 3},
            "pygments_lexer": "ipython3",
            "nbconvert_exporter": "python",
        }
        self._workspace = os.getcwd()
        self._runtime: AsyncRuntime | None = None
        self._cells: AsyncSession | None = None
        self._execution: Execution | None = None
        self._asker: Any = None
        # The host repeats an undo's notices with the next cell, for a model that did not see them.
        self._told: set[str] = set()

    @property
    def kernel_info(self) -> Content:  # pyright: ignore[reportIncompatibleMethodOverride]
        """The base class offers a debugger and subshells, which would need the cells to run here."""
        return {**super().kernel_info, "supported_features": []}

    def start(self) -> None:
        super().start()
        # An interrupt message becomes this signal too.
        self.io_loop.asyncio_loop.add_signal_handler(signal.SIGINT, self._interrupt)  # pyright: ignore[reportAttributeAccessIssue]

    def pre_handler_hook(self) -> None:
        """The base class has SIGINT raise KeyboardInterrupt, which would stop the loop while a cell is awaited."""

    def post_handler_hook(self) -> None:
        """There is no signal handler to put back."""

    async def execute_request(self, stream: Any, ident: Any, parent: Content) -> None:
        self._asker = ident
        await super().execute_request(stream, ident, parent)

    async def do_execute(  # pyright: ignore[reportIncompatibleMethodOverride]
        self,
        code: str,
        silent: bool,
        store_history: bool = True,
        user_expressions: Content | None = None,
        allow_stdin: bool = False,
    ) -> Content:
        def publish(kind: str, content: Content) -> None:
            if not silent:
                self.send_response(self.iopub_socket, kind, content, channel="shell")

        async def ask(question: str) -> str:
            outputs.flush()
            return await self._input(question)

        outputs = Outputs(publish, self.execution_count)
        self._execution = Execution(outputs, Prompts(ask if allow_stdin else None))
        try:
            # Front ends send empty code to learn the count, which must not become the cell that `%undo` takes back.
            failure = await self._execute(code, self._execution) if without_comments(code) else None
        except CellhostError as error:
            failure = _failure("CellhostError", await self._explain(error))
        finally:
            self._execution = None
            outputs.flush()
        if failure:
            outputs.send("error", failure)
            return {"status": "error", "execution_count": self.execution_count, **failure}
        refusal = {"status": "error", **_failure("NotImplementedError", "This kernel evaluates only cells.")}
        expressions = dict.fromkeys(user_expressions or {}, refusal)
        return {"status": "ok", "execution_count": self.execution_count, "payload": [], "user_expressions": expressions}

    async def do_complete(self, code: str, cursor_pos: int) -> Content:
        before = code[:cursor_pos]
        try:
            matches = await (await self._open()).complete(before)
        except CellhostError:  # The next cell meets it too, and has a place to show it.
            matches = []
        start = len(before) - len(re.split(r"[^\w.]", before)[-1])
        return {"status": "ok", "matches": matches, "cursor_start": start, "cursor_end": len(before), "metadata": {}}

    async def do_is_complete(self, code: str) -> Content:
        status, indent = TransformerManager().check_complete(code)
        return {"status": status, "indent": " " * (indent or 0)} if status == "incomplete" else {"status": status}

    async def do_shutdown(self, restart: bool) -> Content:
        await self._close()
        return {"status": "ok", "restart": restart}

    async def _execute(self, code: str, execution: Execution) -> Content | None:
        """Gives the error, if there was one."""
        session, outputs = await self._open(), execution.outputs
        if execution.interrupted.is_set():
            return _failure("AbortError", "The cell was interrupted before it began.")
        if is_command(code):
            undo = await run_command(session, code)
            self._told.update(undo.notices)
            outputs.write("stdout", describe(undo))
            return None

        if error := syntax_error_in(code):
            lines = "".join(traceback.format_exception_only(error)).splitlines()
            return {**_failure(type(error).__name__, error.msg), "traceback": lines}

        stopping = asyncio.create_task(_stop_when(execution.interrupted, session))
        try:
            cell = await session.run(code, on_output=execution.print, timeout_ms=self.timeout_ms)
        finally:
            stopping.cancel()
        outputs.finish(cell)
        for notice in cell.notices:
            if notice not in self._told:
                outputs.notice(f"[notice] {notice}")
        self._told.clear()
        if not cell.error:
            return None
        failure = _failure(cell.error.name, cell.error.message)
        if frames := cell.error.traceback:
            # Only the traceback of the cell's own exception ends with its name.
            failure["traceback"] = frames.split("\n") + ([] if cell.status == "error" else failure["traceback"])
        return failure

    async def _open(self) -> AsyncSession:
        """Waits for a request, since a kernel that fails as it starts has no way to tell the notebook why."""
        if not self._cells:
            try:
                self._runtime = AsyncRuntime(
                    workspace=self._workspace,
                    python=sys.executable,
                    config=self.config_file or False,
                    approve=self._approve,
                    limits={"max_output_bytes": MAX_OUTPUT_BYTES},
                    history={"ignore": JUPYTER_FILES, "spare": NOTEBOOKS},
                )
                # A session that asks for a sandbox has one, even if the config has `sandbox: false`.
                self._cells = await self._runtime.open(sandbox={})
            except CellhostError:
                await self._close()
                raise
        return self._cells

    async def _close(self) -> None:
        runtime, self._runtime, self._cells = self._runtime, None, None
        if runtime:
            await runtime.close()

    async def _explain(self, error: CellhostError) -> str:
        """Also gives up a host that has ended."""
        if error.code == "unsafe_workspace":
            return f"{error}\n{WORKSPACE_ADVICE}"
        try:
            if self._runtime:
                await self._runtime.gates()
        except CellhostError:
            await self._close()
            return "cellhost's own process has ended, and the variables are lost. The next cell starts afresh."
        return error.message

    def _interrupt(self) -> None:
        if self._execution:
            self._execution.interrupted.set()

    async def _approve(self, gate: Gate) -> Approval:
        if not self._execution:
            raise Denial("no cell is running, so the notebook has no place for a prompt")
        return await self._execution.prompts.approve(gate)

    async def _input(self, prompt: str) -> str:
        """Unlike `raw_input`, it leaves the loop running, and is cancelled when its gate closes."""
        wire: Any = self.session
        while self.stdin_socket.poll(0):  # What came before the question is no answer to it.
            self.stdin_socket.recv_multipart()
        content = {"prompt": prompt, "password": False}
        request = self.send_response(self.stdin_socket, "input_request", content, self._asker, channel="shell")
        assert request
        while True:
            _, reply = wire.recv(self.stdin_socket)
            if not reply:
                await asyncio.sleep(INPUT_POLL_SECONDS)
                continue
            # A notebook can still show the prompt of a gate that has closed. Not every front end names the prompt.
            parent = reply["parent_header"]
            if parent.get("msg_type") != "input_request" or parent.get("msg_id") == request["msg_id"]:
                return str(reply["content"].get("value"))


async def _stop_when(interrupted: asyncio.Event, session: AsyncSession) -> None:
    await interrupted.wait()
    await session.interrupt()


def _failure(name: str, message: str) -> Content:
    return {"ename": name, "evalue": message, "traceback": f"{name}: {message}".split("\n")}
