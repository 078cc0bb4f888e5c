"""JSON-RPC with a `cellhost serve` process. One thread reads, and does none of the user's work."""

from __future__ import annotations

import contextvars
import itertools
import json
import os
import re
import subprocess
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from inspect import isawaitable
from typing import Any

from ._errors import CellhostError
from ._waiting import Signal, callers_loop

Message = dict[str, Any]

# Past this much that a request's caller has not read, its notifications are left out and counted.
MAX_UNREAD_BYTES = 64 * 2**20

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Request:
    """A request to the host, with the notifications that come before its answer."""

    def __init__(self, connection: Connection, id: int) -> None:
        self.id = id
        # The tools that it leads to run with these.
        self.context = contextvars.copy_context()
        self.loop = callers_loop()
        self.answer: Message | None = None
        self._connection = connection
        self._signal = Signal()
        self._unread: deque[tuple[Message, int]] = deque()
        self._received_bytes = self._read_bytes = self._dropped = 0

    async def next(self) -> Message | None:
        """The next notification's params, or nothing after the last."""
        await self._signal.until(lambda: self._unread or self.answer)
        try:
            params, size = self._unread.popleft()
        except IndexError:
            return None
        self._read_bytes += size
        return params

    async def result(self, listener: Callable[[Message], object] | None = None) -> Any:
        """A caller that leaves, as by Ctrl-C or a task's cancellation, cancels the request."""
        try:
            while listener and (params := await self.next()):
                if isawaitable(heard := listener(params)):
                    await heard
            await self.ended()
        except BaseException:
            self.cancel()
            raise
        answer = self.answer or {}
        if "error" in answer:
            raise CellhostError(answer["error"]["data"]["code"], answer["error"]["message"])
        return answer["result"]

    async def ended(self) -> None:
        await self._signal.until(lambda: self.answer)

    def cancel(self) -> None:
        if not self.answer:
            with suppress(CellhostError):
                self._connection.send({"method": "cancel", "params": {"id": self.id}})

    def hear(self, params: Message, size: int) -> None:
        self._dropped += params.pop("dropped", 0)
        if self._received_bytes - self._read_bytes > MAX_UNREAD_BYTES:
            self._dropped += len(params) > 1
            return
        self._report_dropped()
        if len(params) > 1:
            self._received_bytes += size
            self._unread.append((params, size))
        self._signal.wake()

    def end(self, answer: Message) -> None:
        self._report_dropped()
        self.answer = answer
        self._signal.wake()

    def _report_dropped(self) -> None:
        if self._dropped:
            self._unread.append(({"dropped": self._dropped}, 0))
            self._dropped = 0


class Connection:
    """`on_message` gets the host's requests, and the notifications that belong to none of ours. It must not wait."""

    def __init__(self, command: list[str], on_message: Callable[[Message], None]) -> None:
        # In a session of its own the host is spared the terminal's Ctrl-C. It ends by itself when this process does.
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        self._on_message = on_message
        self._pid = os.getpid()
        self._ids = itertools.count(1)
        self._writing = threading.RLock()
        self._is_torn = False
        self._closed: CellhostError | None = None
        self._exit = Signal()
        self.requests: dict[int, Request] = {}
        threading.Thread(target=self._read, name="cellhost-reader", daemon=True).start()

    def start(self, method: str, params: Message) -> Request:
        request = Request(self, next(self._ids))
        self.requests[request.id] = request
        try:
            self.send({"id": request.id, "method": method, "params": params})
        except BaseException:
            request.cancel()
            self.requests.pop(request.id, None)
            raise
        return request

    def send(self, message: Message) -> None:
        if os.getpid() != self._pid:
            raise CellhostError("closed", "The runtime belongs to the process that made it. Make another after a fork.")
        try:
            line = _encode({"jsonrpc": "2.0", **message}).encode()
        except (TypeError, ValueError) as error:
            raise CellhostError("invalid_argument", f"An argument cannot be sent: {error}.") from None
        with self._writing:
            if self._closed:
                raise CellhostError(self._closed.code, self._closed.message)
            # Ctrl-C can leave half a line, which must not swallow the next.
            rest = memoryview(b"\n%b\n" % line if self._is_torn else line + b"\n")
            self._is_torn = True
            with suppress(BrokenPipeError):  # The reader meets the host's end too, and fails what is open.
                while rest:
                    rest = rest[os.write(self._input.fileno(), rest) :]
            self._is_torn = False

    def close(self, reason: CellhostError | None = None) -> None:
        """The host then saves its sessions and ends."""
        if os.getpid() != self._pid:
            return
        with self._writing:
            self._closed = self._closed or reason or CellhostError("closed", "The runtime is closed. Make another.")
            self._input.close()

    async def exited(self) -> None:
        await self._exit.until(lambda: self._process.returncode is not None or os.getpid() != self._pid)

    def _read(self) -> None:
        with open(self._output.fileno(), "rb", 2**20, closefd=False) as lines:
            for line in lines:
                self._receive(line)
        self._output.close()
        advice = "Make another runtime. A named session goes on there, and a cell that was running can be resumed."
        self.close(CellhostError("unavailable", f"The host has ended with status {self._process.wait()}. {advice}"))
        assert self._closed
        while self.requests:
            self.requests.popitem()[1].end({"error": error_of(self._closed)})
        self._exit.wake()

    def _receive(self, line: bytes) -> None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError) as error:
            # The host died amid a line, or a cell's value is nested deeper than Python parses.
            found = re.match(rb'\{"jsonrpc":"2.0","id":(\d+),"(result|method)', line)
            if not found or not line.endswith(b"\n"):
                return
            message = {
                "id": int(found[1]),
                "error": error_of(CellhostError("too_large", f"A message is lost: {error}.")),
            }
            if found[2] == b"method":
                return threading.Thread(target=self.send, args=[message], daemon=True).start()
        if "method" not in message:
            if request := self.requests.pop(message["id"], None):
                request.end(message)
        elif "id" in message or "request" not in message["params"]:
            self._on_message(message)
        elif request := self.requests.get(message["params"]["request"]):
            request.hear(message["params"], len(line))


def error_of(error: CellhostError) -> Message:
    return {"code": -32000, "message": error.message, "data": {"code": error.code}}
