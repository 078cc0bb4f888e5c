"""IPython's automagic: in a cell of one line, a magic needs no `%`."""

from __future__ import annotations

import builtins
import re

from ..compiler import COMMANDS
from ..variables import namespace

_ONE_LINE = re.compile(r"(\s*)([a-z_]+)(?:[ \t]+(\S[^\r\n]*))?\s*")
# What follows a variable in a statement, and not a command.
_PYTHON_FOLLOWS = re.compile(r"[=,:(\[]|[-+*/%&|^@<>]+=")
_OPTION_OR_PATH = re.compile(r"-+\w|[/*]+[A-Za-z_.]")
_NEED_NO_ARGUMENT = ("ls", "pwd", "who", "whos")


def with_sign(code: str, is_python: bool) -> str:
    """Gives `code` itself unless it is such a line.

    IPython takes `precision * 2` for a magic too. Here that stays a NameError, since the variable may have been lost.
    """
    line = _ONE_LINE.fullmatch(code)
    if not line or line[2] in namespace or line[2] in vars(builtins):
        return code
    margin, name, rest = line.groups("")
    if is_python:
        is_bare = rest[:1] in ("", "#")
        is_magic = name in _NEED_NO_ARGUMENT if is_bare else name in COMMANDS and _OPTION_OR_PATH.match(rest)
    else:
        from .magics import MAGICS

        is_magic = f"%{name}" in MAGICS and (name in _NEED_NO_ARGUMENT or rest) and not _PYTHON_FOLLOWS.match(rest)
    return f"{margin}%{code[len(margin) :]}" if is_magic else code
