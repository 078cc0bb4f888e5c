"""folding_disk.py BACKING MOUNT shows BACKING at MOUNT as a Mac's disk would: names are kept as they were given, and
found whatever their case and Unicode normalization.

It speaks the kernel's protocol (linux/fuse.h) itself. Bindings such as fusepy name every file by its path, so they
cannot `fstat` an open file whose folder was removed, and they show `.fuse_hidden` files that no Mac has.
"""

import errno
import os
import resource
import socket
import stat
import subprocess
import sys
import unicodedata
from struct import pack, unpack_from

MAX_WRITE_BYTES = 128 * 1024
SECOND = 10**9
# fmt: off
OPERATIONS = {
    1: "lookup", 2: "forget", 3: "getattr", 4: "setattr", 5: "readlink", 6: "symlink", 8: "mknod", 9: "mkdir",
    10: "unlink", 11: "rmdir", 12: "rename", 13: "link", 14: "open", 15: "read", 16: "write", 17: "statfs",
    18: "release", 26: "init", 27: "opendir", 28: "readdir", 29: "release", 35: "create", 42: "batch_forget",
}
# fmt: on
UNANSWERED = {2, 36, 42}


def fold(name):
    return unicodedata.normalize("NFD", os.fsdecode(name)).casefold()


def spelling(folder, name):
    """The name as the folder has it, or as given if it has no such name."""
    if os.access(name, os.F_OK, dir_fd=folder, follow_symlinks=False):
        return name
    wanted = fold(name)
    return next((each for each in os.listdir(path_of(folder)) if fold(each) == wanted), name)


def path_of(fd):
    return b"/proc/self/fd/%d" % fd


def attributes(s):
    times = [divmod(ns, SECOND) for ns in (s.st_atime_ns, s.st_mtime_ns, s.st_ctime_ns)]
    seconds, nanoseconds = zip(*times, strict=True)
    rest = (s.st_mode, s.st_nlink, s.st_uid, s.st_gid, s.st_rdev, s.st_blksize, 0)
    return pack("3Q3q10I", s.st_ino, s.st_size, s.st_blocks, *seconds, *nanoseconds, *rest)


