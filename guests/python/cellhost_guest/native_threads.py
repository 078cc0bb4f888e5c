"""The threads of native libraries. A fork can do without those of a few libraries, if they were at rest.

They have no telling names, so a thread is put down to the library in whose code it waits, which its stack shows.
"""

from __future__ import annotations

import os
import sys
import time
from bisect import bisect
from contextlib import suppress

from .threads import TASKS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# test/guest/libraries.test.ts proves each. They start new threads in a fork, but for DuckDB: see databases.py.
FORKABLE = ("libarrow", "libparquet", "libtorch_cpu", "_duckdb", "duckdb.")
DUCKDB = ("_duckdb", "duckdb.")
# These stop their threads for a fork, or are stopped by `Pools`, so one that is left is about to end.
STOPPING = ("libgomp", "libopenblas", "libscipy_openblas", "pypocketfft")
SYSTEM = ("libc.so", "libc-", "libpthread", "libstdc++", "libgcc", "ld-", "libpython", "python")
HARMLESS = (b"jemalloc_bg_thd\n",)
GRPC_THREADS = (b"grpc", b"event_engine")
# futex, read, and restart_syscall for a wait that a signal has disturbed, on x86-64 and arm64.
RESTING_CALLS = (b"202", b"0", b"219") if os.uname().machine == "x86_64" else (b"98", b"63", b"128")
# How long to wait before each further try at a fork, for threads that are finishing off.
PATIENCE_SECONDS = (0.001, 0.004, 0.015, 0.06, 0.2)
STACK_BYTES = 8192
OMP_PAUSE_SOFT = 1

# For each thread at rest: its processor time, and its library.
_resting: dict[int, tuple[int, str]] = {}
_openmp: dict[str, Any] = {}
_modules_at_last_look = 0
# Threads that were at work after the last step too are not waited for as long.
_patience = PATIENCE_SECONDS
# How many stacks a fork would leave free, and how many of those `replace` has filled before.
_stacks_to_fill = _filled = 0


class Pools:
    """The native threads, as they are just before a fork."""

    def __init__(self, python: set[int | None]) -> None:
        global _stacks_to_fill
        self.python = python
        self.obstacle: str | None = None
        _stop_openmp()
        self.times = self._times()
        _stacks_to_fill = _filled + len(self.times) + len(python)

    def has_grpc(self) -> bool:
        """A fork stops its threads in the guest, and starts more in the copy, which abort on its dead descriptors."""
        names = (_read(f"{TASKS}/{thread}/comm") for thread in self.times)
        return "grpc" in sys.modules and any(name.startswith(GRPC_THREADS) for name in names)

    def examine(self, attempt: int) -> float:
        """Call this just after the fork. Sets `obstacle`, and gives how long to wait if another try may do better."""
        global _patience
        after = self._times()
        for thread in _resting.keys() - after.keys():
            del _resting[thread]
        code = None
        libraries = set()
        is_busy = False
        # One that the fork has stopped is no loss, and one that it has started is started in the copy too.
        for thread in self.times.keys() & after.keys():
            used, library = _resting.get(thread, (None, ""))
            if used != after[thread] and library != "harmless":
                code = code or _Code()
                library = "harmless" if _read(f"{TASKS}/{thread}/comm") in HARMLESS else code.waiting_in(thread)
                if library:
                    _resting[thread] = after[thread], library
            if library != "harmless":
                is_busy |= not library or library.startswith(STOPPING) or self.times[thread] != after[thread]
                libraries.add(library)

        unknown = sorted(each for each in libraries if each and not each.startswith(FORKABLE + STOPPING))
        if unknown:
            self.obstacle = f"a library has a pool of native threads ({unknown[0].split('.')[0].lstrip('_')})"
        elif is_busy:
            self.obstacle = "a library's native threads were at work"
        elif after.keys() - self.times.keys() and any(each.startswith(DUCKDB) for each in libraries):
            self.obstacle = "DuckDB's threads and those of another library cannot both be replaced"
        if is_busy and not unknown and attempt < len(_patience):
            return _patience[attempt]
        _patience = PATIENCE_SECONDS[:2] if is_busy else PATIENCE_SECONDS
        return 0

    def _times(self) -> dict[int, int]:
        times = {}
        for thread in set(map(int, os.listdir(TASKS))) - self.python:
            with suppress(OSError):
                times[thread] = time.clock_gettime_ns(~thread << 3 | 6)  # The clock of that thread's processor time.
        return times


def replace() -> None:
    """In a standby that takes over."""
    global _filled
    _resting.clear()
    if "duckdb" not in sys.modules:
        return
    # The C library gives a dead thread's stack, and so its identity, to the next thread. DuckDB joins its threads as it
    # closes, and would then wait for a stranger. So threads that end at once take those places, for DuckDB to join.
    import ctypes

    libc = ctypes.CDLL(None)
    _filled = max(_filled, _stacks_to_fill) + 8  # It keeps a few stacks of ended threads too.
    for _ in range(_filled):
        libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.getpid, None)


def _stop_openmp() -> None:
    """GNU OpenMP hangs in a fork unless its pool is stopped first, and LLVM's spins. Both resume when next needed."""
    global _modules_at_last_look
    if _modules_at_last_look != len(sys.modules):
        _modules_at_last_look = len(sys.modules)
        loaded = {path for *_, path in _Code().spans if os.path.basename(path).startswith(("libgomp", "libomp"))}
        for path in loaded - _openmp.keys():
            import ctypes

            with suppress(OSError, AttributeError):
                _openmp[path] = ctypes.CDLL(path).omp_pause_resource_all
    for pause in _openmp.values():
        pause(OMP_PAUSE_SOFT)


class _Code:
    """Where each library's code is."""

    def __init__(self) -> None:
        rows = (line.split(None, 5) for line in os.fsdecode(_read("/proc/self/maps")).splitlines() if " r-xp " in line)
        self.spans = [(*(int(end, 16) for end in row[0].split("-")), row[-1]) for row in rows]
        self.starts = [span[0] for span in self.spans]

    def waiting_in(self, thread: int) -> str:
        """The innermost library on the stack of a thread that waits. Empty for one that runs."""
        words = _read(f"{TASKS}/{thread}/syscall").split()
        if len(words) < 3:
            return "" if words or not os.path.exists(f"{TASKS}/{thread}") else "unknown"
        try:
            with open("/proc/self/mem", "rb", buffering=0) as memory:
                stack = os.pread(memory.fileno(), STACK_BYTES, int(words[-2], 16))
        except OSError:
            return "unknown"
        for address in (int(words[-1], 16), *memoryview(stack[: len(stack) & ~7]).cast("Q")):
            start, end, path = self.spans[bisect(self.starts, address) - 1]
            if start <= address < end and not (library := os.path.basename(path)).startswith(SYSTEM):
                return "" if library.startswith(FORKABLE) and words[0] not in RESTING_CALLS else library
        return "unknown"


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""
