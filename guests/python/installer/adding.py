"""Moves downloaded packages into the workspace, all of them or none."""

import csv
import fcntl
import json
import os
import re
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

from installed import by_name


@contextmanager
def draft_of(target: Path) -> Iterator[Path]:
    """A copy of the folder to make changes in. It takes the folder's place only if they all succeed."""
    draft, old = (target.with_name(f".{target.name}.{ending}") for ending in ("new", "old"))
    target.parent.mkdir(parents=True, exist_ok=True)
    (target.parent / ".gitignore").write_text("*\n")
    fcntl.flock(os.open(target.parent, os.O_RDONLY), fcntl.LOCK_EX)

    def tidy() -> None:
        if old.exists() and not target.exists():
            old.rename(target)
        for leftover in (draft, old):
            shutil.rmtree(leftover, ignore_errors=True)

    tidy()  # After an install that was killed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        if target.exists():
            skipped = shutil.ignore_patterns("*.pyc.*")  # A session is writing these now.
            shutil.copytree(target, draft, symlinks=True, ignore=skipped, copy_function=link_or_copy)
        draft.mkdir(exist_ok=True)
        yield draft
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if target.exists():
            target.rename(old)
        draft.rename(target)
    finally:
        tidy()


def link_or_copy(source: str, copy: str) -> None:
    try:
        os.link(source, copy)
    except OSError:  # Some file systems have no links, and the first Landlock allows none across folders.
        shutil.copy2(source, copy)


def add_python(stage: Path, target: Path, own: list[str]) -> Iterator[str]:
    """`own` names the workspace's projects, which an index's package must not stand in for."""
    present, ours = by_name(sys.path), by_name([str(target)])
    for name, new in by_name([str(stage)]).items():
        if name in own or (name in present and present[name].version == new.version):
            continue
        if name in ours:
            for file in list(files_of(ours[name])):
                remove_file(target / file, target)
        for file in files_of(new):
            copy_file(stage / file, target / file, is_script=file.parts[0] == "bin")
        yield f"{name}=={new.version}"


def files_of(distribution: metadata.Distribution) -> Iterator[Path]:
    for row in csv.reader((distribution.read_text("RECORD") or "").splitlines()):
        # pip records scripts and data as they lay before it moved them into the target.
        yield Path(*(part for part in Path(row[0]).parts if part not in ("..", "/")))


def remove_file(path: Path, target: Path) -> None:
    path.unlink(missing_ok=True)
    shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
    for folder in path.parents:
        if folder == target or not folder.is_dir() or any(folder.iterdir()):
            break
        folder.rmdir()


def copy_file(source: Path, copy: Path, is_script: bool) -> None:
    if not source.is_file():
        return
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.unlink(missing_ok=True)  # It is a link to the file that sessions are using.
    shutil.copy(source, copy)
    if is_script:
        copy.write_bytes(re.sub(rb"\A#!.*python.*", b"#!/usr/bin/env python3", copy.read_bytes()))


def add_node(stage: Path, target: Path) -> Iterator[str]:
    asked = json.loads((stage / "package.json").read_bytes())["dependencies"]
    modules = stage / "node_modules"
    for manifest in [*modules.glob("[!.@]*/package.json"), *modules.glob("@*/*/package.json")]:
        name = manifest.parent.relative_to(modules).as_posix()
        place = target / "node_modules" / name
        # The others are peers, of which the one already there may be in use.
        if name in asked or not place.exists():
            shutil.rmtree(place, ignore_errors=True)
            shutil.copytree(manifest.parent, place, symlinks=True)
            yield f"{name}@{json.loads(manifest.read_bytes())['version']}"
    for script in modules.glob(".bin/*"):
        link = target / "node_modules/.bin" / script.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(script.readlink())
