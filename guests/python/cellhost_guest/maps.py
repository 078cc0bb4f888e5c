"""The files that a cell may have written through a shared memory map, which gives no file event.

Maps are noted as they are made, so a session that has none pays nothing.
"""

from __future__ import annotations

import os
from contextlib import suppress
from functools import wraps

from . import imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The maps of each file, by its inode. A file stays until the end of the cell in which its last map went.
by_inode: dict[int, list[Any]] = {}


def install() -> None:
    imports.after_import("mmap", _adapt_mmap)
    imports.after_import("pyarrow", _adapt_pyarrow)


def take() -> list[int]:
    """The inodes of the files that have been mapped at any time since the last call."""
    inodes = list(by_inode)
    for inode in inodes:
        if not any(map(_is_open, by_inode[inode][:])):
            del by_inode[inode]
    return inodes


def _is_open(reference: Any) -> bool:
    mapped = reference()
    return mapped is not None and not mapped.closed


def _note(mapped: object, file: Any) -> None:
    from weakref import ref

    with suppress(OSError, TypeError):
        references = by_inode.setdefault(os.stat(file).st_ino, [])
        references.append(ref(mapped, references.remove))


def _adapt_mmap(module: Any) -> None:
    def is_writable(
        flags: int = module.MAP_SHARED, prot: int = module.PROT_WRITE, access: int = 0, *_: Any, **__: Any
    ) -> bool:
        if access:
            return access == module.ACCESS_WRITE
        return bool(flags & module.MAP_SHARED and prot & module.PROT_WRITE)

    original = module.mmap

    class mmap(original):
        __slots__ = ()
        __module__, __qualname__, __doc__ = "mmap", "mmap", original.__doc__

        def __new__(cls, fileno: int, length: int, *positional: Any, **named: Any) -> Any:
            mapped = original.__new__(cls, fileno, length, *positional, **named)
            if fileno != -1 and is_writable(*positional, **named):
                _note(mapped, fileno)
            return mapped

    module.mmap = mmap


def _adapt_pyarrow(module: Any) -> None:
    def noting(original: Any) -> object:
        @wraps(original)
        def open_map(path: object, *positional: object, **named: object) -> object:
            mapped = original(path, *positional, **named)
            if mapped.writable():
                _note(mapped, mapped.fileno())
            return mapped

        open_map.__module__ = module.__name__  # It is pickled by name.
        return open_map

    module.memory_map, module.create_memory_map = noting(module.memory_map), noting(module.create_memory_map)
