"""The text of cells, for tracebacks, `inspect` and skills."""

from __future__ import annotations

import linecache
import re

SOURCES: dict[str, str] = {}
# The dotted names that cells assign to, such as `config.DEBUG`. They outlast the text, for checkpoints.
ASSIGNED: dict[str, None] = {}
_TARGET = re.compile(r"(?<![\w.])(\w+(?:\.\w+)+) *[-+*/|]?=(?!=)")
_SETATTR = re.compile(r"""setattr\(([\w.]+), *["'](\w+)["']""")
# The words on the lines that import, among which are the packages that the user's code has asked for.
IMPORTED: set[str] = set()
# The modules that it puts into `sys.modules` by hand.
STUBBED: set[str] = set()
_STUB = re.compile(r"""sys\.modules(?:\[|\.setdefault\()["']([\w.]+)["'](?:,|\] *=(?!=))""")
# Whether that code has handled descriptors by their numbers.
uses_descriptors = False
_NUMBERING = ("os.open(", "os.pipe(", "os.dup(", "mkstemp", "fileno(")


def note_imports(text: str) -> None:
    global uses_descriptors
    if "import" in text:
        IMPORTED.update(re.findall(r"\w+", " ".join(line for line in text.split("\n") if "import" in line)))
    if "sys.modules" in text:
        STUBBED.update(_STUB.findall(text))
    if "(" in text and any(call in text for call in _NUMBERING):
        uses_descriptors = True


def targets_in(text: str) -> list[str]:
    """The dotted names that this code may assign to."""
    assigned = _TARGET.findall(text) if "=" in text and "." in text else []
    return assigned + [".".join(found) for found in _SETATTR.findall(text)] if "setattr" in text else assigned


def remember(filename: str, text: str) -> None:
    SOURCES[filename] = text
    note_imports(text)
    ASSIGNED.update(dict.fromkeys(targets_in(text)))
    # `splitlines` would also break at a form feed or U+2028, which the compiler does not.
    lines = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")
    linecache.cache[filename] = (len(text), None, [line + "\n" for line in lines], filename)


def forget(filename: str) -> None:
    SOURCES.pop(filename, None)
    linecache.cache.pop(filename, None)
