import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def where(tmp_path):
    """The options of a runtime that has an empty workspace and state folder."""
    (tmp_path / "workspace").mkdir()
    return {"workspace": tmp_path / "workspace", "state_dir": tmp_path / "state"}


@pytest.fixture
def clean_env(tmp_path):
    """For a program that a test starts. It has none of this machine's keys."""
    own = {"HOME": tmp_path, "CELLHOST_STATE_DIR": tmp_path / "state", "PYTHONPATH": ROOT / "python"}
    return {"PATH": os.environ["PATH"], **{name: str(path) for name, path in own.items()}}
