"""Runs the commands of `session.exec` beside the guest.

Their input and output go through the control socket. A path would not do: under Landlock we are unconfined, and a
cell could swap it for a link.
"""

from __future__ import annotations

import _signal as signal  # pyright: ignore[reportMissingImports] - `signal` imports enum, a third of our start-up
import os

import tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from drains import Drains
    from tree import Process

# In base64 it fits a line of the control socket.
PIECE_BYTES = 32768
# No pipe holds more.
PIPE_BYTES = 2**20
NOT_FOUND, CANNOT_RUN = 127, 126


class Command:
    def __init__(self, name: str, pid: int, stdin: int, outputs: dict[int, int]) -> None:
        self.name, self.pid = name, pid
        self.stdin: int | None = stdin
        # The stream that each pipe carries.
        self.outputs = outputs
        self.unwritten = bytearray()
        self.has_all_input = False

    def close_input(self) -> None:
        if self.stdin is not None:
            os.close(self.stdin)
        self.stdin, self.unwritten = None, bytearray()


class Commands:
    def __init__(self, processes: tree.Tree, drains: Drains, tell: Callable[..., None]) -> None:
        self.tree, self.drains, self.tell = processes, drains, tell
        self.running: dict[int, Command] = {}

    def readers(self) -> list[int]:
        return [fd for command in self.running.values() for fd in command.outputs]

    def writers(self) -> list[int]:
        return [each.stdin for each in self.running.values() if each.stdin is not None and each.unwritten]

    def owned(self, processes: list[Process], leaders: set[int] | None = None) -> set[int]:
        """The commands' processes among these, of which parents come first."""
        found = set(self.running if leaders is None else leaders)
        for process in processes if found else []:
            if process.session in found or process.parent in found:
                found.add(process.pid)
        return found

    def start(self, name: str, encoded: str, confine: Callable[[], None]) -> int:
        import json
        from binascii import a2b_base64

        spec = json.loads(a2b_base64(encoded))
        pipes = [os.pipe() for _ in range(4)]
        (stdin, feed), (out, stdout), (err, stderr), (executed, until_exec) = pipes
        try:
            pid = os.fork()
        except OSError:
            for fd in (fd for pipe in pipes for fd in pipe):
                os.close(fd)
            raise
        if pid == 0:
            become(spec["argv"], spec["cwd"], spec.get("env", {}), [stdin, stdout, stderr], confine)
        for fd in (stdin, stdout, stderr, until_exec):
            os.close(fd)
        os.read(executed, 1)  # Before this it has no process group to signal.
        os.close(executed)
        for fd in (feed, out, err):
            os.set_blocking(fd, False)
        self.running[pid] = Command(name, pid, feed, {out: 1, err: 2})
        return pid

    def feed(self, name: str, encoded: str = "") -> None:
        """Without a piece, the input is complete."""
        from binascii import a2b_base64

        for command in self.running.values():
            if command.name == name and command.stdin is not None:
                command.unwritten += a2b_base64(encoded)
                command.has_all_input = not encoded
                if command.has_all_input and not command.unwritten:
                    command.close_input()

    def stop(self, pid: int, how: str) -> None:
        tree.send(-pid, signal.SIGTERM if how == "terminate" else signal.SIGKILL)
        if how == "kill":
            self.tree.kill(lambda processes: self.started_by(pid, processes))

    def started_by(self, pid: int, processes: list[Process]) -> list[Process]:
        own = self.owned(processes, {pid})
        return [process for process in processes if process.pid in own]

    def pump(self, readable: list[int], writable: list[int]) -> None:
        for command in self.running.values():
            for fd in command.outputs.keys() & readable:
                self.forward(command, fd)
            if command.stdin is not None and command.stdin in writable:
                try:
                    del command.unwritten[: os.write(command.stdin, command.unwritten[:65536])]
                except BlockingIOError:
                    pass
                except OSError:  # It reads no more.
                    command.close_input()
                if command.has_all_input and not command.unwritten:
                    command.close_input()

    def forward(self, command: Command, fd: int) -> None:
        from binascii import b2a_base64

        try:
            data = os.read(fd, PIPE_BYTES)
        except BlockingIOError:
            return
        for at in range(0, len(data), PIECE_BYTES):
            piece = b2a_base64(data[at : at + PIECE_BYTES], newline=False).decode()
            self.tell("output", command.name, command.outputs[fd], piece)
        if not data:
            os.close(fd)
            del command.outputs[fd]

    def ended(self, pid: int) -> None:
        """What it left in the background lives on, and what that prints is dropped."""
        if command := self.running.pop(pid, None):
            command.close_input()
            for fd in list(command.outputs):
                self.forward(command, fd)
            for fd in command.outputs:
                self.drains.take(fd)


def become(argv: list[str], cwd: str, env: dict[str, str], stdio: list[int], confine: Callable[[], None]) -> None:
    what = argv[0]
    try:
        for fd, pipe in enumerate(stdio):
            os.dup2(pipe, fd)
        for channel in (3, 4):
            os.set_inheritable(channel, False)
        confine()
        what = f"The folder {cwd}"
        os.chdir(cwd)
        what = argv[0]
        os.execvpe(argv[0], argv, {**os.environ, "PWD": cwd, **env})
    except BaseException as error:
        try:
            os.write(2, f"{what}: {getattr(error, 'strerror', None) or error}\n".encode(errors="replace"))
        finally:
            os._exit(NOT_FOUND if isinstance(error, FileNotFoundError) and what == argv[0] else CANNOT_RUN)
