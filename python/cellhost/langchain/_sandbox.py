from __future__ import annotations

from base64 import b64decode
from typing import TYPE_CHECKING, Any

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse, WriteResult
from deepagents.backends.sandbox import BaseSandbox
from langchain_core.runnables import ensure_config

from .._runtime import AsyncRuntime
from .._sync import Runtime
from .._waiting import run_blocking
from ..types import ExecResult, OpenOptions
from ._graph import Step
from ._sessions import KEEP_OPEN, Sessions

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

# In base64 it still fits a command's output.
PIECE_BYTES = 8 * 2**20

# The model chooses these paths, so commands move the files. `session.files` is the application's own way in, and
# reaches what the sandbox protects within the workspace, such as git's hooks.
WRITE = 'mkdir -p "${1%/*}/" && cat > "$1"'
APPEND = 'cat >> "$1"'
READ = f'test -f "$1" && dd if="$1" bs={PIECE_BYTES} skip="$2" count=1 | base64'
DIAGNOSE = 'if test -d "$1"; then echo is_directory; elif test -e "$1"; then echo permission_denied; fi'

WOULD_LOSE_DATA = (
    "It was left as it is: it holds personal data that you see as tokens, and writing those would destroy the real "
    "values. Use edit_file on the text between the tokens, or change the file with a program."
)


class Sandbox(BaseSandbox):
    """A deepagents backend whose commands and file tools run in the sandbox, in a session of the graph's thread.

    `keep_open` is how many idle sessions stay open. The rest is as in `runtime.open`.
    """

    def __init__(
        self, runtime: Runtime | AsyncRuntime, *, keep_open: int = KEEP_OPEN, **options: Unpack[OpenOptions]
    ) -> None:
        # Commands have no variables to mix up, and sub-agents expect their parent's temporary files.
        self._sessions = Sessions(runtime.aio, "sandbox", keep_open, dict(options), per_subgraph=False)

    @classmethod
    def _over(cls, sessions: Sessions) -> Sandbox:
        sandbox = cls.__new__(cls)
        sandbox._sessions = sessions
        return sandbox

    @property
    def id(self) -> str:
        """The name of the current thread's session."""
        return self._sessions.name_for(Step(ensure_config()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        run_blocking(self._sessions.close())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._sessions.close()

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return run_blocking(self.aexecute(command, timeout=timeout))

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return run_blocking(self.aupload_files(files))

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return run_blocking(self.adownload_files(paths))

    def write(self, file_path: str, content: str) -> WriteResult:
        return run_blocking(self.awrite(file_path, content))

    async def awrite(self, file_path: str, content: str) -> WriteResult:
        """Putting the real values back would let the model read any token's, by writing it and encoding the file."""
        runtime = self._sessions.runtime
        if await runtime.unmask(content) != content:
            old = ((await self._download(file_path)).content or b"").decode(errors="replace")
            if await runtime.mask(old) != old:
                return WriteResult(error=f"Failed to write file '{file_path}': {WOULD_LOSE_DATA}")
        return await super().awrite(file_path, content)

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        done = await self._exec(["bash", "-c", f"exec 2>&1; {command}"], timeout_ms=timeout and timeout * 1000)
        ending = {"timeout": "\n[The command ran out of time.]", "aborted": "\n[The command was stopped.]"}
        return ExecuteResponse(done.stdout + done.stderr + ending.get(done.status, ""), done.exit_code, done.truncated)

    async def aupload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [FileUploadResponse(path, await self._upload(path, content)) for path, content in files]

    async def adownload_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [await self._download(path) for path in paths]

    async def _upload(self, path: str, content: bytes) -> str | None:
        if not _is_valid(path):
            return "invalid_path"
        for start in range(0, len(content) or 1, PIECE_BYTES):
            done = await self._script(APPEND if start else WRITE, path, input=content[start : start + PIECE_BYTES])
            if done.exit_code:
                return await self._fault_of(path) or done.stderr.strip() or done.status
        return None

    async def _download(self, path: str) -> FileDownloadResponse:
        if not _is_valid(path):
            return FileDownloadResponse(path, error="invalid_path")
        pieces: list[bytes] = []
        while not pieces or len(pieces[-1]) == PIECE_BYTES:
            done = await self._script(READ, path, str(len(pieces)))
            if done.exit_code:
                return FileDownloadResponse(path, error=await self._fault_of(path) or "file_not_found")
            pieces.append(b64decode(done.stdout))
        return FileDownloadResponse(path, b"".join(pieces))

    async def _fault_of(self, path: str) -> str:
        return (await self._script(DIAGNOSE, path)).stdout.strip()

    async def _script(self, script: str, *args: str, input: bytes | None = None) -> ExecResult:
        return await self._exec(["bash", "-o", "pipefail", "-c", script, "bash", *args], input=input)

    async def _exec(self, argv: list[str], **options: Any) -> ExecResult:
        async with self._sessions.use(Step(ensure_config())) as slot:
            return await slot.session.exec(argv, **options)


def _is_valid(path: str) -> bool:
    return path.startswith("/") and "\0" not in path
