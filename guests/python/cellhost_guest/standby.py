"""A sleeping copy of the guest as it was after a step. It writes checkpoints, and can take over."""

from __future__ import annotations

import _signal as signal  # pyright: ignore[reportMissingImports] - `signal` turns every mask into enums, slowly
import gc
import json
import os
import select
import sys
import time
import warnings
from _thread import get_ident
from collections.abc import Callable
from contextlib import suppress

from . import children, descriptors, early_sleep, stirring, threads
from .channel import MAIN_FD, SIDE_FD, channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .channel import Frame

    Answer = Callable[[Frame, int], object]

# The supervisor knows a standby by this mask, which no library uses. It also keeps the cell's handlers away from it.
STANDBY_MASK = signal.valid_signals() - {signal.SIGSYS}
LOST_CALL = {"kind": "failed", "code": "outcome_unknown", "message": "The session was rolled back during this call."}
# A writer that has used no processor time for this long waits for a thread that only the guest has.
STUCK_SECONDS = 0.25
MAX_STALLS = 8

# Bound now, so that a cell which patches `os` cannot reach them.
_fork, _waitpid = os.fork, os.waitpid

# Whether this is a copy in which the collector is off only until it takes over.
has_paused_gc = False


def renew(step: int, answer: Answer) -> int:
    """Makes a standby. Returns in the guest, and also in a standby that has become the guest. Gives the step."""
    global has_paused_gc
    attempt = 0
    while True:
        others = threads.Others() if threads.any_others() else None
        stirring.watch()
        if others and others.native.has_grpc():
            channel.send({"t": "standby", "step": step, "pid": None, "unsafe": "gRPC was in use"})
            children.reap_hidden()
            return step
        held = descriptors.survey()
        reset_random = _remember_random()
        mask = signal.pthread_sigmask(signal.SIG_SETMASK, STANDBY_MASK)
        pid = _fork_without(held, others)
        if pid != 0:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            if pid > 0 and others and (delay := others.native.examine(attempt)):
                os.kill(pid, signal.SIGKILL)
                time.sleep(delay)
                attempt += 1
                continue
            _announce(step, pid, held, others)
            return step

        try:
            has_paused_gc = gc.isenabled()
            gc.disable()  # Finalizers must not run on placeholders, and a collection would hold up a takeover.
            channel.new_locks()
            request = _sleep(answer, held, reset_random)
            notices = _take_over(request["token"], held, others)
            reset_random()
        except BaseException as error:
            try:
                os.write(2, f"The standby could not take over: {error!r}\n".encode(errors="replace"))
            finally:
                os._exit(1)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        channel.send({"t": "ready", "warnings": notices})
        if has_paused_gc:
            gc.enable()
        has_paused_gc = False
        step, attempt = request["step"], 0


def _fork_without(held: list[descriptors.Held], others: threads.Others | None) -> int:
    """Returns in the guest only once the copy has let go of `held`. Gives -1 if the system refuses."""
    ends: tuple[int, ...] = ()
    early_sleep.thread = 0 if held else get_ident()
    try:
        ends = os.pipe() if held else ()
        pid = _fork_quietly(others) if others else _fork()
    except OSError:
        pid = -1
    early_sleep.thread = 0
    if pid > 0:
        children.hide(pid)
    if ends:
        if pid == 0:
            os.close(ends[0])
            descriptors.release(held)
        os.close(ends[1])
        if pid != 0:
            os.read(ends[0], 1)
            os.close(ends[0])
    return pid


def _fork_quietly(others: threads.Others) -> int:
    """Python and libraries warn of a fork among threads, but no cell made this one, and `_announce` looks at them."""
    stderr = None
    if others.native.times and not others.running:  # What a cell's own thread writes meanwhile must not be lost.
        with suppress(OSError), open(os.devnull, "wb", buffering=0) as null:
            stderr = os.dup(2)
            os.dup2(null.fileno(), 2)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _fork()
    finally:
        if stderr is not None:
            os.dup2(stderr, 2)
            os.close(stderr)


