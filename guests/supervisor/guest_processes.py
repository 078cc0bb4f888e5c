"""The commands that concern a guest: stopping what one cell started, and looking after standbys."""

from __future__ import annotations

import _signal as signal  # pyright: ignore[reportMissingImports] - `signal` imports enum, a third of our start-up
import os
import time

import tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from tree import Process

# Start times are coarse. Within this long of a cell's start, pids tell what came first.
CLOSE_SECONDS = 3
# Pids start again from the bottom after at least twice as many as this.
HALF_OF_PIDS = 16_000


class Guests:
    def __init__(
        self, processes: tree.Tree, before_kill: Callable[[], None], of_commands: Callable[[list[Process]], set[int]]
    ) -> None:
        self.tree, self.before_kill, self.of_commands = processes, before_kill, of_commands
        self.pid = 0
        # Those of the present interpreter and of the ones before it.
        self.sessions: set[int] = set()
        # When the running cell began, and the newest pid before it.
        self.cell: tuple[float, int] | None = None
        self.marked_pid = 0

    def started(self, pid: int) -> None:
        self.pid = pid
        self.sessions.add(pid)

    def mark(self) -> None:
        """Finds the newest pid, for a guest that has no way to."""
        self.marked_pid = os.fork() or os._exit(0)
        os.waitpid(self.marked_pid, 0)

    def note_cell(self, age_ms: int | None = None, last_pid: int = 0) -> None:
        self.cell = None if age_ms is None else (time.monotonic() - age_ms / 1000, last_pid or self.marked_pid)

    def working(self, processes: list[Process]) -> list[Process]:
        """The guest wears a standby's mask while it forks."""
        return [process for process in processes if process.pid == self.pid or not process.is_standby]

    def of_cell(self, processes: list[Process]) -> list[Process]:
        """The guest and what its running cell started. What an older process has started meanwhile is that one's."""
        working = self.working(processes)
        spared = {process.pid for process in working if process.pid != self.pid and not self.is_new(process)}
        spared |= self.of_commands(working)
        sessions = {process.session for process in working if process.pid in spared} - self.sessions
        for process in working:
            if process.pid != self.pid and (process.parent in spared or process.session in sessions):
                spared.add(process.pid)
        return [process for process in working if process.pid not in spared]

    def is_new(self, process: Process) -> bool:
        if not self.cell:
            return False
        began, last_pid = self.cell
        if not last_pid or abs(process.started - began) > CLOSE_SECONDS:
            return process.started > began - 1 / tree.TICKS_A_SECOND
        return 0 < process.pid - last_pid < HALF_OF_PIDS or last_pid - process.pid > HALF_OF_PIDS

    def interrupt(self) -> None:
        """As from a terminal, the signal does not reach a process that has left the guest's group."""
        others = [each.pid for each in self.of_cell(self.tree.descendants()) if each.group in self.sessions]
        # The guest first, or it could take the end of a child for the end of its wait.
        for pid in sorted({self.pid, *others} - {0}, key=lambda pid: pid != self.pid):
            tree.send(pid, signal.SIGINT)

    def kill_cell(self) -> None:
        if self.pid:
            self.before_kill()
            tree.send(self.pid, signal.SIGKILL)
        self.tree.kill(self.of_cell)

    def promote(self, standby: int) -> None:
        """Returns once the guest can read no more. Freeing its memory can take much longer."""
        if old := self.pid:
            self.before_kill()
            tree.send(old, signal.SIGKILL)
            deadline = time.monotonic() + 10
            while (process := tree.look_up(old)) and not process.is_exiting and time.monotonic() < deadline:
                time.sleep(0.0002)
        self.pid = standby

    def signal_standby(self, pid: int, number: int) -> bool:
        is_standby = pid != self.pid and tree.is_own_standby(pid)
        if is_standby:
            tree.send(pid, number)
        return is_standby

    def end_standbys_except(self, spared: list[int]) -> None:
        self.tree.kill(lambda processes: (each for each in processes if each.is_standby and each.pid not in spared))

    def outweigh(self, limit: int, standbys: list[int]) -> bool:
        """Whether they hold more memory than `limit` that the guest does not share. Slow for large ones."""

        def size(pid: int, file: str, label: bytes) -> int:
            return tree.total_bytes(tree.read(f"/proc/{pid}/{file}"), label)

        if sum(size(pid, "status", b"RssAnon:") for pid in standbys) <= limit:
            return False
        guest = self.pid
        together = sum(size(pid, "smaps_rollup", b"Pss:") for pid in (guest, *standbys))
        return together - size(guest, "status", b"VmRSS:") > limit
