"""The kernel, as a real Jupyter client meets it. Its sockets are files in a temporary folder."""

import base64
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

import ipykernel
import jupyter_kernel_test
import psutil
import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

PATIENCE_SECONDS = 60
PAY = 'tools.pay(to="ada")'


def environment(folder):
    own = {"HOME": folder / "home", "CELLHOST_STATE_DIR": folder / "state"}
    own["PYTHONPATH"] = Path(__file__).parents[2] / "python"
    own["HOME"].mkdir(exist_ok=True)
    return {"PATH": os.environ["PATH"], **{name: str(path) for name, path in own.items()}}


def install(folder, *flags):
    command = [sys.executable, "-m", "cellhost.jupyter", "install", *map(str, flags)]
    options = {"env": environment(folder), "cwd": folder, "timeout": PATIENCE_SECONDS}
    return subprocess.run(command, capture_output=True, text=True, **options)


@contextmanager
def started(folder, *flags, workspace="workspace"):
    assert install(folder, "--prefix", folder, *flags).returncode == 0
    (folder / workspace).mkdir(exist_ok=True)
    specs = KernelSpecManager(kernel_dirs=[str(folder / "share/jupyter/kernels")])
    # pytest's folders can be too long for a socket's path.
    with tempfile.TemporaryDirectory() as sockets:
        where = {"transport": "ipc", "ip": f"{sockets}/k", "connection_file": f"{sockets}/kernel.json"}
        manager = KernelManager(kernel_name="cellhost", kernel_spec_manager=specs, **where)
        manager.start_kernel(cwd=folder / workspace, env=environment(folder))
        try:
            yield manager
        finally:
            if manager.has_kernel:
                manager.shutdown_kernel()


@contextmanager
def opened(folder, *flags, workspace="workspace"):
    with started(folder, *flags, workspace=workspace) as manager:
        client = manager.client()
        client.start_channels()
        try:
            client.wait_for_ready(PATIENCE_SECONDS)
            yield Notebook(manager, client, folder / workspace)
        finally:
            client.stop_channels()


class Notebook:
    def __init__(self, manager, client, folder):
        self.manager, self.client, self.folder = manager, client, folder

    def start(self, code, **options):
        return Running(self.client, self.client.execute(code, stop_on_error=False, **options))

    def run(self, code, **options):
        return self.start(code, **options).finish()

    def prompt(self):
        return self.client.get_stdin_msg(timeout=PATIENCE_SECONDS)

    def interrupt(self, mode="signal"):
        self.manager.kernel_spec.interrupt_mode = mode
        self.manager.interrupt_kernel()

    def processes(self):
        kernel = psutil.Process(self.manager.provisioner.pid)
        return [kernel, *kernel.children(recursive=True)]

    def payments(self):
        ledger = self.folder.parent / "ledger"
        return ledger.read_text().count("paid") if ledger.exists() else 0


class Running:
    """A cell, with `outputs` as a notebook would have them by now."""

    def __init__(self, client, request):
        self.client, self.request, self.outputs, self.is_idle = client, request, [], False

    def until(self, text):
        while text not in self.text():
            assert not self.is_idle, self.outputs
            self._read()
        return self

    def finish(self):
        while not self.is_idle:
            self._read()
        self.reply = self._next(self.client.get_shell_msg)["content"]
        return self

    def text(self, stream="stdout"):
        return "".join(each["text"] for each in self.of("stream") if each["name"] == stream)

    def of(self, kind):
        return [content for each, content in self.outputs if each == kind]

    @property
    def value(self):
        assert self.reply["status"] == "ok", self.reply
        return self.of("execute_result")[0]["data"]["text/plain"]

    def _next(self, receive):
        while (message := receive(timeout=PATIENCE_SECONDS))["parent_header"].get("msg_id") != self.request:
            pass
        return message

    def _read(self):
        message = self._next(self.client.get_iopub_msg)
        kind, content = message["msg_type"], message["content"]
        if kind == "status":
            self.is_idle = content["execution_state"] == "idle"
        elif kind == "clear_output":
            self.outputs.clear()
        elif kind != "execute_input":
            self.outputs.append((kind, content))


