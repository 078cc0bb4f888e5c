"""client.test.ts starts NATS and a worker."""

import os

import cellhost


def test_values_cross_whole_through_a_worker(tmp_path):
    options = {"workspace": os.environ["WORKSPACE"], "state_dir": tmp_path, "cluster": {"servers": os.environ["NATS"]}}
    with cellhost.Runtime(**options) as runtime:
        session = runtime.open(name="far", tools={"wrap": lambda value: {value}})
        session.set("x", (12.0, b"a"))
        assert (
            repr(session.run("result = y = tools.wrap(value=x)").result) == repr(session.get("y")) == "{(12.0, b'a')}"
        )
    assert not list(tmp_path.rglob("checkpoint*"))
