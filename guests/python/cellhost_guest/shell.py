"""Runs the toolbox's `bash`: a fresh shell in a process group of its own, with bounded output."""

import codecs
import math
import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from typing import Any, TextIO

from . import jobs, notices
from .interrupts import interrupts
from .job_keeper import exit_code, is_alive, signal_session

# What is kept of each end of each stream.
KEPT_BYTES = 4 << 20
# Once the shell has gone, what it started has this long to end before it becomes a job.
LINGER_SECONDS = 0.2
POLL_SECONDS = 0.05


class ShellResult(dict[str, Any]):
    """`stdout`, `stderr` and `returncode`, as keys and as attributes."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"The result of bash has stdout, stderr and returncode, but no {name}.")
        return self[name]

    def __repr__(self) -> str:
        """As in a terminal."""
        parts = [self.get("stdout"), self.get("stderr") and f"[stderr]\n{self.stderr}"]
        return (
            "".join(f"{part}".removesuffix("\n") + "\n" for part in parts if part)
            + f"[exit code {self.get('returncode')}]"
        )


def run_shell(
    command: str,
    cwd: str | None,
    env: Mapping[str, object],
    data: bytes,
    timeout: float | None,
    echo: tuple[TextIO | None, TextIO | None] = (None, None),
    merge: bool = False,
) -> ShellResult:
    """Each stream is also passed on to its `echo`. With `merge`, stderr goes where stdout does."""
    outputs = _Capture(echo[0]), _Capture(echo[1])
    pipe = subprocess.PIPE
    options: dict[str, Any] = {
        "stdin": pipe,
        "stdout": pipe,
        "stderr": subprocess.STDOUT if merge else pipe,
        "bufsize": 0,
    }
    argv = ["/bin/bash", "-c", command]
    with subprocess.Popen(argv, cwd=cwd, env=environment(env), start_new_session=True, **options) as shell:
        finished = False
        try:
            finished = _exchange(shell, memoryview(data), outputs, time.monotonic() + (timeout or math.inf))
        finally:
            if not finished:
                signal_session(shell.pid, signal.SIGKILL)
        held = [stream.fileno() for stream in (shell.stdout, shell.stderr) if stream and not stream.closed]
        if finished and (held or is_alive(-shell.pid)):
            jobs.adopt(command, shell.pid, held)
    stdout, stderr = (output.text() for output in outputs)
    if not finished:
        shown = (stdout + stderr)[-2000:]
        so_far = f" Its output so far:\n{shown}" if shown else ""
        error = TimeoutError(f"The command timed out after {timeout} s and was killed.{so_far}")
        vars(error).update(stdout=stdout, stderr=stderr)
        raise error
    if shell.returncode:
        notices.add_failure(command, stdout[-1000:] + stderr[-1000:])
    return ShellResult(stdout=stdout, stderr=stderr, returncode=exit_code(shell.returncode))


def environment(changes: Mapping[str, object]) -> dict[str, str]:
    merged = {name: str(value) for name, value in {**os.environ, **changes}.items() if value is not None}
    own, folders = os.path.dirname(sys.executable), merged.get("PATH", os.defpath).split(os.pathsep)
    return {**merged, "PATH": os.pathsep.join(folders if own in folders else [own, *folders])}


def _exchange(shell: Any, data: memoryview, outputs: tuple["_Capture", "_Capture"], deadline: float) -> bool:
    """Feeds and reads the shell, and says whether it ended before the deadline."""
    interrupted = interrupts.count
    exited = False
    with selectors.PollSelector() as selector:
        os.set_blocking(shell.stdin.fileno(), False)
        selector.register(shell.stdin, selectors.EVENT_WRITE)
        selector.register(shell.stdout, selectors.EVENT_READ, outputs[0])
        if shell.stderr:
            selector.register(shell.stderr, selectors.EVENT_READ, outputs[1])
        while selector.get_map() or shell.poll() is None or is_alive(-shell.pid):
            if interrupts.count != interrupted:  # Only the main thread gets the signal.
                raise KeyboardInterrupt
            for key, _ in selector.select(POLL_SECONDS if selector.get_map() else 0.001):
                if key.data is None:
                    data = _feed(key.fd, data)
                    if not data:
                        selector.unregister(shell.stdin)
                        shell.stdin.close()
                elif chunk := os.read(key.fd, 1 << 16):
                    key.data.add(chunk)
                else:
                    stream: Any = selector.unregister(key.fileobj).fileobj
                    stream.close()
            if not exited and shell.poll() is not None:
                exited, deadline = True, time.monotonic() + LINGER_SECONDS
            elif time.monotonic() > deadline:
                return exited
    return True


def _feed(fd: int, data: memoryview) -> memoryview:
    try:
        return data[os.write(fd, data[: 1 << 16]) :]
    except BrokenPipeError:  # A command need not read its input.
        return data[:0]


class _Capture:
    def __init__(self, echo: TextIO | None) -> None:
        self._echo = echo
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._head, self._tail, self._dropped = bytearray(), bytearray(), 0

    def add(self, chunk: bytes) -> None:
        if self._echo:
            self._echo.write(self._decoder.decode(chunk))
        (self._head if len(self._head) < KEPT_BYTES else self._tail).extend(chunk)
        excess = max(0, len(self._tail) - KEPT_BYTES)
        del self._tail[:excess]
        self._dropped += excess

    def text(self) -> str:
        marker = f"\n[{self._dropped} bytes left out. Redirect the output to a file to keep it all.]\n"
        return (self._head + (marker.encode() if self._dropped else b"") + self._tail).decode(errors="replace")
