"""Runs a program and answers for every process below it.

As a subreaper it inherits whatever a dead parent leaves, so nothing escapes through `setsid`. When the host's end
of the control socket closes, as it does after kill -9, it ends them all.

Usage: main.py [KEY=VALUE]... -- PROGRAM [ARG]...; docs/protocol.md lists the keys and the control lines.
"""

from __future__ import annotations

import _signal as signal  # pyright: ignore[reportMissingImports] - `signal` imports enum, a third of our start-up
import _thread
import os
import select
import sys
import time

import tree
from commands import Commands
from drains import Drains
from guest_processes import Guests
from limits import Limits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from own_files import OwnFiles

MAIN, SIDE, CONTROL = 3, 4, 5
PR_SET_CHILD_SUBREAPER = 36
PR_SET_PDEATHSIG = 1

_telling = _thread.allocate_lock()


def main() -> None:
    split = sys.argv.index("--")
    options: dict[str, list[str]] = {}
    for pair in sys.argv[1:split]:
        key, _, value = pair.partition("=")
        options.setdefault(key, []).append(value)

    os.set_inheritable(CONTROL, False)
    close_inherited(after=int(options.get("listing", [CONTROL])[0]))
    if os.getpid() != 1 and "listing" not in options:  # The first process of a namespace is its reaper already.
        prctl(PR_SET_CHILD_SUBREAPER, 1)
    exits, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    signal.signal(signal.SIGCHLD, lambda *_: None)

    # Once a killed host's folder has been cleared away, its name may be another session's.
    scratch = {path: os.stat(path) for path in options.get("remove", [])}
    supervisor = Supervisor(sys.argv[split + 1 :], options)
    supervisor.start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        supervisor.serve(exits)
    finally:
        supervisor.end_all()
        own = [path for path, was in scratch.items() if os.path.exists(path) and os.path.samestat(was, os.stat(path))]
        if own and os.path.exists("/bin/rm"):  # Importing shutil would hold up every close.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # In a sandbox it cannot remove the mount points themselves.
            os.execv("/bin/rm", ["rm", "-rf", "--", *own])


class Supervisor:
    def __init__(self, argv: list[str], options: dict[str, list[str]]) -> None:
        self.argv, self.options = argv, options
        self.programs: list[int] = []
        self.tree = tree.Tree()
        if "listing" in options:
            from listing import ListedTree

            self.tree = ListedTree(int(options["listing"][0]), self.programs)
        self.drains = Drains()
        self.commands = Commands(self.tree, self.drains, tell)
        self.guests = Guests(self.tree, self.adopt_output, self.commands.owned)
        memory, processes = (int(options.get(key, [0])[0]) for key in ("memory", "processes"))
        self.limits = Limits(self.guests, memory, processes, options.get("tmpfs", []))
        self.began_ns = time.time_ns()
        self.has_restarted = False
        self.packer: OwnFiles | None = None
        self.outputs = [make_fifo(path) for path in options.get("fifo", [])]
        self.exit_logs = [os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND) for path in options.get("exits", [])]

    def start(self) -> None:
        executed, until_exec = os.pipe()
        program = os.fork()
        if program == 0:
            try:
                become(self.argv, self.outputs, self.options)
            except Exception as error:
                tell("unstarted", " ".join(str(error).split()))
            os._exit(127)
        os.close(until_exec)
        os.read(executed, 1)  # Before this the program has no process group to signal.
        os.close(executed)
        if not self.outputs:
            # A program's reader sees the end of its output, and its writer a broken pipe, only once we let go too.
            null = os.open(os.devnull, os.O_RDWR)
            os.dup2(null, 0)
            os.dup2(null, 1)
        self.programs.append(program)
        self.guests.started(program)
        tell("started", program)

    def serve(self, exits: int) -> None:
        pending = b""
        while True:
            readers = [CONTROL, exits, *self.drains.pipes, *self.commands.readers()]
            readable, writable, _ = select.select(readers, self.commands.writers(), [], self.limits.wait())
            self.drains.drain(readable)
            self.commands.pump(readable, writable)
            if exits in readable:
                os.read(exits, 4096)
                self.reap()
            if CONTROL in readable:
                try:
                    data = os.read(CONTROL, 65536)
                except ConnectionError:
                    return
                if not data:
                    return
                *lines, pending = (pending + data).split(b"\n")
                for line in lines:
                    answer = self.obey(*line.decode().split())
                    tell("ok", "yes" if answer is True else answer or "")
            if exceeded := self.limits.check():
                tell("limit", exceeded)
                self.limits.enforce()
            # A guest has a standby to take its place. Any other program's end is the end of the job.
            if not self.guests.pid and not self.outputs:
                return

    def obey(self, verb: str, *words: str) -> bool | str | None:
        guests = self.guests
        if verb == "restart":
            self.has_restarted = True
            discard_input(words[0].encode())
            return self.start()
        if verb == "spawn":
            return self.spawn(*words)
        if verb == "feed":
            return self.commands.feed(*words)
        if verb == "stop":
            return self.commands.stop(int(words[0]), words[1])
        if verb == "pack":
            _thread.start_new_thread(self.pack, (self.own_files(), "".join(words)))
            return None
        if verb == "unpack":
            return self.unpack(*words)
        numbers = [int(word) for word in words]
        if verb in ("watch", "interrupt", "kill"):
            guests.note_cell(*numbers)
        if verb == "watch":
            self.limits.wake()
        elif verb == "interrupt":
            guests.interrupt()
        elif verb == "kill":
            guests.kill_cell()
            self.reap()
        elif verb == "terminate":
            for program in self.programs:
                tree.send(-program, signal.SIGTERM)
        elif verb == "mark":
            guests.mark()
        elif verb == "wake":
            return guests.signal_standby(numbers[0], signal.SIGRTMAX)
        elif verb == "promote":
            guests.promote(numbers[0])
        elif verb == "end":
            for pid in numbers:
                guests.signal_standby(pid, signal.SIGKILL)
        elif verb == "end-others":
            guests.end_standbys_except(numbers)
        elif verb == "weigh":
            _thread.start_new_thread(self.weigh, (numbers[0], numbers[1:]))

    def spawn(self, name: str, spec: str) -> str:
        """Gives the command's pid, or a word for why there is none."""
        try:
            pid = self.commands.start(name, spec, lambda: confine(self.options))
        except OSError as error:
            return str(error.strerror).replace(" ", "_")
        if "listing" in self.options:
            self.programs.append(pid)
        self.limits.wake()
        return str(pid)

    def own_files(self) -> OwnFiles:
        from own_files import OwnFiles

        self.packer = self.packer or OwnFiles(self.options["keep"], self.options["spool"][0], self.began_ns)
        return self.packer

    def pack(self, files: OwnFiles, known: str) -> None:
        from binascii import b2a_base64

        try:
            digest, left = files.pack(known)
        except Exception:  # The disk is full, or folders are nested too deeply.
            digest, left = "", files.roots
        tell("packed", digest or "none", b2a_base64(os.fsencode("\0".join(it[:300] for it in left))).decode().strip())

    def unpack(self, digest: str) -> bool | str:
        """An interpreter that takes another's place finds the files there."""
        try:
            return "used" if self.has_restarted else digest == "none" or self.own_files().unpack(digest)
        except Exception:
            return False

    def weigh(self, limit: int, standbys: list[int]) -> None:
        tell("weighed", "yes" if self.guests.outweigh(limit, standbys) else "")

    def adopt_output(self) -> None:
        if self.outputs and "listing" not in self.options:
            processes = self.tree.descendants()
            read_by_us = self.commands.owned(processes)
            self.drains.adopt([each for each in processes if each.pid not in read_by_us], self.guests.pid)

    def end_all(self) -> None:
        self.tree.kill(lambda processes: processes)
        if "listing" in self.options:  # There is no listing once the host has died.
            for group in {*self.programs, *getattr(self.tree, "groups", ())}:
                tree.send(-group, signal.SIGKILL)
        self.reap()

    def reap(self) -> None:
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if pid == 0:
                return
            if pid == self.guests.pid:
                self.guests.pid = 0
                self.adopt_output()
            self.commands.ended(pid)
            for log in self.exit_logs:  # A guest that has taken over asks here about the children of the last.
                try:
                    os.write(log, b"\n%d %d\n" % (pid, status))
                except OSError:
                    pass
            if os.WIFSIGNALED(status):
                tell("killed", pid, os.WTERMSIG(status))
            else:
                tell("exited", pid, os.WEXITSTATUS(status))


