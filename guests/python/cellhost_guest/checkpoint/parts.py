"""Cuts a pickle stream into parts named by their SHA-256, and joins them again."""

import binascii
import hashlib
import io
import os
import pickle
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .reduction import PROTOCOL, Unloadable

# All formats have the same layout. Each names functions, and has fields in its manifest, that the one before lacks.
VERSION = 3

# The pickler writes frames of about 64 KiB, and hands over each larger buffer by itself, uncopied.
LARGE_WRITE_BYTES = 128 << 10
MIN_PART_BYTES = 32 << 10
# A change to one element of a large array rewrites no more than this.
MAX_PART_BYTES = 8 << 20
MAX_ROOT_BYTES = 150 << 10
BYTES_PER_THREAD = 16 << 20
MAX_THREADS = 4

# The bytes themselves, or the digest of the part that holds them.
Piece = bytes | str


class Stream:
    """Collects a pickler's output in pieces whose bounds do not move when other variables change."""

    def __init__(self) -> None:
        self.pieces: list[memoryview] = []
        self._pending = bytearray()
        # The pieces that are no large buffers.
        self.frames: list[bytearray] = []

    def write(self, data: bytes | bytearray | pickle.PickleBuffer) -> None:
        view = pickle.PickleBuffer(data).raw()
        if len(view) < LARGE_WRITE_BYTES:
            self._pending += view
        else:
            self.cut()
            self.pieces.append(view)

    def has(self, opcode: bytes) -> bool:
        """Large buffers are not searched."""
        return any(opcode in frames for frames in self.frames)

    def cut(self) -> None:
        self.frames.append(self._pending)
        self.pieces.append(memoryview(self._pending))
        self._pending = bytearray()


def store(manifest: dict, stream: Stream, spool: str, known: set[str]) -> tuple[dict[str, object], list[str]]:
    """Writes the parts that are not `known`, and gives the root and the digests of all parts."""
    writers: dict[str, Any] = dict.fromkeys(known)

    def put(data: bytes | memoryview) -> str:
        digest, claim = hashlib.sha256(data).hexdigest(), object()
        if writers.setdefault(digest, claim) is claim:
            with open(os.path.join(spool, digest), "wb") as file:
                file.write(data)
        return digest

    layout: list[Any] = []
    for piece in stream.pieces:
        if len(piece) < MIN_PART_BYTES:
            layout.append(bytes(piece))
        else:
            layout += (piece[start : start + MAX_PART_BYTES] for start in range(0, len(piece), MAX_PART_BYTES))
    layout = _map_in_threads(lambda piece: piece if type(piece) is bytes else put(piece), layout, sum(map(len, layout)))
    digests = [piece for piece in layout if type(piece) is str]
    data = pickle.dumps((manifest, layout), PROTOCOL)
    if len(data) > MAX_ROOT_BYTES:
        digests.append(put(data))
        root = {"version": VERSION, "part": digests[-1]}
    else:
        root = {"version": VERSION, "data": binascii.b2a_base64(data, newline=False).decode()}
    return root, list(dict.fromkeys(digests))


class Stored:
    """A checkpoint in the spool."""

    def __init__(self, root: object, spool: str) -> None:
        if not isinstance(root, dict) or root.get("version") not in range(1, VERSION + 1):
            version = root.get("version") if isinstance(root, dict) else None
            raise Unloadable(
                f"The Python checkpoint has format {version}, and this cellhost reads formats up to {VERSION}. "
                "Upgrade cellhost."
            )
        self._spool = spool
        with self._open_piece(root.get("part") or binascii.a2b_base64(root["data"])) as file:
            self.manifest, layout = pickle.load(file)
        self._pieces = [(piece, self._size(piece)) for piece in layout]

    def open(self) -> io.BufferedReader:
        """The pickle stream, from its start."""
        return io.BufferedReader(_Joined(self._pieces, self._open_piece), 1 << 16)

    def _size(self, piece: Piece) -> int:
        try:
            return os.path.getsize(os.path.join(self._spool, piece)) if isinstance(piece, str) else len(piece)
        except FileNotFoundError:
            raise Unloadable(f"The checkpoint's part {piece} is missing.") from None

    def _open_piece(self, piece: Piece) -> io.BufferedIOBase:
        return open(os.path.join(self._spool, piece), "rb") if isinstance(piece, str) else io.BytesIO(piece)


class _Joined(io.RawIOBase):
    """The unpickler reads a large buffer in one call, straight into its final place."""

    def __init__(self, pieces: list[tuple[Piece, int]], open_piece: Callable[[Piece], io.BufferedIOBase]) -> None:
        self._pieces = deque(pieces)
        self._open_piece = open_piece
        self._offset = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # pyright: ignore[reportIncompatibleMethodOverride]
        reads, filled = [], 0
        while self._pieces and filled < len(buffer):
            piece, size = self._pieces[0]
            count = min(size - self._offset, len(buffer) - filled)
            reads.append((piece, self._offset, buffer[filled : filled + count]))
            filled += count
            self._offset += count
            if self._offset == size:
                self._pieces.popleft()
                self._offset = 0
        _map_in_threads(lambda read: self._read(*read), reads, filled)
        return filled

    def _read(self, piece: Piece, offset: int, target: memoryview) -> None:
        with self._open_piece(piece) as file:
            file.seek(offset)
            if file.readinto(target) != len(target):
                raise Unloadable("A part of the checkpoint changed while it was read.")


def _map_in_threads(work: Callable[[Any], Any], items: list, size: int) -> list:
    """Hashing, reading and writing release the interpreter's lock, so a large state can use several cores."""
    results: list = [None] * len(items)
    errors: list[BaseException] = []
    waiting = iter(range(len(items)))

    def drain() -> None:
        try:
            while not errors and (index := next(waiting, None)) is not None:
                results[index] = work(items[index])
        except BaseException as error:
            errors.append(error)

    helpers = []
    with suppress(RuntimeError):  # At the limit on threads, this one does the rest.
        for _ in range(min(size // BYTES_PER_THREAD, os.cpu_count() or 1, MAX_THREADS) - 1):
            helper = threading.Thread(target=drain)
            helper.start()
            helpers.append(helper)
    drain()
    for helper in helpers:
        helper.join()
    if errors:
        raise errors[0]
    return results
