"""Reads and drops what processes wrote for a guest that has gone. A server would die of its next print."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tree import Process

MAX_PIPES = 128


class Drains:
    def __init__(self) -> None:
        self.pipes: dict[int, str] = {}

    def adopt(self, processes: list[Process], guest: int) -> None:
        """Opens the pipes that the guest's children write their output to, and that nobody else reads."""
        others = [process for process in processes if process.pid != guest and not process.is_standby]
        children = (process for process in others if process.parent in (guest, os.getpid()))
        outputs = {pipe_at(path): path for each in children for path in (f"/proc/{each.pid}/fd/{n}" for n in (1, 2))}
        outputs.pop(None, None)
        read = {*self.pipes.values(), *(pipe for each in others for pipe in pipes_read_by(each.pid))} if outputs else ()
        for pipe, path in outputs.items():
            if pipe and pipe not in read and len(self.pipes) < MAX_PIPES:
                try:
                    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                except OSError:
                    continue
                self.pipes[fd] = pipe

    def take(self, fd: int) -> None:
        if len(self.pipes) < MAX_PIPES:
            self.pipes[fd] = f"pipe:[{os.fstat(fd).st_ino}]"
        else:
            os.close(fd)

    def drain(self, readable: list[int]) -> None:
        for fd in self.pipes.keys() & readable:
            try:
                if os.read(fd, 65536):
                    continue
            except BlockingIOError:
                continue
            except OSError:
                pass
            os.close(fd)
            del self.pipes[fd]


def pipe_at(path: str) -> str | None:
    try:
        target = os.readlink(path)
    except OSError:
        return None
    return target if target.startswith("pipe:") else None


def pipes_read_by(pid: int) -> list[str | None]:
    try:
        links = list(os.scandir(f"/proc/{pid}/fd"))
        return [pipe_at(link.path) for link in links if link.stat(follow_symlinks=False).st_mode & 0o400]
    except OSError:
        return []
