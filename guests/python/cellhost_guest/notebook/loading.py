"""`%load`, which in a notebook puts code into the editor and does not run it. Here the editor is the output."""

from __future__ import annotations

import argparse
import ast
import inspect
import os
import shlex
from importlib.util import decode_source

from .. import notices
from .invocation import Invocation, UsageError


def load(magic: Invocation) -> None:
    print(_source(magic).rstrip("\n"))
    if magic.name != "%pycat":
        notices.add(f"As in a notebook, {magic.name} gives the code and does not run it. `%run -i path` runs a file.")


def _source(magic: Invocation) -> str:
    parser = argparse.ArgumentParser(add_help=False)
    for option in ("-r", "-s"):
        parser.add_argument(option, nargs="?")
    for option in ("-n", "-y"):
        parser.add_argument(option, action="store_true")
    options, words = parser.parse_known_args(shlex.split(magic.expanded(), comments=True))
    if len(words) != 1 or "://" in words[0]:
        raise UsageError(f"{magic.name} takes one file, or after -n the name of a function, class or module.")
    if options.n:
        text = inspect.getsource(eval(words[0], magic.scope))
    else:
        path = os.path.expanduser(words[0])
        with open(f"{path}.py" if not os.path.isfile(path) and os.path.isfile(f"{path}.py") else path, "rb") as file:
            text = decode_source(file.read())
    if options.s:
        text = "\n\n".join(_definition(text, name.strip()) for name in options.s.split(","))
    if options.r:
        text = "\n".join(_lines(text, span) for span in options.r.replace(",", " ").split())
    return text


def _definition(text: str, name: str) -> str:
    for node in reversed(ast.parse(text).body):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) and node.name == name:
            return _lines(text, f"{[*node.decorator_list, node][0].lineno}-{node.end_lineno}")
    raise UsageError(f"The code has no function or class {name}.")


def _lines(text: str, span: str) -> str:
    """Lines count from 1. `2-4` includes its last, and `2:4` does not."""
    first, sign, last = span.partition(":" if ":" in span else "-")
    if not (first + last).isdecimal():
        raise UsageError(f"A range of lines is written like 5, 5-9 or 5:10, and not {span}.")
    stop = (int(last) - (sign == ":") if last else None) if sign else int(first)
    return "\n".join(text.split("\n")[int(first or 1) - 1 : stop])
