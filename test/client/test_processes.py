"""A program that uses the client, in a process of its own."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import cellhost
import pytest

START = """
import cellhost, os, sys, threading, time
tools = {"hang": lambda: threading.Event().wait()}
runtime = cellhost.Runtime(workspace=sys.argv[1], state_dir=sys.argv[2], tools=tools)
session = runtime.open(name="main")
say = lambda text: print(text, end="", flush=True)
"""


def launch(where, code, **env):
    command = [sys.executable, "-c", START + code, *map(str, where.values())]
    env = {**os.environ, "PYTHONPATH": str(Path(cellhost.__file__).parents[1]), **env}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, env=env, text=True, start_new_session=True, **pipes)


def descendants(pid):
    table = [line.split() for line in subprocess.check_output(["ps", "-eo", "pid=,ppid="], text=True).splitlines()]
    found = [str(pid)]
    for each in found:
        found += [child for child, parent in table if parent == each]
    return found[1:]


def living(pids):
    listed = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(pids)], capture_output=True, text=True).stdout
    return [state for state in listed.split() if state[0] != "Z"]


def test_ctrl_c_interrupts_the_cell_and_keeps_the_session(where):
    program = launch(
        where,
        """
try:
    session.run("x = 1; print('up', flush=True)\\nwhile True: pass", on_output=say, timeout_ms=0)
except KeyboardInterrupt:
    print(session.get("x"))
""",
    )
    assert program.stdout.readline() == "up\n"
    os.killpg(program.pid, signal.SIGINT)
    assert (program.communicate(timeout=30)[0], program.returncode) == ("1\n", 0)


def test_nothing_outlives_a_killed_program(where):
    code = "x = 1\\nbash('sleep 60', background=True); print('up', flush=True); tools.hang()"
    program = launch(where, f'session.run("{code}", on_output=say)')
    assert program.stdout.readline() == "up\n"
    pids = descendants(program.pid)
    assert len(living(pids)) > 3
    program.kill()
    program.communicate(timeout=30)
    deadline = time.monotonic() + 30
    while living(pids) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert living(pids) == []


def test_a_program_that_never_closes_exits_with_its_session_saved(where):
    program = launch(
        where,
        "session.run('x = 5'); next(e for e in session.start('tools.hang()').events() if e.type == 'call.invoked')",
    )
    assert (program.communicate(timeout=30)[0], program.returncode) == ("", 0)
    with cellhost.Runtime(**where) as runtime:
        session = runtime.open(name="main")
        assert (session.get("x"), session.unfinished.code) == (5, "tools.hang()")


def test_a_fork_is_refused_and_leaves_the_runtime_alone(where):
    code = """
import warnings; warnings.simplefilter("ignore")
if os.fork() == 0:
    try:
        with runtime:
            session.run("1")
    except cellhost.CellhostError as error:
        sys.exit(error.code)
os.wait()
print(session.run("2").repr)
"""
    assert launch(where, code).communicate(timeout=30)[0] == "closed\n2\n"


def test_a_dead_host_fails_what_waits_for_it(where):
    runtime = cellhost.Runtime(**where)
    session = runtime.open()
    with pytest.raises(cellhost.CellhostError, match="host has ended") as caught:
        session.run(
            "print(flush=True)\nimport time; time.sleep(30)",
            on_output=lambda _: runtime.aio._server.calls.connection._process.kill(),
        )
    assert caught.value.code == "unavailable"
    runtime.close()


def test_a_missing_or_old_node_is_explained(where, tmp_path, monkeypatch):
    old = tmp_path / "node"
    old.write_text("#!/bin/sh\necho v18.19.0\n")
    old.chmod(0o755)
    for name, value, problem in [("PATH", "/nowhere", "no `node` on PATH"), ("CELLHOST_NODE", old, "is v18.19.0")]:
        monkeypatch.setenv(name, str(value))
        with pytest.raises(cellhost.CellhostError, match=f"needs Node 20.20 or later.*{problem}.*nodejs.org"):
            cellhost.Runtime(**where)