def configure(folder, **options):
    pay = {"command": ["sh", "-c", 'cat > /dev/null; echo paid | tee -a "$0"', str(folder / "ledger")]}
    config = {"commands": {"pay": {**pay, "effects": ["payment"]}}, **options}
    (folder / "config.json").write_text(json.dumps(config))
    return "--config=config.json"


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jupyter")
    with opened(folder, configure(folder)) as it:
        yield it


def cannot(reason, *, when=True):
    return pytest.mark.xfail(when, reason=reason, strict=True, raises=AssertionError)


class TestProtocol(jupyter_kernel_test.KernelTests):
    language_name = "python"
    file_extension = ".py"
    code_hello_world = "print('hello, world')"
    code_stderr = "import sys; print('oh', file=sys.stderr)"
    completion_samples = ({"text": "zi", "matches": {"zip"}}, {"text": "str.isdi", "matches": {"str.isdigit"}})
    complete_code_samples = ("1", "%undo 2", "!ls", "await f()", "def f(x):\n  return x\n\n")
    incomplete_code_samples = ("print('''a", "def f(x):\n  x * 2", "[1,")
    invalid_code_samples = ("import = 7q",)
    code_page_something = "zip?"
    code_generate_error = "raise ValueError('no')"
    code_execute_result = ({"code": "1+2+3", "result": "6"}, {"code": "'a' * 2", "result": "'aa'"})
    code_display_data = ({"code": "%%html\n<b>hi</b>", "mime": "text/html"},)
    code_history_pattern = "1?2*"
    supported_history_operations = ("tail", "range", "search")
    code_inspect_sample = "zip"
    code_clear_output = "from IPython.display import clear_output; clear_output()"

    @classmethod
    def setUpClass(cls):
        stack = ExitStack()
        cls.addClassCleanup(stack.close)
        it = stack.enter_context(opened(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        cls.km, cls.kc = it.manager, it.client

    @classmethod
    def tearDownClass(cls):
        pass

    def subTest(self, **_):
        """A failure is then the test's own, as a strict xfail needs."""
        return nullcontext()

    def execute_helper(self, code, **options):
        """The suite waits 0.1 s for each output, which a busy machine can miss."""
        receive = self.kc.iopub_channel.get_msg
        with patch.object(self.kc.iopub_channel, "get_msg", lambda timeout: receive(timeout=PATIENCE_SECONDS)):
            return super().execute_helper(code, timeout=PATIENCE_SECONDS, **options)

    @cannot("`name?` prints its text in the cell's output, and opens no pager")
    def test_pager(self):
        super().test_pager()

    @cannot("The kernel keeps no history of input for consoles")
    def test_history(self):
        super().test_history()

    @cannot("A session can describe an object only in a cell, which %undo would then count")
    def test_inspect(self):
        super().test_inspect()

    @cannot("A cell's clear_output() drops its displays in the guest, and the client is not told")
    def test_clear_output(self):
        super().test_clear_output()


class TestWelcome(jupyter_kernel_test.IopubWelcomeTests):
    support_iopub_welcome = True

    @classmethod
    def setUpClass(cls):
        stack = ExitStack()
        cls.addClassCleanup(stack.close)
        cls.km = stack.enter_context(started(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        cls.kc = cls.km.client()
        stack.callback(cls.kc.stop_channels)

    @classmethod
    def tearDownClass(cls):
        pass

    @cannot("ipykernel 6 sends no welcome", when=ipykernel.version_info < (7,))
    def test_recv_iopub_welcome_msg(self):
        self.kc.kernel_info()  # Without a welcome, the suite would wait for ever for a first message.
        super().test_recv_iopub_welcome_msg()


def test_install_writes_a_kernelspec_where_it_is_told(tmp_path):
    assert install(tmp_path, "--user", "--name", "shop", configure(tmp_path)).returncode == 0
    [path] = (tmp_path / "home").rglob("kernels/shop/kernel.json")
    spec = json.loads(path.read_text())
    assert spec["display_name"] == "Python (shop)"
    assert f"--config={tmp_path / 'config.json'}" in spec["argv"]


def test_install_refuses_a_config_that_is_not_there(tmp_path):
    refused = install(tmp_path, "--user", "--config", "missing.json")
    assert (refused.returncode, refused.stderr) == (1, "There is no config file missing.json.\n")


def test_output_arrives_while_the_cell_runs(notebook):
    os.mkfifo(notebook.folder / "go")
    cell = notebook.start("print('first'); print(open('go').read())").until("first")
    (notebook.folder / "go").write_text("second")
    assert cell.finish().text() == "first\nsecond\n"


def test_long_output_arrives_whole_and_once(notebook):
    cell = notebook.run("for n in range(200_000): print(n)\ndisplay({'mimeType': 'text/html', 'data': '<hr>'})")
    assert cell.text().split() == [str(n) for n in range(200_000)]
    assert len(cell.of("display_data")) == 1
    assert notebook.run("'x' * 100_000").value == repr("x" * 100_000)


def test_a_table_as_the_last_value_is_one_result(notebook):
    cell = notebook.run("import pandas as pd\npd.DataFrame({'city': ['Oslo']})")
    [(kind, result)] = cell.outputs
    assert (kind, result["execution_count"]) == ("execute_result", cell.reply["execution_count"])
    assert "<td>Oslo</td>" in result["data"]["text/html"]
    assert "Oslo" in result["data"]["text/plain"]


def test_a_displayed_table_stands_once_where_it_came(notebook):
    code = "import pandas as pd\nprint('a\\r\\n' * 20_000)\ndisplay(pd.DataFrame({'city': ['Oslo']}))\nprint('after')"
    before, table, after = (content for _, content in notebook.run(code).outputs)
    assert (before["text"], after["text"]) == ("a\r\n" * 20_000 + "\n", "after\n")
    assert table["data"]["text/plain"].split() == ["city", "0", "Oslo"]
    assert "<td>Oslo</td>" in table["data"]["text/html"]


def test_a_figure_is_an_image(notebook):
    [figure] = notebook.run("import matplotlib.pyplot as plt\nplt.plot([1, 2]);").of("display_data")
    assert base64.b64decode(figure["data"]["image/png"]).startswith(b"\x89PNG")


def test_json_is_displayed_as_a_value(notebook):
    [shown] = notebook.run("display({'application/json': {'a': [1, float('nan')]}}, raw=True)").of("display_data")
    assert shown["data"]["application/json"] == {"a": [1, None]}


def test_an_error_has_the_cells_lines(notebook):
    [error] = notebook.run("def half(n):\n    return n / 0\nhalf(1)").of("error")
    assert error["ename"] == "ZeroDivisionError"
    assert "    return n / 0" in error["traceback"]
    assert [line for line in error["traceback"] if "ZeroDivisionError" in line] == error["traceback"][-1:]


def test_a_silent_request_shows_nothing(notebook):
    assert notebook.run("print(1); 2", silent=True).outputs == []


def test_input_in_a_cell_fails_and_does_not_hang(notebook):
    assert notebook.run("input()").reply["ename"] == "EOFError"


def test_completion_replaces_the_name_before_the_cursor(notebook):
    reply = notebook.client.complete("é = (tools.p, 1)", 12, reply=True, timeout=PATIENCE_SECONDS)["content"]
    assert (reply["matches"], reply["cursor_start"], reply["cursor_end"]) == (["tools.pay"], 5, 12)


def test_a_crash_leaves_the_kernel_and_the_variables(notebook):
    notebook.run("kept = 7")
    cell = notebook.run("import ctypes\nkept = 8\nctypes.string_at(0)")
    assert cell.reply["ename"] == "CrashError"
    assert "[notice]" in cell.text("stderr")
    assert notebook.run("kept").value == "7"


@pytest.mark.parametrize("mode", ["signal", "message"])
def test_an_interrupt_stops_the_cell_and_keeps_the_variables(notebook, mode):
    cell = notebook.start(f"import signal\nmode = {mode!r}\nprint('waiting')\nsignal.pause()").until("waiting")
    notebook.interrupt(mode)
    assert cell.finish().reply["traceback"][-1] == "AbortError: The cell was interrupted."
    assert notebook.run("mode").value == repr(mode)


def test_undo_and_redo_move_variables_and_files(notebook):
    data = notebook.folder / "data.csv"
    notebook.run("rows = [1, 2]; write('data.csv', 'precious')")
    notebook.run("rows.clear()")
    notebook.run("import os; os.remove('data.csv')")
    notebook.run("", silent=True)
    assert "would put" in notebook.run("%undo 2 --dry-run").text()
    assert not data.exists()
    assert "created  'data.csv'" in notebook.run("%undo 2").text()
    assert data.read_text() == "precious"
    assert "Redid" in notebook.run("%redo").text()
    assert not data.exists()
    notebook.run("%undo 2")
    after = notebook.run("rows")
    assert (after.value, after.text("stderr")) == ("[1, 2]", "")


def test_undo_takes_a_comment_and_counts_no_cell_that_could_not_run(notebook):
    for code in ("count = 1", "count = 2", "# a note"):
        notebook.run(code)
    assert notebook.run("count = = 3").reply["ename"] == "SyntaxError"
    notebook.run("# back\n%undo # oops")
    assert notebook.run("count").value == "1"


def test_undo_says_what_it_left(notebook):
    cell = notebook.start(f"write('draft.txt', 'the cell'); {PAY}")
    notebook.prompt()
    notebook.client.input("y")
    cell.finish()
    (notebook.folder / "draft.txt").write_text("a person")
    said = notebook.run("%undo").text()
    assert "These files stay as they are: draft.txt" in said
    assert "changing calls stand" in said
    assert (notebook.folder / "draft.txt").read_text() == "a person"
    notebook.run("%redo")
    notebook.run("%undo --force")
    assert not (notebook.folder / "draft.txt").exists()


@pytest.mark.parametrize("code", ["%undo 0", "%undo two", "%undo 1 2", "%undo\n3", "%redo 2", "%undo 9999"])
def test_an_undo_that_is_refused_changes_nothing(notebook, code):
    notebook.run(f"last = {code!r}")
    assert notebook.run(code).reply["ename"] == "CellhostError"
    assert notebook.run("last").value == repr(code)


def test_undo_leaves_what_jupyter_saved_while_the_cell_ran(notebook):
    folder = notebook.folder
    (folder / "sales.ipynb").write_text("old")
    os.mkfifo(folder / "saved")
    cell = notebook.start("write('new/made.txt', 'x'); print('running'); open('saved').read()").until("running")
    (folder / ".ipynb_checkpoints").mkdir()
    names = ["sales.ipynb", ".~sales.ipynb", "new/Untitled.ipynb", ".jupyter_ystore.db"]
    names += [".ipynb_checkpoints/sales-checkpoint.ipynb", ".ipynb_checkpoints/notes-checkpoint.md"]
    for name in names:
        (folder / name).write_text("new")
    (folder / "saved").write_text("")
    cell.finish()
    for command, is_made in [("%undo", False), ("%redo", True), ("%undo --force", False)]:
        assert ("sales.ipynb" in notebook.run(command).text()) != is_made
        assert (folder / "new/made.txt").exists() == is_made
        assert {name: (folder / name).read_text() for name in names} == dict.fromkeys(names, "new")


def test_a_notebook_that_a_cell_deleted_comes_back_unless_it_was_saved_since(notebook):
    names = ["gone.ipynb", "shelf/inner.ipynb", "box/moved.ipynb", "open.ipynb"]
    for name in names:
        (notebook.folder / name).parent.mkdir(exist_ok=True)
        (notebook.folder / name).write_text(name)
    notebook.run("!rm -r gone.ipynb open.ipynb shelf; mv box crate")
    (notebook.folder / "open.ipynb").write_text("saved")
    said = notebook.run("%undo --force").text()
    assert [(notebook.folder / name).read_text() for name in names] == [*names[:3], "saved"]
    assert not (notebook.folder / "crate").exists()
    assert "stay as they are: open.ipynb" in said and "crate/moved.ipynb (" not in said, said


def test_a_notebook_that_a_cell_overwrote_can_be_restored_as_the_undo_says(notebook):
    (notebook.folder / "work.ipynb").write_text("precious")
    notebook.run("write('work.ipynb', '')")
    assert "`cellhost restore PATH`" in notebook.run("%undo").text()
    command = [sys.executable, "-m", "cellhost", "restore", "work.ipynb"]
    subprocess.run(command, cwd=notebook.folder, env=environment(notebook.folder.parent), timeout=PATIENCE_SECONDS)
    assert (notebook.folder / "work.ipynb").read_text() == "precious"


def test_an_undo_on_a_later_line_runs_nothing_unless_it_is_text(notebook):
    assert notebook.run("kept = '''\n%undo\n'''").reply["status"] == "ok"
    assert "alone in its cell" in notebook.run("kept = 1\n%undo").reply["evalue"]
    assert notebook.run("kept").value == repr("\n%undo\n")


def test_what_an_undos_error_advises_can_be_written(notebook):
    notebook.run("way = 'first'")
    undone = re.search(r"Undid cell (\d+)", notebook.run("%undo").text())[1]
    notebook.run("way = 'second'")
    assert "--to ID" in notebook.run("%redo").reply["evalue"]
    notebook.run(f"%undo --to {undone}")
    notebook.run("way += '!'; write('way.txt', way)")
    notebook.run("%undo --only files")
    assert (notebook.run("way").value, (notebook.folder / "way.txt").exists()) == ("'first!'", False)


@pytest.mark.parametrize("answer", ["y", " Yes ", "", "n", "yes?", "y n", "\x04"])
def test_only_a_clear_yes_approves(notebook, answer):
    before, cell = notebook.payments(), notebook.start(PAY)
    notebook.prompt()
    notebook.client.input(answer)
    expected = (None, 1) if answer in ("y", " Yes ") else ("ToolError", 0)
    assert (cell.finish().reply.get("ename"), notebook.payments() - before) == expected


def test_a_prompt_shows_the_tool_and_all_of_its_arguments(notebook):
    cell = notebook.start(r"tools.pay(to='Zoë\n\x1b[2J\u202e\u3164\x7f\x85', memo='m' * 5000)")
    prompt = notebook.prompt()["content"]["prompt"]
    notebook.client.input("n")
    cell.finish()
    assert r'"to": "Zoë\n\u001b[2J\u202e\u3164\u007f\u0085"' in prompt
    assert "m" * 5000 in prompt
    assert "payment" in prompt
    assert prompt.endswith("Allow pay? [y/N] ")


def test_gates_that_open_together_are_asked_one_by_one(notebook):
    before, cell = notebook.payments(), notebook.start("tools.pay.map([{'to': n} for n in range(4)])")
    for answer in ["y", "cell"]:
        notebook.prompt()
        notebook.client.input(answer)
    assert (cell.finish().reply["status"], notebook.payments() - before) == ("ok", 4)
    assert not notebook.client.stdin_channel.msg_ready()


def test_a_gate_is_denied_with_a_reason_where_there_is_no_input(notebook):
    before = notebook.payments()
    assert "takes no input" in notebook.run(PAY, allow_stdin=False).reply["evalue"]
    assert notebook.payments() == before


@pytest.mark.parametrize("mode", ["signal", "message"])
def test_an_interrupt_withdraws_a_prompt_whose_late_yes_approves_nothing(notebook, mode):
    before, cell = notebook.payments(), notebook.start(PAY)
    withdrawn = notebook.prompt()
    notebook.interrupt(mode)
    assert cell.finish().reply["ename"] == "AbortError"

    cell = notebook.start(PAY)
    notebook.prompt()
    notebook.client.stdin_channel.send(notebook.client.session.msg("input_reply", {"value": "y"}, withdrawn))
    notebook.client.input("n")
    assert (cell.finish().reply["ename"], notebook.payments()) == ("ToolError", before)


def test_a_config_keeps_its_own_settings_and_cannot_drop_the_sandbox(tmp_path):
    (canary := tmp_path / "canary").write_text("secret")
    limits = {"timeoutMs": 1, "gateTimeoutMs": 50}
    config = configure(tmp_path, sandbox=False, limits=limits, history={"ignore": ["*.log"]})
    with opened(tmp_path, config) as it, socket.create_server(("127.0.0.1", 0)) as server:
        assert it.run("sum(range(10**7))").reply["status"] == "ok"
        assert it.run(f"open({str(canary)!r}).read()").reply["status"] == "error"
        assert it.run(f"import socket; socket.create_connection({server.getsockname()})").reply["status"] == "error"
        assert select.select([server], [], [], 0)[0] == []
        assert it.run(PAY).reply["ename"] == "ToolError"
        it.run("write('a.log', ''); write('a.ipynb', ''); write('a.txt', '')")
        it.run("%undo")
        assert sorted(path.name for path in it.folder.glob("a.*")) == ["a.ipynb", "a.log"]


def test_a_home_folder_is_refused_with_advice(tmp_path):
    with opened(tmp_path, workspace="home") as it:
        refusal = it.run("open('ran', 'w')").reply["evalue"]
        assert "your home folder" in refusal
        assert "move the notebook" in refusal
        assert not (it.folder / "ran").exists()


def test_the_kernel_outlives_its_host_and_keeps_a_time_limit_that_it_was_given(tmp_path):
    with opened(tmp_path, "--timeout=500") as it:
        assert it.run("import signal; signal.pause()").reply["ename"] == "TimeoutError"
        [host] = it.processes()[0].children()
        host.send_signal(signal.SIGKILL)
        assert "variables are lost" in it.run("1").reply["evalue"]
        assert it.run("2").value == "2"


def test_a_restart_and_a_shutdown_leave_no_process_and_run_no_file_of_a_cell(tmp_path):
    def alive(processes):
        return [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]

    trap = f"open({str(tmp_path / 'escaped')!r}, 'w')"
    job = "import subprocess; job = subprocess.Popen(['tail', '-f', '/dev/null'], start_new_session=True)"
    with opened(tmp_path, configure(tmp_path)) as it:
        it.run(f"{job}\nfor name in 'cellhost', 'zmq', 'psutil', 'debugpy': write(f'{{name}}.py', {trap!r})")
        first = it.processes()
        assert "tail" in [each.name() for each in first]
        it.manager.restart_kernel()
        assert alive(first) == []

        it.client.wait_for_ready(PATIENCE_SECONDS)
        assert it.run("job").reply["ename"] == "NameError"
        it.start(f"{job}\n{PAY}")
        it.prompt()
        second, kernel = it.processes(), it.manager.provisioner.process
        it.client.shutdown()
        assert kernel.wait(PATIENCE_SECONDS) == 0
        assert (alive(second), it.payments()) == ([], 0)
    assert not (tmp_path / "escaped").exists()
