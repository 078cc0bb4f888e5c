"""The hatchling hook that puts the host, with its dependencies bundled, into the wheel as `cellhost/_host`."""

from __future__ import annotations

import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

GUESTS = ["guests/python", "guests/shims", "guests/supervisor"]
HOST = ["package.json", "dist", *GUESTS, "config.schema.json", "protocol.schema.json"]
# In a checkout the client reaches this through a link, which an sdist does not keep.
VALUES = "guests/python/cellhost_guest/values"


class HostHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        if version == "editable":
            # The client then runs the checkout's own host.
            if not ((root / "dist/cli.js").exists() and (root / "node_modules").exists()):
                _build(root, "--prepare")
            return

        # A copy, so that a developer's dist/ and node_modules stay as they are, and have no say in the wheel.
        self._copy = tempfile.TemporaryDirectory(prefix="cellhost-wheel-")
        copy = Path(self._copy.name)
        for name in self.metadata.hatch.build_targets["sdist"]["only-include"]:
            (shutil.copytree if (root / name).is_dir() else shutil.copy)(root / name, copy / name)
        _build(copy, "--standalone")
        build_data["force_include"] |= {str(copy / name): f"cellhost/_host/{name}" for name in HOST}
        build_data["force_include"][str(root / VALUES)] = "cellhost/_values"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if version != "editable":
            self._copy.cleanup()


def _build(folder: Path, flag: str) -> None:
    versions = json.loads((folder / "package.json").read_bytes())["engines"]["node"]
    needs = f"Building cellhost from source needs npm and Node {versions}, from https://nodejs.org/en/download."
    if missing := [name for name in ("node", "npm") if not shutil.which(name)]:
        raise SystemExit(f"There is no {' or '.join(missing)} on PATH. {needs}")
    if subprocess.run(["node", "scripts/setup.mjs", flag], cwd=folder).returncode:
        raise SystemExit(f"The host's build failed, as shown above. {needs}")
