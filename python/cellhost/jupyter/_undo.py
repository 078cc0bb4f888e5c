"""`%undo` and `%redo`. They are the kernel's own, as a cell cannot take back the interpreter that runs it."""

from __future__ import annotations

import re

from .._errors import CellhostError
from .._session import AsyncSession
from ..types import Undo

# Jupyter writes these while cells run, and history would count that as the cell's work. The first also matches the
# copy that it makes during a save. A kernel cannot tell which notebooks are open, or that its own was renamed.
JUPYTER_FILES = ["*.ipynb", "**/.ipynb_checkpoints/**", ".jupyter_ystore.db*"]

MAX_LISTED_FILES = 50


def is_command(code: str) -> bool:
    return re.match(r"\s*%(undo|redo)\b", code) is not None


async def run_command(session: AsyncSession, code: str) -> Undo:
    name, *words = code.split()
    counts = [word for word in words if word not in ("--dry-run", "--force")]
    dry_run, force = "--dry-run" in words, "--force" in words
    if "\n" not in code.strip():
        if name == "%redo" and not counts and not force:
            return await session.redo(dry_run=dry_run)
        if name == "%undo" and re.fullmatch(r"([1-9][0-9]{0,8})?", " ".join(counts)):
            return await session.undo(cells=int(counts[0]) if counts else 1, dry_run=dry_run, force=force)
    usage = "Write %undo [COUNT] [--dry-run] [--force] or %redo [--dry-run], alone in its cell."
    raise CellhostError("invalid_argument", usage)


def describe(undo: Undo) -> str:
    more = len(undo.files) - MAX_LISTED_FILES
    lines = [
        *undo.notices,
        *(f"  {file.change:8} {file.path!r}" for file in undo.files[:MAX_LISTED_FILES]),
        *([f"  and {more} more"] if more > 0 else []),
        "Notebooks (*.ipynb) are not covered, and stay as they are.",
    ]
    return "".join(f"{line}\n" for line in lines)
