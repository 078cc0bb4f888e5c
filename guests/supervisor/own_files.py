"""Packs the files of a session's HOME and /tmp for its checkpoint, and unpacks them for its next sandbox.

An archive is a line of JSON for each entry, and after a file's line its bytes. No link is followed either way: under
Landlock we are unconfined.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import suppress

VERSION = 1
MAX_BYTES = 64 * 2**20
MAX_ENTRIES = 2000
MAX_NAMED = 20
# Jobs end with their sandbox, and nothing but time is lost with compiled code.
PASSED_OVER = ("cellhost-jobs", "__pycache__", "node-compile-cache")
# These are large and change often. A cell may rely on one all the same, so they are named.
CACHES = (".cache", ".npm")


class OwnFiles:
    def __init__(self, roots: list[str], spool: str, since_ns: int) -> None:
        self.roots, self.spool, self.since_ns = roots, spool, since_ns
        self.packed: tuple[object, str] = ((), "")

    def pack(self, known: str) -> tuple[str, list[str]]:
        """Gives the archive's digest, if it has any entry, and the paths that it lacks. Small files come first."""
        found, left = [], []
        for root, path, status in self.scan(left):
            if len(found) == MAX_ENTRIES:
                left.append(f"{self.roots[root]} beyond its first {MAX_ENTRIES} paths")
                break
            found.append((status.st_size * stat.S_ISREG(status.st_mode), root, path, status))
        kept, room = [], MAX_BYTES
        for size, root, path, status in sorted(found, key=lambda each: each[:3]):
            room -= size
            if room < 0:
                left.append(os.path.join(self.roots[root], path))
            else:
                kept.append((root, path, status))
        stamps = [(root, path, status.st_ctime_ns, status.st_size) for root, path, status in kept]
        if self.packed != (stamps, known):
            self.packed = (stamps, self.write(kept, left) if kept else "")
        return self.packed[1], [*left[:MAX_NAMED], *([f"{len(left) - MAX_NAMED} more"] if left[MAX_NAMED:] else [])]

    def scan(self, left: list[str]) -> Iterator[tuple[int, str, os.stat_result]]:
        """What the sandbox began with is passed over, as is all that is mounted below a root. Caches go to `left`."""
        for root, top in enumerate(self.roots):
            device = os.stat(top).st_dev
            for folder, folders, files, fd in os.fwalk(top):
                for name in [*folders, *files]:
                    with suppress(OSError):
                        status = os.stat(name, dir_fd=fd, follow_symlinks=False)
                        if name in PASSED_OVER or (stat.S_ISDIR(status.st_mode) and status.st_dev != device):
                            folders[:] = [each for each in folders if each != name]
                        elif name in CACHES and stat.S_ISDIR(status.st_mode):
                            folders[:] = [each for each in folders if each != name]
                            if status.st_ctime_ns >= self.since_ns:
                                left.append(os.path.join(folder, name))
                        elif status.st_ctime_ns >= self.since_ns and stat.S_IFMT(status.st_mode) in KINDS:
                            yield root, os.path.relpath(os.path.join(folder, name), top), status

    def write(self, entries: list[tuple[int, str, os.stat_result]], left: list[str]) -> str:
        import hashlib
        import json

        digest, draft = hashlib.sha256(), os.path.join(self.spool, os.urandom(8).hex())
        with open(draft, "xb") as archive:

            def add(header: object, data: bytes = b"") -> None:
                for piece in (json.dumps(header).encode() + b"\n", data):
                    digest.update(piece)
                    archive.write(piece)

            add({"version": VERSION})
            for root, path, status in entries:
                try:
                    data = self.read(root, path, status)
                except FileNotFoundError:
                    continue
                except OSError:
                    left.append(os.path.join(self.roots[root], path))
                    continue
                kind = KINDS[stat.S_IFMT(status.st_mode)]
                add([root, path, kind, status.st_mode & 0o777, status.st_mtime_ns, len(data)], data)
        os.rename(draft, os.path.join(self.spool, digest.hexdigest()))
        return digest.hexdigest()

    def read(self, root: int, path: str, status: os.stat_result) -> bytes:
        if stat.S_ISDIR(status.st_mode):
            return b""
        parent, name = self.enter(root, path)
        try:
            if stat.S_ISLNK(status.st_mode):
                return os.fsencode(os.readlink(name, dir_fd=parent))
            with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent), "rb") as file:
                return file.read(status.st_size) or b""
        finally:
            os.close(parent)

    def unpack(self, digest: str) -> bool:
        """Says whether all of it could be made."""
        import json

        is_whole = True
        with open(os.open(os.path.join(self.spool, digest), os.O_RDONLY | os.O_NOFOLLOW), "rb") as archive:
            if json.loads(archive.readline())["version"] > VERSION:
                return False
            while line := archive.readline():
                root, path, kind, mode, mtime_ns, size = json.loads(line)
                try:
                    self.make(archive.read(size), root, path, kind, mode, mtime_ns)
                except (OSError, IndexError):
                    is_whole = False
        return is_whole

    def make(self, data: bytes, root: int, path: str, kind: str, mode: int, mtime_ns: int) -> None:
        parent, name = self.enter(root, path, making=True)
        try:
            if kind == "folder":
                with suppress(FileExistsError):
                    os.mkdir(name, mode | 0o700, dir_fd=parent)
                return
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=parent)
            if kind == "link":
                os.symlink(os.fsdecode(data), name, dir_fd=parent)
                return
            with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=parent), "wb", 0) as file:
                file.write(data)
                os.utime(file.fileno(), ns=(mtime_ns, mtime_ns))
        finally:
            os.close(parent)

    def enter(self, root: int, path: str, making: bool = False) -> tuple[int, str]:
        """Opens the folder of a path, and gives it with the path's last name."""
        *folders, name = path.split("/")
        if {"", ".", ".."} & {*folders, name}:
            raise OSError(f"{path} leads out of its folder")
        fd = os.open(self.roots[root], os.O_RDONLY | os.O_DIRECTORY)
        for folder in folders:
            try:
                if making:
                    with suppress(FileExistsError):
                        os.mkdir(folder, dir_fd=fd)
                inner = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=fd)
            finally:
                os.close(fd)
            fd = inner
        return fd, name


KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
