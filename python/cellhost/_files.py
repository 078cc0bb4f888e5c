from __future__ import annotations

import os
from base64 import b64decode, b64encode
from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ._errors import CellhostError
from .types import FileInfo, StrPath

if TYPE_CHECKING:
    from ._session import AsyncSession

PIECE_BYTES = 2**20
Data = str | bytes | bytearray | memoryview


class AsyncFiles:
    """A session's files, by paths relative to its workspace. No link ever leads one of these outside it."""

    def __init__(self, session: AsyncSession) -> None:
        self._session, self._server = session, session._server

    async def read(self, path: StrPath) -> bytes:
        return b"".join([piece async for piece in self.stream(path)])

    async def stream(self, path: StrPath) -> AsyncGenerator[bytes]:
        """A large file, piece by piece."""
        piece = await self._session._ask("files.read", path=os.fspath(path))
        try:
            yield b64decode(piece["data"])
            while "stream" in piece:
                piece = await self._server.ask("stream.read", {"stream": piece["stream"]})
                yield b64decode(piece["data"])
        finally:
            self._give_up(piece)

    async def write(self, path: StrPath, data: Data | Iterable[Data] | AsyncIterable[Data]) -> None:
        """Makes the folders above it too. Readers find the old contents or the new, and never a part."""
        opened: dict[str, int] = {}

        async def send(piece: bytes | bytearray, more: bool) -> None:
            nonlocal opened
            params = {"data": b64encode(piece).decode(), "more": more}
            if opened:
                opened = await self._server.ask("stream.write", {**opened, **params})
            else:
                opened = await self._session._ask("files.write", path=os.fspath(path), **params)

        waiting = bytearray()
        try:
            async for part in _parts(data):
                view = memoryview(part.encode() if isinstance(part, str) else part).cast("B")
                for start in range(0, len(view), PIECE_BYTES):
                    if len(waiting) >= PIECE_BYTES:
                        await send(waiting, True)
                        waiting.clear()
                    waiting += view[start : start + PIECE_BYTES]
            await send(waiting, False)
        finally:
            self._give_up(opened)

    async def list(self, path: StrPath = "") -> list[FileInfo]:
        """What a folder holds, by name."""
        return [FileInfo(each) for each in (await self._session._ask("files.list", path=os.fspath(path)))["files"]]

    async def remove(self, path: StrPath) -> None:
        """Removes a file, a link, or a folder with all that it holds."""
        await self._session._ask("files.remove", path=os.fspath(path))

    def _give_up(self, answer: dict[str, int]) -> None:
        if "stream" in answer:
            with suppress(CellhostError):
                self._server.calls.connection.send({"method": "stream.close", "params": {"stream": answer["stream"]}})


async def _parts(data: Data | Iterable[Data] | AsyncIterable[Data]) -> AsyncGenerator[Any]:
    if isinstance(data, AsyncIterable):
        async for part in data:
            yield part
    else:
        for part in [data] if isinstance(data, Data) else data:
            yield part
