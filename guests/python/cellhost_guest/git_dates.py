"""A commit's id depends on its dates, so a command that commits is given a recorded time."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress

from . import recorded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NAMES = ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE")
_SHELL = re.compile(r"(.*/)?(ba|da|z)?sh")
_COMMITS = re.compile(
    r"""(?:^|[\s;&|(`/]|-\w*c ['"])git\s(?:[^;&|\n]{0,1000}\s)?"""
    r"(?:am|cherry-pick|commit|commit-tree|merge|notes|pull|rebase|revert|stash|subtree|tag)(?![\w./-])"
)
# Here-documents, escapes, quotes and comments, in which `&` is only a letter.
_TEXT = re.compile(r"""<<-?\s*['"]?(\w+).*?\n\s*\1\b|\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#[^\n]*""", re.DOTALL)
_BACKGROUND = re.compile(r"(?<![&|<>])&(?![&>])")


def missing_dates(argv: Sequence[str], env: Mapping[Any, Any]) -> dict[str, str]:
    """What to add to the command's environment. Without a zone in the date, git takes the command's own."""
    names = [name for name in _NAMES if name not in map(os.fsdecode, env)]
    now = recorded.git_clock() if names and _commits(argv) else None
    return {} if now is None else dict.fromkeys(names, f"@{now // 10**9}")


def _commits(argv: Sequence[str]) -> bool:
    """What a shell leaves running would keep the date for good, so a script with `&` does not count."""
    if not _SHELL.fullmatch(argv[0]):
        return bool(_COMMITS.search(" ".join(re.sub(r"[^\w./-]", "_", word) for word in argv)))
    if argv[-1].startswith("bash --norc "):  # This is how `%%bash` wraps its script.
        with suppress(ValueError):
            argv = shlex.split(argv[-1])
    script = " ".join(argv[1:]).replace("\\\n", " ")
    return bool(_COMMITS.search(script)) and not _BACKGROUND.search(_TEXT.sub("_", script))