class Disk:
    """Each operation gets the descriptor of its node and the request's body, and gives the body of the answer."""

    def __init__(self, backing):
        self.root = os.open(backing, os.O_PATH)
        self.fds = {}  # By inode number and whether the name was spelled otherwise.
        self.nodes = {}  # By descriptor, which is also the node's id: its key in `fds`, and the kernel's references.
        self.listings = {}

    def entry(self, folder, name):
        # Linux skips a rename between two names of one node, so another spelling has to be another node.
        real = spelling(folder, name)
        stats = os.lstat(real, dir_fd=folder)
        key = (stats.st_ino, real != name)
        if key not in self.fds:
            self.fds[key] = os.open(real, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
        fd = self.fds[key]
        self.nodes.setdefault(fd, [key, 0])[1] += 1
        # The kernel may cache nothing, since it does not know which names are the same.
        return pack("4Q2I", fd, 0, 0, 0, 0, 0) + attributes(stats)

    def init(self, _, body):
        big_writes = 1 << 5
        return pack("4I2H2I36x", 7, 26, unpack_from("3I", body)[2], big_writes, 0, 0, MAX_WRITE_BYTES, 1)

    def lookup(self, folder, body):
        return self.entry(folder, body[:-1])

    def forget(self, fd, body):
        if node := self.nodes.get(fd):
            node[1] -= unpack_from("Q", body)[0]
            if node[1] == 0:
                os.close(self.fds.pop(self.nodes.pop(fd)[0]))

    def batch_forget(self, _, body):
        for at in range(8, len(body), 16):
            self.forget(unpack_from("Q", body, at)[0], body[at + 8 : at + 16])

    def getattr(self, fd, _):
        return bytes(16) + attributes(os.fstat(fd))

    def setattr(self, fd, body):
        valid, _, handle, size, _, atime, mtime, _, atime_ns, mtime_ns, _, mode, _, uid, gid = unpack_from(
            "2I3Q3q7I", body
        )
        if valid & 1:
            os.chmod(path_of(fd), stat.S_IMODE(mode))
        if valid & 6:
            os.chown(path_of(fd), uid if valid & 2 else -1, gid if valid & 4 else -1)
        if valid & 8:
            os.truncate(handle if valid & 64 else path_of(fd), size)
        if valid & 48:
            old = os.fstat(fd)
            accessed = atime * SECOND + atime_ns if valid & 16 else old.st_atime_ns
            os.utime(path_of(fd), ns=(accessed, mtime * SECOND + mtime_ns if valid & 32 else old.st_mtime_ns))
        return self.getattr(fd, body)

    def readlink(self, fd, _):
        return os.readlink(b"", dir_fd=fd)

    def symlink(self, folder, body):
        name, target, _ = body.split(b"\0")
        os.symlink(target, name, dir_fd=folder)
        return self.entry(folder, name)

    def mknod(self, folder, body):
        os.mknod(body[16:-1], *unpack_from("2I", body), dir_fd=folder)
        return self.entry(folder, body[16:-1])

    def mkdir(self, folder, body):
        os.mkdir(body[8:-1], unpack_from("I", body)[0], dir_fd=folder)
        return self.entry(folder, body[8:-1])

    def link(self, folder, body):
        os.link(path_of(unpack_from("Q", body)[0]), body[8:-1], dst_dir_fd=folder)
        return self.entry(folder, body[8:-1])

    def unlink(self, folder, body):
        os.unlink(spelling(folder, body[:-1]), dir_fd=folder)

    def rmdir(self, folder, body):
        os.rmdir(spelling(folder, body[:-1]), dir_fd=folder)

    def rename(self, folder, body):
        to = self.fd_of(unpack_from("Q", body)[0])
        old, new, _ = body[8:].split(b"\0")
        replaced = spelling(to, new)
        os.rename(spelling(folder, old), replaced, src_dir_fd=folder, dst_dir_fd=to)
        os.rename(replaced, new, src_dir_fd=to, dst_dir_fd=to)

    def open(self, fd, body):
        return pack("Q8x", os.open(path_of(fd), unpack_from("I", body)[0] & os.O_ACCMODE))

    def create(self, folder, body):
        flags, mode = unpack_from("2I", body)
        handle = os.open(body[16:-1], flags & ~os.O_APPEND, mode, dir_fd=folder)
        return self.entry(folder, body[16:-1]) + pack("Q8x", handle)

    def read(self, _, body):
        handle, offset, size = unpack_from("2QI", body)
        return os.pread(handle, size, offset)

    def write(self, _, body):
        handle, offset = unpack_from("2Q", body)
        return pack("I4x", os.pwrite(handle, body[40:], offset))

    def release(self, _, body):
        (handle,) = unpack_from("Q", body)
        self.listings.pop(handle, None)
        os.close(handle)

    def opendir(self, fd, _):
        return pack("Q8x", os.open(path_of(fd), os.O_RDONLY))

    def readdir(self, fd, body):
        handle, offset, size = unpack_from("2QI", body)
        if offset == 0:
            names = [b".", b"..", *os.listdir(path_of(fd))]
            self.listings[handle] = [(name, os.lstat(name, dir_fd=fd)) for name in names]
        answer = b""
        for following, (name, stats) in enumerate(self.listings[handle][offset:], offset + 1):
            record = pack("2Q2I", stats.st_ino, following, len(name), stats.st_mode >> 12) + name
            record += bytes(-len(record) % 8)
            if len(answer) + len(record) > size:
                break
            answer += record
        return answer

    def statfs(self, _, __):
        s = os.statvfs(path_of(self.root))
        return pack("5Q3I28x", s.f_blocks, s.f_bfree, s.f_bavail, s.f_files, s.f_ffree, s.f_bsize, 255, s.f_frsize)

    def fd_of(self, node):
        return self.root if node == 1 else node


def serve(device, disk):
    while True:
        request = os.read(device, MAX_WRITE_BYTES + 4096)
        _, code, unique, node = unpack_from("2I2Q", request)
        # The kernel does without what is refused as not implemented, and keeps the locks itself.
        answer, error = b"", errno.ENOSYS
        try:
            if code in OPERATIONS:
                answer, error = getattr(disk, OPERATIONS[code])(disk.fd_of(node), request[40:]) or b"", 0
        except OSError as failure:
            error = failure.errno
        try:
            if code not in UNANSWERED:
                os.write(device, pack("IiQ", 16 + len(answer), -error, unique) + answer)
        except FileNotFoundError:
            pass  # The process that asked was killed.


def main(backing, mount):
    os.umask(0)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    # With auto_unmount, fusermount3 stays and unmounts when its socket closes, however this process ends.
    ours, theirs = socket.socketpair()
    environment = {**os.environ, "_FUSE_COMMFD": str(theirs.fileno())}
    subprocess.Popen(["fusermount3", "-o", "auto_unmount", "--", mount], env=environment, pass_fds=[theirs.fileno()])
    theirs.close()
    devices = socket.recv_fds(ours, 1, 1)[1]
    if not devices:
        sys.exit(1)
    print("mounted", flush=True)
    try:
        serve(devices[0], Disk(backing))
    except OSError as failure:
        if failure.errno != errno.ENODEV:
            raise


if __name__ == "__main__":
    main(*sys.argv[1:])
