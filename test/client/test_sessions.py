import asyncio
import inspect
import json
import os
import pickle
import re
from pathlib import Path

import cellhost
import pytest

ROOT = Path(__file__).parents[2]


def test_every_method_of_the_protocol_is_used_and_has_its_blocking_twin():
    source = "".join(path.read_text() for path in (ROOT / "python/cellhost").glob("_*.py"))
    methods = json.loads((ROOT / "protocol.schema.json").read_text())["properties"]["requests"]["properties"]
    assert set(methods) - set(re.findall(r'"([\w.]+)"', source)) == set()
    for name in "Runtime", "Session", "Files", "Execution":
        waiting, blocking = getattr(cellhost, f"Async{name}"), getattr(cellhost, name)
        for member in (each for each in vars(waiting) if not each.startswith("_") and each not in ("aio", "sync")):
            assert not inspect.iscoroutinefunction(getattr(blocking, member))


def test_a_cell_streams_displays_and_reads_as_text(session):
    heard = []
    code = "import sys; print('a'); print('b', file=sys.stderr); display({'image/svg+xml': '<svg/>'}, raw=True); 6 * 7"
    cell = session.run(code, on_output=heard.append)
    assert {stream: "".join(it for it in heard if it.stream == stream) for stream in ("stdout", "stderr")} == {
        "stdout": "a\n",
        "stderr": "b\n",
    }
    assert (cell.status, cell.repr, cell.displays[0].mime_type, cell.gates) == ("ok", "42", "image/svg+xml", [])
    assert str(cell) == "a\n[stderr]\nb\n42\n[displayed: image/svg+xml]"
    assert pickle.loads(pickle.dumps(cell)) == cell
    assert repr(cell).startswith("Cell(id=1, status='ok'")


def test_options_are_renamed_and_the_users_own_keys_are_not(where):
    with cellhost.Runtime(**where, limits={"timeout_ms": 300}, sandbox={"env": {"my_var": "a"}}) as runtime:
        session = runtime.open(policy={"some_tool": "deny"})
        session.add_tools({"some_tool": lambda: 1})
        assert runtime.info.limits.timeout_ms == 300
        assert session.run("while True: pass").status == "timeout"
        assert session.run("tools.some_tool()", timeout_ms=0).calls[0].outcome == "denied"
        ran = session.exec(
            ["sh", "-c", "cat; echo $my_var $an_other"], input=b"in ", env={"an_other": "b"}, timeout_ms=0
        )
        assert (ran.stdout, ran.exit_code) == ("in a b\n", 0)


def test_errors_have_the_runtimes_codes(where, session):
    for work, code in [
        (lambda: cellhost.Runtime(**where, limits={"timeout": 1}), "invalid_option"),
        (lambda: session.run("1", timeout=1), "invalid_option"),
        (lambda: session.run(object()), "invalid_argument"),
        (lambda: session.undo(), "cannot_undo"),
        (lambda: session.files.read("nothing"), "not_found"),
        (lambda: [session.close(), session.run("1")], "closed"),
    ]:
        with pytest.raises(cellhost.CellhostError) as caught:
            work()
        assert pickle.loads(pickle.dumps(caught.value)).code == code


def test_files_move_in_pieces_and_a_failed_write_leaves_the_old(session):
    data = os.urandom(3 * 2**20 + 5)
    session.files.write(Path("a/b.bin"), [data[:7], data[7:]])
    assert b"".join(session.files.stream("a/b.bin")) == data

    def failing():
        yield data
        raise OSError("The source broke.")

    with pytest.raises(OSError, match="broke"):
        session.files.write("a/b.bin", failing())
    assert session.files.read("a/b.bin") == data
    session.files.write("a/empty", "")
    session.files.remove("a/b.bin")
    assert [(each.name, each.size) for each in session.files.list("a") if each.name[0] != "."] == [("empty", 0)]