def _announce(step: int, pid: int, held: list[descriptors.Held], others: threads.Others | None) -> None:
    frame: Frame = {"t": "standby", "step": step, "pid": pid}
    if pid < 0:
        frame.update(pid=None, unsafe="the system refused to fork")
    elif others and (reason := others.native.obstacle):
        frame.update(unsafe=reason, unreliable=True)  # Saving a value may need those threads too.
    elif reason := (others and others.obstacle()) or (held and descriptors.obstacle(held)):
        frame.update(unsafe=reason)
    channel.send(frame)
    children.reap_hidden()


def _sleep(answer: Answer, held: list[descriptors.Held], reset_random: Callable[[], object]) -> Frame:
    """Writes checkpoints until told to take over."""
    while True:
        signal.sigwait([signal.SIGRTMAX])
        request = _read_request()
        if not request:
            continue
        channel.send({"t": "started", "id": request["id"]}, SIDE_FD)
        if request["t"] == "promote":
            return request
        children.reap_hidden()
        try:
            children.hide(_write_in_child(request, answer, lambda: (reset_random(), descriptors.lend(held))))
        except OSError as error:
            channel.send({"t": "done", "id": request["id"], "refused": f"the system refused to fork: {error}"}, SIDE_FD)


def _read_request() -> Frame | None:
    """The host wakes one standby at a time. What comes before our request was for one that had died."""
    pending = b""
    while select.select([SIDE_FD], [], [], 5)[0]:
        pending += os.read(SIDE_FD, 2**20) or os._exit(0)
        if pending.endswith(b"\n") and (request := json.loads(pending.splitlines()[-1])).get("to") == os.getpid():
            return request
    return None


def _take_over(token: str, held: list[descriptors.Held], others: threads.Others | None) -> list[str]:
    abandoned = list(channel.listeners.values())
    channel.take_over()
    os.set_blocking(MAIN_FD, True)
    channel.skip_to(token.encode())
    while signal.sigtimedwait(STANDBY_MASK, 0):
        pass
    children.inherit()
    threads.replace(others)
    from . import takeover

    notices = takeover.reconnect(held)
    for listener in abandoned:
        listener(LOST_CALL)
    return notices


def _write_in_child(request: Frame, answer: Answer, prepare: Callable[[], object]) -> int:
    """Saving runs the values' own code, which must not touch the state that may yet take over.

    The child only watches a writer of its own, so that a crash there is reported even once we have ended.
    """
    pid = _fork()
    if pid == 0:
        try:
            channel.pid = 0
            null = os.open(os.devnull, os.O_RDWR)
            os.dup2(null, 1)
            os.dup2(null, 2)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            writer = _fork()
            if writer == 0:
                signal.signal(signal.SIGSYS, _give_up)
                prepare()
                answer(request, SIDE_FD)
            elif fault := _watch(writer, time.monotonic() + request["timeoutMs"] / 1000):
                channel.send({"t": "done", "id": request["id"], "refused": fault}, SIDE_FD)
        finally:
            os._exit(0)
    return pid


def _watch(writer: int, deadline: float) -> str | None:
    """Waits for the writer, and says what went wrong."""
    used, stalls = None, 0
    while True:
        signal.sigtimedwait([signal.SIGCHLD], STUCK_SECONDS)
        pid, status = _waitpid(writer, os.WNOHANG)
        if pid:
            return "saving a value crashed" if status else None
        before, used = used, threads.time_asleep(writer)
        is_stuck = used is not None and used == before
        stalls += is_stuck
        if stalls > MAX_STALLS or time.monotonic() > deadline:
            os.kill(writer, signal.SIGKILL)
            return "saving a value waited for a thread that a copy lacks" if is_stuck else "it took too long"
        if is_stuck:  # A wait in Python can be ended, at the cost of one value. One in native code cannot.
            os.kill(writer, signal.SIGSYS)


def _give_up(*_: object) -> None:
    raise RuntimeError("it waits for another thread")


def _remember_random() -> Callable[[], object]:
    """Every fork reseeds `random`."""
    random = sys.modules.get("random")
    state = random and random.getstate()
    return lambda: random and random.setstate(state)
