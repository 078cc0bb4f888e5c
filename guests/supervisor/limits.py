"""Soft limits on memory and processes, found by polling.

Resource limits will not do: RLIMIT_AS breaks WebAssembly, and RLIMIT_NPROC counts per user and exempts root.
"""

from __future__ import annotations

import os
import time

import tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from guest_processes import Guests

BUSY_SECONDS = 0.025
IDLE_SECONDS = 1.0
# Memory and processes grow only as fast as processor time is used, and a look costs about as much as a small cell.
BUSY_TICKS_A_SECOND = 20
# If ending the largest or the newest this often has not helped, they are being started again, and all must go.
PATIENT_ROUNDS = 4


class Limits:
    def __init__(self, guests: Guests, memory_mb: int, processes: int, tmpfs: list[str]) -> None:
        self.guests = guests
        self.memory_bytes = memory_mb * 2**20
        self.processes = processes
        # One that holds anything before the guest has started is not the guest's own.
        self.tmpfs = [folder for folder in tmpfs if used_bytes(folder) == 0]
        self.enabled = bool(memory_mb or processes)
        # A listing from the host costs far more than a look at /proc.
        self.is_costly = type(guests.tree) is not tree.Tree
        self.cpu_ticks = 0
        self.looked_at = time.monotonic()
        self.due = self.looked_at + IDLE_SECONDS
        self.woken = False

    def wake(self) -> None:
        """Looks now, and again soon enough to tell whether the session is working."""
        self.due, self.woken = 0.0, not self.is_costly

    def wait(self) -> float | None:
        return max(0.0, self.due - time.monotonic()) if self.enabled else None

    def check(self) -> str | None:
        """Names the limit that is exceeded, if a look is due."""
        if self.wait() != 0:
            return None
        everything = self.guests.tree.descendants()
        now = time.monotonic()
        cpu_ticks = sum(process.cpu_ticks for process in everything)
        busy = self.woken or abs(cpu_ticks - self.cpu_ticks) >= BUSY_TICKS_A_SECOND * (now - self.looked_at)
        self.cpu_ticks, self.looked_at, self.woken = cpu_ticks, now, False
        self.due = now + (BUSY_SECONDS if busy else IDLE_SECONDS)
        return self.exceeded(self.guests.working(everything), 1)

    def enforce(self) -> None:
        """Ends the guest and its cell's processes. Then older ones, and files in memory, down to half the limits."""
        self.guests.kill_cell()
        self.remove_files()
        for _ in range(PATIENT_ROUNDS):
            working = self.guests.working(self.guests.tree.descendants())
            exceeded = working and self.exceeded(working, 0.5)
            if not exceeded:
                return
            if exceeded == "memory":
                doomed = {max(working, key=lambda process: process.resident_bytes()).pid}
            else:
                by_age = sorted(working, key=lambda process: (round(process.started, 2), process.pid))
                doomed = {process.pid for process in by_age[self.processes // 2 :]}
            self.guests.tree.kill(lambda processes, pids=doomed: (each for each in processes if each.pid in pids))
        self.guests.tree.kill(self.guests.working)

    def exceeded(self, working: list[tree.Process], share: float) -> str | None:
        if self.processes and len(working) > self.processes * share:
            return "processes"
        return "memory" if self.memory_bytes and self.over_memory(working, self.memory_bytes * share) else None

    def over_memory(self, processes: list[tree.Process], limit: float) -> bool:
        files = sum(map(used_bytes, self.tmpfs))
        sizes = sorted(((process.resident_bytes(), process) for process in processes), key=lambda pair: -pair[0])
        if files + sum(size for size, _ in sizes) <= limit:
            return False
        # Forked workers share most of their pages with the largest process, and must not count them again.
        own = [size if index == 0 else process.private_bytes() for index, (size, process) in enumerate(sizes)]
        if files:  # Nor must a file in memory that is also mapped.
            own = [max(0, size - self.mapped_bytes(each.pid)) for size, (_, each) in zip(own, sizes, strict=True)]
        return files + sum(own) > limit

    def mapped_bytes(self, pid: int) -> int:
        devices = {b"%02x:%02x" % (os.major(each), os.minor(each)) for each in (os.stat(f).st_dev for f in self.tmpfs)}
        total, counts = 0, False
        for label, value, *rest in map(bytes.split, tree.read(f"/proc/{pid}/smaps").splitlines()):
            if not label.endswith(b":"):
                counts = value.endswith(b"s") and rest[1] in devices
            elif counts and label == b"Rss:":
                total += int(value) * 1024
        return total

    def remove_files(self) -> None:
        """Newest first. They outlast the guest, and would keep its successor over the limit."""
        began = self.guests.cell[0] - time.monotonic() + time.time() if self.guests.cell else time.time()
        for changed, path in sorted((file for top in self.tmpfs for file in files_below(top)), reverse=True):
            # The dead cell's own go as soon as they matter at all.
            if sum(map(used_bytes, self.tmpfs)) <= self.memory_bytes / (16 if changed >= began else 2):
                return
            try:
                os.unlink(path)
            except OSError:
                pass


def used_bytes(folder: str) -> int:
    usage = os.statvfs(folder)
    return (usage.f_blocks - usage.f_bfree) * usage.f_frsize


def files_below(top: str) -> list[tuple[float, str]]:
    """Stays on one file system: the workspace may be mounted below."""
    device, folders, files = os.stat(top).st_dev, [top], []
    while folders:
        try:
            for entry in os.scandir(folders.pop()):
                status = entry.stat(follow_symlinks=False)
                if status.st_dev == device and entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif status.st_dev == device and status.st_blocks:
                    files.append((status.st_ctime, entry.path))
        except OSError:
            pass
    return files
