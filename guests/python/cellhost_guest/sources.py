"""The text of cells, for tracebacks, `inspect` and skills."""

from __future__ import annotations

import linecache
import re

SOURCES: dict[str, str] = {}
# The dotted names that cells assign to, such as `config.DEBUG`. They outlast the text, for checkpoints.
ASSIGNED: dict[str, None] = {}
_TARGET = re.compile(r"(?<![\w.])(\w+(?:\.\w+)+) *[-+*/|]?=(?!=)")


def remember(filename: str, text: str) -> None:
    SOURCES[filename] = text
    if "=" in text and "." in text:
        ASSIGNED.update(dict.fromkeys(_TARGET.findall(text)))
    # `splitlines` would also break at a form feed or U+2028, which the compiler does not.
    lines = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")
    linecache.cache[filename] = (len(text), None, [line + "\n" for line in lines], filename)


def forget(filename: str) -> None:
    SOURCES.pop(filename, None)
    linecache.cache.pop(filename, None)
