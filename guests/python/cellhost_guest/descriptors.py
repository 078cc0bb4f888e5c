"""The session's open files, pipes and sockets, of which a standby holds none.

A fork shares what is behind each descriptor, so it would keep a lock, a port or a pipe's end after a cell had closed
it. The standby puts a dead placeholder under each number instead, and opens ordinary files again if it takes over.
"""

from __future__ import annotations

import os
import stat
import sys

from .channel import MAIN_FD, SIDE_FD

# These libraries cache a file's contents, and hand the same cache to whoever opens it next.
UNCLOSABLE = {b"DUCK": "a DuckDB file", b"\x89HDF": "an HDF5 file"}
MEMORY_DEVICES = 1
# Each has a process that removes the session's semaphores and shared memory once a pipe to it is closed.
TRACKERS = ("multiprocessing.resource_tracker", "joblib.externals.loky.backend.resource_tracker")

# What the guest started with.
_own: set[tuple[int, int]] = set()


class Held:
    """An open descriptor, as it was at the fork."""

    def __init__(self, fd: int, status: os.stat_result) -> None:
        self.fd, self.status = fd, status
        self.path = _path_of(fd)
        self.is_file = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
        # A file without a name cannot be opened again, and nobody else can tell that it is held.
        self.is_kept = self.is_file and status.st_nlink == 0
        self.is_inheritable = os.get_inheritable(fd)
        self.position = self.flags = 0
        self.is_locked = False
        self.header = b""
        if self.is_file:
            self.position, self.flags, self.is_locked = _state_of(fd)
            try:
                self.header = os.pread(fd, 16, 0)
            except OSError:
                pass

    @property
    def is_writable(self) -> bool:
        return self.flags & os.O_ACCMODE != os.O_RDONLY

    def is_still_open(self) -> bool:
        """A library may close its files for a fork, as matplotlib does with fonts, and open others."""
        try:
            return os.path.samestat(os.fstat(self.fd), self.status)
        except OSError:
            return False

    def reopen(self) -> os.stat_result | None:
        """Gives the file's status now, or nothing if it has been removed or replaced."""
        try:
            if not self.is_kept:
                if not os.path.samestat(os.stat(self.path), self.status):
                    return None
                self.put(os.open(self.path, self.flags & ~(os.O_CREAT | os.O_EXCL | os.O_TRUNC | os.O_TMPFILE)))
            if not self.flags & os.O_PATH:
                os.lseek(self.fd, self.position, os.SEEK_SET)
            return os.fstat(self.fd)
        except OSError:
            return None

    def put(self, fd: int) -> None:
        """Moves what `fd` holds to this number."""
        if fd != self.fd:
            os.dup2(fd, self.fd)
            os.close(fd)
        os.set_inheritable(self.fd, self.is_inheritable)

    def block(self) -> None:
        block(self.fd)
        os.set_inheritable(self.fd, self.is_inheritable)


def block(fd: int) -> None:
    """Every use now fails, and no later file can get the number and with it a stale object's writes."""
    try:
        os.close(fd)  # First, since the process may have as many as it is allowed.
    except OSError:
        pass
    dead = os.open(os.devnull, os.O_PATH) if sys.platform == "linux" else os.open("/", os.O_RDONLY)
    if dead != fd:
        os.dup2(dead, fd, inheritable=False)
        os.close(dead)


def _path_of(fd: int) -> str:
    if sys.platform == "linux":
        return os.readlink(f"/proc/self/fd/{fd}")
    import fcntl

    return os.fsdecode(fcntl.fcntl(fd, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))


def _state_of(fd: int) -> tuple[int, int, bool]:
    """Its position, its flags, and whether it holds a lock, which only Linux tells."""
    if sys.platform == "linux":
        with open(f"/proc/self/fdinfo/{fd}", "rb", buffering=0) as file:
            words = file.readall().split()
        return int(words[1]), int(words[3], 8), b"lock:" in words
    import fcntl

    return os.lseek(fd, 0, os.SEEK_CUR), fcntl.fcntl(fd, fcntl.F_GETFL), False


def numbers() -> dict[int, os.stat_result]:
    """The session's own descriptors."""
    found = {}
    for fd in map(int, os.listdir("/dev/fd")):
        try:
            if fd > SIDE_FD:
                found[fd] = os.fstat(fd)
        except OSError:  # The listing's own.
            pass
    return found


def open_files() -> dict[int, Held]:
    return {fd: Held(fd, status) for fd, status in numbers().items() if stat.S_ISREG(status.st_mode)}


def mark_start() -> None:
    _own.update((status.st_dev, status.st_ino) for status in map(os.fstat, (0, 1, 2, MAIN_FD, SIDE_FD)))


def survey() -> list[Held]:
    # Since Linux 6.2 this is the number of descriptors, and much cheaper than their list.
    if os.stat("/proc/self/fd").st_size == SIDE_FD + 1:
        return []
    held = []
    try:
        names = os.listdir("/proc/self/fd")
    except OSError:  # Every number is taken.
        names = range(os.sysconf("SC_OPEN_MAX"))
    for fd in map(int, names):
        # The listing's own descriptor is closed by now, and asking costs less than an exception.
        if fd > SIDE_FD and os.access(f"/proc/self/fd/{fd}", os.F_OK):
            try:
                status = os.fstat(fd)
                if not _may_be_shared(fd, status):
                    held.append(Held(fd, status))
            except OSError:  # Another thread has closed it.
                pass
    return held


def _may_be_shared(fd: int, status: os.stat_result) -> bool:
    """Whether nobody can tell that a standby holds it too, as with /dev/null."""
    if stat.S_ISCHR(status.st_mode):
        return os.major(status.st_rdev) == MEMORY_DEVICES
    if (status.st_dev, status.st_ino) in _own or os.readlink(f"/proc/self/fd/{fd}") == "anon_inode:[pidfd]":
        return True
    trackers = (getattr(sys.modules.get(name), "_resource_tracker", None) for name in TRACKERS)
    return any(getattr(tracker, "_fd", None) == fd for tracker in trackers)


def obstacle(held: list[Held]) -> str | None:
    for each in held:
        if each.is_locked and (kind := UNCLOSABLE.get(each.header[:4]) or UNCLOSABLE.get(each.header[8:12])):
            return f"{kind} was open ({os.path.basename(each.path)})"
    return None


def release(held: list[Held]) -> None:
    held[:] = [each for each in held if each.is_still_open()]
    for each in held:
        if not each.is_kept:
            each.block()


def lend(held: list[Held]) -> None:
    """For a checkpoint's writer, which may read a value's file, but must not write or move the guest's place in one."""
    for each in held:
        if each.is_kept:
            try:
                each.put(os.open(f"/proc/self/fd/{each.fd}", os.O_RDONLY))
            except OSError:
                each.block()
        if each.is_file and (each.is_kept or not each.is_writable):
            each.reopen()
