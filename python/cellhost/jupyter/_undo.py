"""`%undo` and `%redo`. They are the kernel's own, as a cell cannot take back the interpreter that runs it."""

from __future__ import annotations

import ast
import re
import warnings
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

from .._errors import CellhostError
from .._session import AsyncSession
from ..types import Undo

# Jupyter writes these while cells run, and history would count that as the cell's work. A kernel cannot tell which
# notebooks are open, or that its own was renamed.
NOTEBOOKS = ["*.ipynb"]
JUPYTER_FILES = [".~*.ipynb", "**/.ipynb_checkpoints/**", ".jupyter_ystore.db*"]

MAX_LISTED_FILES = 50
USAGE = "%undo [COUNT | --to ID] [--only files|variables] [--dry-run] [--force] or %redo [--dry-run]"

_WORD = re.compile(
    r" (?:(?P<cells>[1-9]\d{0,8})|--to (?P<to>\d{1,9})|--only (?P<only>files|variables)"
    r"|(?P<dry_run>--dry-run)|(?P<force>--force))(?= |$)"
)


def is_command(code: str) -> bool:
    """Also on a later line, unless that is within a string or an expression."""
    if not re.search(r"^\s*%(undo|redo)\b", code, re.MULTILINE):
        return False
    try:
        python = TransformerManager().transform_cell(code)
    except SyntaxError:
        return False
    return re.search(r"^\s*get_ipython\(\)\.run_line_magic\('(undo|redo)'", python, re.MULTILINE) is not None


def without_comments(code: str) -> str:
    """Only for a command, or to see whether there is any code: it does not know strings."""
    return re.sub(r"#[^\r\n]*", "", code).strip()


def syntax_error_in(code: str) -> SyntaxError | None:
    """A cell that cannot start must not become the one that `%undo` takes back. Magics are for the session to judge."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(TransformerManager().transform_cell(code), "<cell>")
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        pass
    return None


async def run_command(session: AsyncSession, code: str) -> Undo:
    code = without_comments(code)
    if "\n" in code:
        raise CellhostError("invalid_argument", "%undo or %redo must be alone in its cell. Nothing was run.")
    name, *words = code.split()
    line = "".join(f" {word}" for word in words)
    found = [(str(each.lastgroup), each[each.lastindex or 0]) for each in _WORD.finditer(line)]
    options: dict[str, Any] = {key: int(it) if it.isdigit() else it.startswith("--") or it for key, it in found}
    if _WORD.sub("", line) or len(options) < len(found) or (name != "%undo" and options.keys() - {"dry_run"}):
        raise CellhostError("invalid_argument", f"Write {USAGE}.")
    try:
        return await (session.undo if name == "%undo" else session.redo)(**options)
    except CellhostError as error:
        if error.code != "cannot_undo":
            raise
        raise CellhostError(error.code, f"{error.message}\nIn a notebook, write {USAGE}.") from None


def describe(undo: Undo) -> str:
    more = len(undo.files) - MAX_LISTED_FILES
    lines = [
        *undo.notices,
        *(f"  {file.change:8} {file.path!r}" for file in undo.files[:MAX_LISTED_FILES]),
        *([f"  and {more} more"] if more > 0 else []),
    ]
    if any(each.path.endswith(".ipynb") for each in undo.left):
        lines.append("If a cell overwrote a notebook, `cellhost restore PATH` in this folder brings it back.")
    return "".join(f"{line}\n" for line in lines)
