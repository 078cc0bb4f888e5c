"""Answers the host's requests with the program's own functions, side by side, in the context of who led to them."""

from __future__ import annotations

import contextvars
import inspect
import queue
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from . import _ungated
from ._connection import Connection, Message, Request
from ._errors import CellhostError, Denial, NeedsApproval
from ._tool import Tool
from ._wire import arguments_from, params_of, to_plain, to_tagged
from .types import Approval, Gate

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Approve = Callable[[Gate], Approval | Awaitable[Approval]]

IDLE_SECONDS = 5


@dataclass
class Call:
    """The call that a tool is answering, or that `approve` is asked about."""

    id: str
    """It stays the same when the cell is resumed, so it can be an idempotency key. `approve` gets the gate's."""
    context: Any
    """What the session was opened with."""
    cancelled: threading.Event = field(default_factory=threading.Event)
    """Set when the cell no longer waits for the answer. An async function is also cancelled."""
    approved: bool = False
    """Whether a yes at a gate let it through."""
    _session: str | None = None
    _is_open: bool = True
    _stop: Callable[[], object] | None = None


@dataclass
class Caller:
    """What an open session's calls need of it."""

    context: Any
    tools: list[Tool]
    # A suspended cell can go on after its request has been answered.
    last_request: Request | None = None


_current: contextvars.ContextVar[Call] = contextvars.ContextVar("cellhost.call")


def current_call() -> Call:
    """Raises LookupError outside a tool or `approve`."""
    return _current.get()


def is_tool_of(session: str) -> bool:
    call = _current.get(None)
    return call is not None and call._is_open and call._session == session


class Calls:
    def __init__(self, command: list[str], approve: Approve | None) -> None:
        # By id. A tool stays while a runtime or a session has it.
        self.tools: WeakValueDictionary[str, Tool] = WeakValueDictionary()
        self.callers: dict[str, Caller] = {}
        self.listeners: list[Callable[[], object]] = []
        self._approve = approve
        self._open: dict[int, Call] = {}
        self._jobs: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)
        self.connection = Connection(command, self._receive)

    def specs_of(self, tools: dict[str, Tool]) -> Message:
        self.tools.update({tool.id: tool for tool in tools.values()})
        return params_of("runtime.addTools", {"tools": {name: tool.spec for name, tool in tools.items()}})["tools"]

    def _receive(self, message: Message) -> None:
        method, params = message["method"], message["params"]
        if method == "cancel" and (call := self._open.get(params["id"])):
            call.cancelled.set()
            if call._stop:
                call._stop()
        elif method == "toolsChanged":
            for listener in self.listeners:
                self._submit(listener)
        elif "id" in message:
            caller = self.callers.get(params.get("session"))
            origin = self.connection.requests.get(params.get("request")) or (caller and caller.last_request)
            call = Call(params.get("callId") or params["gate"]["id"], caller and caller.context)
            call._session, call.approved = params.get("session"), params.get("approved") is True
            self._open[message["id"]] = call
            context = origin.context.copy() if origin else contextvars.Context()
            self._submit(lambda: context.run(self._answer, message, call, origin.loop if origin else None))

    def _answer(self, message: Message, call: Call, loop: AbstractEventLoop | None) -> None:
        _current.set(call)
        _ungated.tool_name.set(None)

        def finish(value: Any) -> Any:
            return _awaited(value, call, loop) if inspect.isawaitable(value) else value

        try:
            reply = {"result": self._result_of(message["method"], message["params"], finish)}
        except NeedsApproval as error:
            reply = {"error": {"code": -32000, "message": str(error), "data": {"code": "needs_approval"}}}
        except BaseException as error:  # Even `sys.exit()` only fails the call.
            code = "denied" if isinstance(error, Denial) else "invalid_arguments" if type(error) is _Unfit else "failed"
            text = (
                str(error) if isinstance(error, Denial | _Unfit | CellhostError) else f"{type(error).__name__}: {error}"
            )
            reply = {"error": {"code": -32000, "message": text, "data": {"code": code}}}
        call._is_open = False
        del self._open[message["id"]]
        with suppress(CellhostError):  # The runtime has closed.
            self.connection.send({"id": message["id"], **reply})

    def _result_of(self, method: str, params: Message, finish: Callable[[Any], Any]) -> Message:
        if method == "approve":
            assert self._approve
            return {"approval": to_plain(finish(self._approve(Gate(params["gate"]))), "The approval")}
        tool = self.tools[params["tool"]]
        if method == "tool.accepts":
            with suppress(Exception):  # A framework raises what it likes. The host words the refusal.
                tool.received(arguments_from(params["args"]))
                return {"accepts": True}
            return {"accepts": False}
        try:
            args = arguments_from(params["args"])
            positional, named = tool.bind(args)
        except CellhostError as error:
            raise _Unfit(error.message) from None
        if method == "tool.needsApproval":
            asks = tool.needs_approval
            return {"needsApproval": (finish(asks(tool.received(args))) if callable(asks) else asks) is not False}
        _ungated.tool_name.set(None if tool.has_gate or current_call().approved else tool.name)
        value = finish(tool.function(*positional, **named))
        value = list(value) if isinstance(value, Iterator) else value
        what = f"{tool.name} ran, but its result"
        if params["language"] == "python":
            return {"tagged": to_tagged(value, what, records=True)}
        return {"value": to_plain(value, what)}

    def _submit(self, job: Callable[[], object]) -> None:
        """ThreadPoolExecutor keeps Python from exiting while a tool hangs, and stops with the main thread."""
        self._jobs.put(job)
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._work, name="cellhost-tool", daemon=True).start()

    def _work(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=IDLE_SECONDS)()
                self._idle.release()
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return


class _Unfit(Exception):
    """The arguments are wrong, and the function was not called."""


def _awaited(value: Awaitable[Any], call: Call, loop: AbstractEventLoop | None) -> Any:
    """In the caller's loop, to which its connections and locks belong, or else in one that lasts."""
    import asyncio

    async def wait() -> tuple[Any, BaseException | None]:
        try:
            return await value, None
        except (SystemExit, KeyboardInterrupt) as error:  # These would stop the loop.
            return None, error

    future = asyncio.run_coroutine_threadsafe(wait(), loop if loop and loop.is_running() else _own_loop())
    call._stop = future.cancel
    if call.cancelled.is_set():
        future.cancel()
    result, error = future.result()
    if error:
        raise error
    return result


_loops: dict[int, AbstractEventLoop] = {}


def _own_loop() -> AbstractEventLoop:
    """One for each process, since a fork has no thread to run its parent's."""
    import asyncio
    import os

    if os.getpid() not in _loops:
        loop = asyncio.new_event_loop()
        if _loops.setdefault(os.getpid(), loop) is loop:
            threading.Thread(target=loop.run_forever, name="cellhost-loop", daemon=True).start()
        else:
            loop.close()
    return _loops[os.getpid()]
