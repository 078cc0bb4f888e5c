"""The embedded databases that a standby has from before its fork.

A SQLite connection may believe in locks and a transaction that were the dead guest's. It cannot just be left, because a
new connection to the same file would share its bookkeeping, so it is closed without touching the file. A DuckDB in
memory is whole, but would wait for its threads for ever.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from .descriptors import Held

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HEADER = b"SQLite format 3\0"
COMPANIONS = ("-journal", "-wal", "-shm")
DUCKDB_POOLS = "SELECT name, value FROM duckdb_settings() WHERE name IN ('threads', 'async_threads')"
PROT_READ_WRITE, MAP_PRIVATE_FIXED_ANONYMOUS = 0x3, 0x32


def owner_of(path: str) -> str:
    """The database that this file accompanies, or the file itself."""
    path = path.removesuffix(" (deleted)")
    return next((path.removesuffix(end) for end in COMPANIONS if path.endswith(end)), path)


def restart_duckdb(connections: list[Any]) -> list[Any]:
    """Changing the number of threads starts new ones. Closes and gives the connections that refuse it."""
    duckdb = sys.modules["duckdb"]
    refusing = []
    for connection in {id(each): each for each in (*connections, duckdb.default_connection())}.values():
        try:
            with connection.cursor() as cursor:
                for name, value in cursor.execute(DUCKDB_POOLS).fetchall():
                    for number in (int(name == "threads"), int(value)):
                        cursor.execute(f"SET {name} = {number}").execute("SELECT 1")
        except duckdb.ConnectionException:
            pass  # It was closed already.
        except duckdb.Error:
            connection.close()
            refusing.append(connection)
    return refusing


def close_sqlite(connections: list[Any], cursors: list[Any], stale: list[Held]) -> list[Any]:
    """Gives those that used the `stale` descriptors, which must be closed so that every read and write fails."""
    paths = {owner_of(each.path) for each in stale if each.is_file}
    if not connections or not paths:
        return []
    if sys.platform == "linux":
        _detach_indexes(paths)
    doomed = [connection for connection in connections if _uses(connection, paths)]
    # A connection that believes itself the last would delete the log, and with it the dead cell's commits.
    logs = [log for path in paths if _link(log := f"{path}-wal", f"{log}-kept")]
    base = sys.modules["_sqlite3"]
    for connection in doomed:
        try:
            base.Connection.cursor(connection)
        except base.ProgrammingError:  # Another thread made it. Starting it afresh closes its file, and makes it ours.
            base.Connection.__init__(connection, ":memory:")
    for cursor in cursors:  # One with rows to give would keep its connection open.
        with suppress(Exception):
            if any(cursor.connection is connection for connection in doomed):
                base.Cursor.close(cursor)
    for connection in doomed:
        with suppress(Exception):
            base.Connection.close(connection)
    for log in logs:
        _link(f"{log}-kept", log)
        os.unlink(f"{log}-kept")
    return doomed


def _uses(connection: Any, paths: set[str]) -> bool:
    base = sys.modules["_sqlite3"]
    try:
        factory, connection.text_factory = connection.text_factory, os.fsdecode
        try:
            rows = base.Cursor(connection).execute("PRAGMA database_list").fetchall()
        finally:
            connection.text_factory = factory
    except Exception as error:
        return "closed" not in str(error)
    return any(file and os.path.realpath(file) in paths for _, _, file in rows)


def _detach_indexes(paths: set[str]) -> None:
    """The index of a write-ahead log is memory shared with other processes. This puts private pages in its place."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        rows = [line.rstrip("\n").split(None, 5) for line in maps if "-shm" in line]
    for span, *_, path in rows:
        if owner_of(path) in paths:
            import ctypes

            start, end = (int(address, 16) for address in span.split("-"))
            numbers = (start, end - start, PROT_READ_WRITE, MAP_PRIVATE_FIXED_ANONYMOUS, -1, 0)
            ctypes.CDLL(None).mmap(*map(ctypes.c_long, numbers))


def _link(source: str, target: str) -> bool:
    try:
        os.link(source, target)
    except OSError:
        return False
    return True
