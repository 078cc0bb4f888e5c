"""Finds Node, and the host program that it runs."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from ._errors import CellhostError

_BUNDLED = Path(__file__).parent / "_host"
HOST = _BUNDLED if _BUNDLED.is_dir() else Path(__file__).resolve().parents[2]
ADVICE = "Install it from https://nodejs.org/en/download, or give the path of one in CELLHOST_NODE."


def host_command() -> list[str]:
    """The start of the command line that runs `cellhost`."""
    needed = json.loads((HOST / "package.json").read_bytes())["engines"]["node"].removeprefix(">=")
    chosen = os.environ.get("CELLHOST_NODE")
    problem = f"CELLHOST_NODE is {chosen}, which is not a program" if chosen else "there is no `node` on PATH"
    if node := shutil.which(chosen or "node"):
        version = subprocess.run([node, "--version"], capture_output=True, text=True).stdout.strip()
        if version.startswith("v") and _numbers(version) >= _numbers(needed):
            return [node, str(HOST / "dist" / "cli.js")]
        problem = f"{node} is {version or 'not working'}"
    raise CellhostError("no_interpreter", f"cellhost needs Node {needed} or later, and {problem}. {ADVICE}")


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