def close_inherited(after: int) -> None:
    """Whatever started the host may have left it descriptors, which would be a way out of any sandbox."""
    try:
        highest = max(map(int, os.listdir("/proc/self/fd" if sys.platform == "linux" else "/dev/fd")))
    except OSError:
        highest = 1023
    os.closerange(after + 1, highest + 1)


def make_fifo(path: str) -> int:
    """Gives the writing end. A reading end stays open too, so that no open or write depends on the host."""
    os.mkfifo(path, 0o600)
    os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    return os.open(path, os.O_WRONLY)


def become(argv: list[str], outputs: list[int], options: dict[str, list[str]]) -> None:
    for fd, output in enumerate(outputs, start=1):
        os.dup2(output, fd)
        os.set_blocking(fd, True)
    confine(options)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        raise RuntimeError(f"{argv[0]}: {error.strerror}") from None


def confine(options: dict[str, list[str]]) -> None:
    """Readies a new child for the program that it is about to run."""
    os.setsid()
    signal.set_wakeup_fd(-1)
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGTERM):
        signal.signal(ignored, signal.SIG_DFL)
    if os.getppid() != 1 and "listing" not in options:
        prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if "fifo" in options:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would hold up the rollback.
    if "landlock" in options:
        import landlock

        landlock.apply(options["landlock"])


def discard_input(token: bytes) -> None:
    """Drops what the host had sent to a guest that is now dead. The host sends no more until it hears from us."""
    while select.select([SIDE], [], [], 0)[0] and os.read(SIDE, 65536):
        pass
    tail = b""
    while not tail.endswith(token + b"\n") and select.select([MAIN], [], [], 10)[0]:
        tail = tail[-len(token) :] + (os.read(MAIN, 65536) or sys.exit())


def tell(*words: object) -> None:
    line = " ".join(map(str, words)).encode(errors="replace") + b"\n"
    try:
        with _telling:
            while line:
                line = line[os.write(CONTROL, line) :]
    except ConnectionError:
        pass  # The host is gone, which the next read shows.


def prctl(option: int, value: int) -> None:
    import libc

    libc.call("prctl", option, value, 0, 0, 0)
