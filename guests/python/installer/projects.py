"""Makes a project of the workspace usable: its own code importable, and its npm packages found."""

import json
import os
import re
import shutil
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from adding import files_of, remove_file
from installed import by_name

# In a project's `node_modules`: what we put there, and so may replace, and the digest of what was last installed.
LEDGER = ".cellhost.json"


def add_sources(sources: list[dict[str, Any]], target: Path) -> None:
    """Does what an editable install would, without running the project's build code."""
    listing = target / "cellhost-projects.txt"
    roots = listing.read_text().splitlines() if listing.is_file() else []
    ours = by_name([str(target)])
    for source in sources:
        for file in list(files_of(ours[source["name"]])) if source["name"] in ours else []:
            remove_file(target / file, target)
        files = _metadata(source)
        for path, text in files.items():
            _replace(target / path, text, 0o755 if path.startswith("bin/") else 0o644)
        roots += source["roots"]
    _replace(listing, "".join(f"{root}\n" for root in dict.fromkeys(roots)))
    _replace(target / "sitecustomize.py", Path(__file__).with_name("site_hook.py").read_text())


def _metadata(source: dict[str, Any]) -> dict[str, str]:
    info = f"{source['name'].replace('-', '_')}-{source['version']}.dist-info"
    groups = {**source["entryPoints"], "console_scripts": source["scripts"]}
    files = {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {source['name']}\nVersion: {source['version']}\n",
        f"{info}/entry_points.txt": "".join(
            f"[{group}]\n" + "".join(f"{name} = {value}\n" for name, value in entries.items())
            for group, entries in groups.items()
        ),
    }
    for name, value in source["scripts"].items():
        parts = re.fullmatch(r"([\w.]+):((\w+)[\w.]*)", str(value))
        if parts and re.fullmatch(r"\w[\w.-]*", name):
            start = f"#!/usr/bin/env python3\nimport sys\nfrom {parts[1]} import {parts[3]}\n"
            files[f"bin/{name}"] = f"{start}sys.exit({parts[2]}())\n"
    return {**files, f"{info}/RECORD": "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])}


def _replace(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # It is a link to the file that sessions are using.
    path.write_text(text)
    path.chmod(mode)


def has_tree(folder: Path, digest: str) -> bool:
    ledger = _ledger(folder)
    return ledger.get("digest") == digest and all(os.path.lexists(folder / path) for path in ledger.get("paths", []))


def add_tree(stage: Path, folder: Path, project: dict[str, Any]) -> Iterator[str]:
    """Moves npm's tree into the project. A package that the user put there stays, and is reported if it differs."""
    modules = folder / "node_modules"
    if not modules.exists():
        modules.mkdir()
        (modules / ".gitignore").write_text("*\n")
    ours = set(_ledger(folder).get("paths", []))
    draft = modules / ".cellhost.new"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        moves: dict[str, Path] = {}
        for path, source in _entries(stage, project):
            place, copy = folder / path, draft / str(len(moves))
            is_ours = path in ours or ".cellhost/packages" in (os.readlink(place) if place.is_symlink() else "")
            if isinstance(source, Path) and not place.is_symlink() and _version(place) == _version(source):
                continue
            if os.path.lexists(place) and not is_ours:
                if isinstance(source, Path) and _version(place) != _version(source):
                    yield f"kept {_name(path)}@{_version(place)}"
                continue
            if isinstance(source, Path):
                shutil.copytree(source, copy, symlinks=True)
                yield f"{_name(path)}@{_version(source)}"
            else:
                copy.symlink_to(source)
            moves[path] = copy

        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        paths = sorted({path for path in ours if os.path.lexists(folder / path)} | moves.keys())
        _replace(modules / LEDGER, json.dumps({"version": 1, "digest": project["digest"], "paths": paths}))
        for path, copy in moves.items():
            place = folder / path
            place.parent.mkdir(parents=True, exist_ok=True)
            if os.path.lexists(place):
                shutil.move(place, f"{copy}.old")
            shutil.move(copy, place)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _entries(stage: Path, project: dict[str, Any]) -> Iterator[tuple[str, Path | str]]:
    """Each path in the project, with the folder to copy there or the target of its link."""
    for manifest in project["files"]:
        modules = (stage / manifest).with_name("node_modules")
        if not manifest.endswith("package.json"):
            continue
        for package in [*modules.glob("[!.@]*"), *modules.glob("@*/*")]:
            path = package.relative_to(stage).as_posix()
            if not package.is_symlink() and path.removeprefix("node_modules/") not in project["links"]:
                yield path, package
        for script in modules.glob(".bin/*"):
            yield script.relative_to(stage).as_posix(), os.readlink(script)
    for name, target in project["links"].items():
        yield f"node_modules/{name}", os.path.normpath("../" * (name.count("/") + 1) + target)


def _ledger(folder: Path) -> dict[str, Any]:
    return _json(folder / "node_modules" / LEDGER)


def _version(package: Path) -> str | None:
    return _json(package / "package.json").get("version")


def _name(path: str) -> str:
    return path.rpartition("node_modules/")[2]


def _json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
