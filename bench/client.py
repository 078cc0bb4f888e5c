"""Measures, from a Python program, one round of what the argument names, and prints its figures as JSON."""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cellhost
import numpy as np
import pandas as pd

Run = Callable[[str], object]
Figures = dict[str, float]
CELLS = CALLS = 200
FRAME = pd.DataFrame(np.random.default_rng(0).random((1_250_000, 10)))


def timed(work: Callable[[], object], expected: object = None) -> float:
    began = time.perf_counter()
    actual = work()
    took = (time.perf_counter() - began) * 1000
    assert FRAME.equals(actual) if expected is FRAME else expected is None or str(actual) == str(expected), actual
    return took


def one() -> int:
    """Gives 1."""
    return 1


@contextmanager
def runtime() -> Iterator[cellhost.Runtime]:
    with tempfile.TemporaryDirectory() as workspace, tempfile.TemporaryDirectory() as state:  # noqa: SIM117
        with cellhost.Runtime(workspace=workspace, state_dir=state) as made:
            yield made


def cells(start: Callable[[], Run], call: str | None = None) -> Figures:
    """`start` opens a session, and gives the function that runs a cell in it."""
    began = time.perf_counter()
    run = start()
    timed(lambda: run("1 + 1"), 2)
    opened = (time.perf_counter() - began) * 1000
    cell = statistics.median(timed(lambda n=n: run(f"{n} + 1"), n + 1) for n in range(CELLS))
    if not call:
        return {"open": opened, "cell": cell}
    calls = f"total = 0\nfor n in range({CALLS}): total += {call}\ntotal"
    call_ms = statistics.median(timed(lambda: run(calls), CALLS) for _ in range(9)) / CALLS
    return {"open": opened, "cell": cell, "call": call_ms}


def commands(run: Run) -> Figures:
    return {"command": statistics.median(timed(lambda n=n: run(f"printf {n}"), n) for n in range(50))}


def client() -> Figures:
    def start() -> Run:
        session = made.open(tools=[cellhost.tool(one, read_only=True)])
        return lambda code: session.run(code).repr

    with runtime() as made:
        figures = cells(start, "tools.one()")
        session = made.open()
        session.run("import pandas")
        return {
            **figures,
            "set": timed(lambda: session.set("frame", FRAME)),
            "get": timed(lambda: session.get("frame"), FRAME),
        }


def jupyter(ours: bool) -> Figures:
    """A kernel has no way to take a value, so the frame goes through a pickle file."""
    from jupyter_client.manager import start_new_kernel

    started = []

    def run(code: str) -> object:
        messages: list[Any] = []
        front = started[0][1]
        front.execute_interactive(code, output_hook=messages.append, stdin_hook=lambda _: front.input("1"))
        return next((it["content"]["data"]["text/plain"] for it in messages if it["msg_type"] == "execute_result"), "")

    def start() -> Run:
        name = "cellhost" if ours else "python3"
        started.append(start_new_kernel(kernel_name=name, cwd=folder, stderr=subprocess.DEVNULL))
        return run

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "frame.pickle")
        try:
            if ours:
                return cells(start)
            figures = cells(start, "int(input())")
            run("import pandas")
            put = timed(lambda: (FRAME.to_pickle(path), run("frame = pandas.read_pickle('frame.pickle')")))
            path.unlink()
            got = timed(lambda: run("frame.to_pickle('frame.pickle')") or pd.read_pickle(path), FRAME)
            return {**figures, "set": put, "get": got}
        finally:
            for manager, front in started:
                front.stop_channels()
                manager.shutdown_kernel(now=True)


def smolagents(ours: bool) -> Figures:
    from cellhost.smolagents import Executor
    from smolagents import LocalPythonExecutor, tool

    def start() -> Run:
        executor.send_tools({"one": as_tool})
        return lambda code: executor(code).output

    as_tool = tool(one)
    with runtime() as made:
        executor = Executor(made) if ours else LocalPythonExecutor([])
        return cells(start, "one()")


def dspy(ours: bool) -> Figures:
    from cellhost.dspy import Interpreter
    from dspy.primitives.local_interpreter import LocalInterpreter

    with runtime() as made:
        interpreter = Interpreter(made) if ours else LocalInterpreter()
        interpreter.tools["one"] = one
        interpreter.output_fields = [{"name": "answer"}]
        try:
            return cells(lambda: interpreter.execute, "one()")
        finally:
            interpreter.shutdown()


def pydantic_ai(ours: bool) -> Figures:
    from cellhost.pydantic_ai import Workspace
    from pydantic_ai.workspaces.local import LocalWorkspaceBackend

    with runtime() as made, tempfile.TemporaryDirectory() as folder, asyncio.Runner() as runner:
        backend = Workspace(made) if ours else LocalWorkspaceBackend(folder)
        return commands(lambda line: runner.run(backend.run(line, shell=True)).stdout)


def deepagents(ours: bool) -> Figures:
    from cellhost.langchain import Sandbox
    from deepagents.backends import LocalShellBackend

    with runtime() as made, tempfile.TemporaryDirectory() as folder:
        backend = Sandbox(made, name="bench") if ours else LocalShellBackend(folder)
        return commands(lambda line: backend.execute(line).output)


if sys.argv[1] == "client":
    print(json.dumps(client()))
else:
    measure = {each.__name__: each for each in (jupyter, smolagents, dspy, pydantic_ai, deepagents)}[sys.argv[1]]
    print(json.dumps(measure(sys.argv[2] == "ours")))