def test_history_goes_back_and_forth(session):
    first = session.run("x = 1; write('n.txt', 'one')")
    session.mark("good")
    second = session.run("x = 2; write('n.txt', 'two')")
    assert "+two" in session.diff(second.id)
    assert session.undo(to="good", dry_run=True).cell_ids == [second.id]
    session.undo()
    assert (session.get("x"), session.files.read("n.txt")) == (1, b"one")
    session.redo()
    assert session.restore("n.txt", before=second.id).files[0].change == "modified"
    assert [each.id for each in session.history() if each.marks] == [first.id]
    assert (session.versions("n.txt")[0].kind, session.names(), session.complete("pri")) == (
        "restore",
        ["x"],
        ["print"],
    )


def test_a_suspended_cell_is_resumed_by_another_runtime(where):
    paid = []

    @cellhost.tool(effects=["payment"])
    def pay(amount):
        paid.append(amount)
        return amount, b"receipt"

    code = "result = [tools.pay(amount=n) for n in (12.0, 2**70)]"
    for asked in 12.0, 2**70:
        with cellhost.Runtime(**where, approve="suspend") as runtime:
            session = runtime.open(name="chat", tools=[pay])
            gates = session.unfinished and session.unfinished.gates
            cell = session.resume(answers={gates[0].id: True}) if gates else session.run(code, key="one")
            assert repr([gate.args["amount"] for gate in cell.gates]) == repr([asked])
    with cellhost.Runtime(**where, approve="suspend") as runtime:
        session = runtime.open(name="chat", tools=[pay])
        cell = session.resume(answers={gate.id: True for gate in runtime.all_gates()})
        assert repr(cell.result) == repr([(12.0, b"receipt"), (2**70, b"receipt")])
        again = session.run(code, key="one")
        assert (again.origin, again.result, paid) == ("stored", cell.result, [12.0, 2**70])
        assert [each.name for each in runtime.sessions()] == ["chat"]


def test_events_lead_to_a_gate_that_the_runtime_answers(where):
    async def main():
        tools = [cellhost.tool(lambda: "done", name="pay", effects=["payment"])]
        async with cellhost.AsyncRuntime(**where, tools=tools, approve="wait") as runtime:
            with runtime.events() as everything:
                execution = (await runtime.open()).start("tools.pay()")
                async for event in execution.events():
                    if event.type == "gate.opened":
                        assert await runtime.gates() == [event.gate]
                        await runtime.answer(event.gate.id, True)
                assert (await execution.result()).repr == "'done'"
            return [type(event).__name__ async for event in everything]

    assert asyncio.run(main())[:3] == ["RunStartedEvent", "CellStartedEvent", "CallStartedEvent"]


def test_an_execution_is_interrupted(session):
    execution = session.start("print('up', flush=True)\nwhile True: pass")
    next(event for event in execution.events() if event.type == "cell.output")
    execution.interrupt()
    assert (execution.done, execution.result().status) == (True, "aborted")


def test_an_mcp_server_is_a_namespace(where):
    server = {"command": ROOT / "node_modules/.bin/mcp-server-everything", "start_timeout_ms": 50_000}
    with cellhost.Runtime(**where, mcp_servers={"my_server": server}, policy={"*": "allow"}) as runtime:
        runtime.ready()
        assert [(each.name, each.state) for each in runtime.servers()] == [("my_server", "ready")]
        assert "hi" in runtime.open().run("tools.my_server.echo(message='hi')").repr


def test_a_value_too_deep_to_parse_fails_only_its_request(runtime):
    with runtime.open() as session:
        connection = runtime.aio._server.calls.connection
        request = connection.start("runtime.events", {})
        connection._receive(b'{"jsonrpc":"2.0","id":%d,"result":%b}\n' % (request.id, b"[" * 10**6))
        assert request.answer["error"]["data"]["code"] == "too_large"
        assert session.run("1").repr == "1"
