"""Frames to and from the host.

No thread reads in the background, because it would not survive the standby's fork. Whichever thread needs a frame
takes a turn at reading, and hands on what it finds for others.
"""

from __future__ import annotations

import json
import os
import select
import threading
from collections import deque
from collections.abc import Callable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Frame = dict[str, Any]

MAIN_FD = 3
SIDE_FD = 4
MAX_FRAME_BYTES = 256 * 2**20

# Bound now, so that a cell which patches `json` or `os` cannot reach them.
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_decode = json.JSONDecoder().raw_decode
_read, _write = os.read, os.write


class FrameTooLarge(ValueError):
    pass


class Channel:
    def __init__(self) -> None:
        self.prefix = b"\n"
        self.take_over()

    def take_over(self) -> None:
        """Makes this process the one that talks to the host, with nothing in flight."""
        self.pid = os.getpid()
        self.requests: deque[Frame] = deque()
        self.listeners: dict[int, Callable[[Frame], object]] = {}
        self._pieces: list[bytes] = []
        self.new_locks()

    def new_locks(self) -> None:
        """After a fork, the old ones may be held by threads that are not there."""
        self._writing = threading.Lock()
        self._lock = threading.Lock()
        self._turn = threading.Condition(self._lock)
        self._reading = False
        self._waiting = 0

    def send(self, frame: Frame, fd: int = MAIN_FD) -> None:
        data = self.prefix + _encode(frame).encode() + b"\n"
        if len(data) > MAX_FRAME_BYTES:
            raise FrameTooLarge(f"it takes {len(data) >> 20} MiB as JSON, and the limit is {MAX_FRAME_BYTES >> 20} MiB")
        rest = memoryview(data)
        with self._writing:
            while rest:
                try:
                    rest = rest[_write(fd, rest) :]
                except BlockingIOError:
                    select.select([], [fd], [])

    def rehearse(self, frame: Frame) -> None:
        """Does the work of sending and of receiving, apart from the system's."""
        _decode(_encode(frame).encode().split(b"\n")[0].decode())

    def next_request(self) -> Frame:
        self.wait(lambda: self.requests)
        return self.requests.popleft()

    def wait(self, ready: Callable[[], object]) -> None:
        while True:
            with self._lock:
                while self._reading and not ready():
                    self._waiting += 1
                    self._turn.wait()
                if ready():
                    return
                self._reading = True
            try:
                self._take(_read_some())
            finally:
                with self._lock:
                    self._reading = False
                    if self._waiting:
                        self._waiting = 0
                        self._turn.notify_all()

    def skip_to(self, token: bytes) -> None:
        """Drops what the host had sent to a guest that is now dead. What follows `token` is for us."""
        tail = b""
        while token + b"\n" not in tail:
            tail = tail[-len(token) :] + _read_some()
        self._take(tail.partition(token + b"\n")[2])

    def _take(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            frame = _decode(b"".join([*self._pieces, end]).decode())[0]
            self._pieces.clear()
            if frame["t"] != "reply":
                self.requests.append(frame)
            elif listener := self.listeners.pop(frame["id"], None):
                listener(frame["outcome"])
        if rest:
            self._pieces.append(rest)


def _read_some() -> bytes:
    return _read(MAIN_FD, 65536) or os._exit(0)


channel = Channel()
