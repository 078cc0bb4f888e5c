import cellhost
import pytest


@pytest.fixture
def where(tmp_path):
    (tmp_path / "workspace").mkdir()
    return {"workspace": tmp_path / "workspace", "state_dir": tmp_path / "state"}


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    with cellhost.Runtime(
        workspace=tmp_path_factory.mktemp("workspace"), state_dir=tmp_path_factory.mktemp("state")
    ) as it:
        yield it


@pytest.fixture
def session(runtime):
    with runtime.open() as it:
        yield it
