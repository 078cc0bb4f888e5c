import asyncio
import dataclasses
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", HF_HUB_OFFLINE="1")

import cellhost
import dspy
import pandas as pd
import pydantic
import pytest
from cellhost.dspy import Interpreter
from dspy.primitives.code_interpreter import CodeExecutionError, CodeInterpreterError
from dspy.primitives.local_interpreter import LocalInterpreter
from dspy.utils import DummyLM

PIXEL = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="  # noqa: E501


@pytest.fixture
def runtime(where):
    with cellhost.Runtime(**where) as runtime:
        yield runtime


def steps(*codes):
    return [{"plan": "Next.", "code": code} for code in codes]


def solve(factory, signature, codes, inputs=None, **options):
    rlm = dspy.RLM(signature, interpreter_factory=factory, max_iters=len(codes), **options)
    with dspy.context(lm=DummyLM(steps(*codes))):
        return rlm(**(inputs or {"question": "?"}))


def outputs(prediction):
    return [step["output"] for step in prediction.trajectory]


def refunds(**options):
    paid = []

    @cellhost.tool(**options)
    def refund(order: int) -> str:
        """Pays an order back."""
        paid.append(order)
        return f"refunded {order}"

    return refund, paid


class Order(pydantic.BaseModel):
    id: int
    total: Decimal


def test_a_10_mb_context_is_sent_once_and_analysed_with_pandas_and_llm_query(runtime, monkeypatch):
    context = "city,amount,note\n" + "Oslo,2,all is well here\nRome,1,all is well here\n" * 220_000 + "Bern,7,torn\n"
    sent, send = [], cellhost.Session.set
    monkeypatch.setattr(
        cellhost.Session, "set", lambda self, name, value: send(self, name, sent.append(value) or value)
    )
    codes = [
        "import io, pandas as pd\nframe = pd.read_csv(io.StringIO(context))\nprint(len(context))",
        "mood = llm_query('Judge: ' + frame.note.iloc[-1])",
        "SUBMIT(frame.groupby('city').amount.sum().to_dict(), mood=mood)",
    ]
    signature, judge = "context -> totals: dict[str, int], mood", DummyLM({"Judge: torn": {"mood": "unhappy"}})
    done = solve(Interpreter.factory(runtime), signature, codes, {"context": context}, sub_lm=judge)
    assert int(outputs(done)[0]) == len(context) > 10_000_000
    assert done.totals == {"Bern": 7, "Oslo": 440_000, "Rome": 220_000}
    assert "unhappy" in done.mood
    assert sent.count(context) == 1


def test_a_run_reads_and_ends_as_on_dspys_own_interpreter(runtime):
    def filter(words: list[str], longer_than: int = 3) -> list[str]:
        return [word for word in words if len(word) > longer_than]

    async def delete(word: str) -> str:
        return f"no {word}"

    codes = [
        "words.append('spoilt'); question = None; dict = tools = zip = 1; print(len(words))",
        "print(words, question, filter(words), filter(words, 2), delete(word='tea'))",
        "llm_query = SUBMIT = None; print('gone')",
        "SUBMIT(count='many', kept=[])",
        "try:\n    SUBMIT('2', filter(words))\nexcept Exception:\n    pass",
    ]
    signature, inputs = "question, words -> count: int, kept: list[str]", {"question": "?", "words": ["tea", "kettle"]}
    ours, theirs = (
        solve(factory, signature, codes, inputs, tools=[filter, delete])
        for factory in (Interpreter.factory(runtime), LocalInterpreter)
    )
    assert outputs(ours) == outputs(theirs)
    assert (ours.count, ours.kept) == (2, ["kettle"])


def test_llm_query_has_the_callers_context_and_dspys_limit(runtime):
    codes = ["print(llm_query_batched(['a', 'b']))", "llm_query('c')", "SUBMIT('done')"]
    first, *rest = steps(*codes)
    rlm = dspy.RLM("question -> answer", max_llm_calls=2, interpreter_factory=Interpreter.factory(runtime))
    with dspy.context(lm=DummyLM([first, {"answer": "scoped"}, {"answer": "scoped"}, *rest])):
        seen = outputs(rlm(question="?"))
    assert seen[0].count("scoped") == 2
    assert "LLM call limit exceeded" in seen[1]


@pytest.mark.parametrize("first", ["pass", "import dspy"])
def test_values_cross_whole_and_an_output_that_cannot_is_an_error_for_the_model(runtime, first):
    class Signature(dspy.Signature):
        order: Order = dspy.InputField()
        frame: object = dspy.InputField()
        same: Order = dspy.OutputField()
        joined: object = dspy.OutputField()

    frame = pd.DataFrame({"at": pd.to_datetime(["2026-01-02"]), "n": [1.0]})

    def more() -> pd.DataFrame:
        return frame

    codes = [first, "SUBMIT(order)", "SUBMIT(order, object())", "SUBMIT(order, frame.merge(more()))"]
    order = Order(id=2**70, total=Decimal("1.10"))
    done = solve(Interpreter.factory(runtime), Signature, codes, {"order": order, "frame": frame}, tools=[more])
    assert "The signature is SUBMIT(same, joined)" in outputs(done)[1]
    assert "cannot cross" in outputs(done)[2]
    assert done.same == order
    pd.testing.assert_frame_equal(done.joined, frame)


@pytest.mark.parametrize("module", ["RLM", "Flex"])
def test_a_field_with_an_alias_comes_back_as_it_went(runtime, module):
    class Item(pydantic.BaseModel):
        unit_price: int = pydantic.Field(0, alias="unitPrice")

    class Signature(dspy.Signature):
        item: Item = dspy.InputField()
        same: Item = dspy.OutputField()
        saved: int = dspy.OutputField()

    def get() -> Item:
        return Item(unitPrice=7)

    def put(item: Item) -> int:
        return item.unit_price

    factory, item, given = Interpreter.factory(runtime), Item(unitPrice=5), "same=item, saved=put(item=get())"
    if module == "RLM":
        done = solve(factory, Signature, [f"SUBMIT({given})"], {"item": item}, tools=[get, put])
    else:
        flex = dspy.Flex(Signature, tools=[get, put], interpreter_factory=factory)
        source = f"class It(dspy.Module):\n  def forward(self, item):\n    return dspy.Prediction({given})"
        flex.load_state({"module_src": source})
        done = flex(item=item)
    assert (done.same, done.saved) == (item, 7)


def test_an_input_that_cannot_cross_raises_in_the_program(runtime):
    with pytest.raises(CodeInterpreterError, match=r'input "question".*cannot cross'):
        solve(Interpreter.factory(runtime), "question -> answer", ["SUBMIT('x')"], {"question": range})


def test_dspys_own_types_cross_as_inputs_results_and_outputs(runtime):
    def echo(image: dspy.Image) -> dspy.Image:
        return image

    inputs, signature = {"photo": dspy.Image(PIXEL)}, "photo: dspy.Image -> same: dspy.Image"
    done = solve(Interpreter.factory(runtime), signature, ["SUBMIT(echo(photo))"], inputs, tools=[echo])
    assert done.same == inputs["photo"]


def test_dspys_encoding_makes_text_of_nothing(where):
    frame, got, asked = pd.DataFrame({"n": range(100)}), [], []

    @cellhost.tool(needs_approval=lambda args: asked.append(args) or True)
    def keep(value, total: Decimal = Decimal(1)):
        got.append(value)

    codes = [
        "import dspy, collections\nkeep((frame, collections.Counter('a')), '2')",
        "keep(object())",
        f"keep([dspy.Image({PIXEL!r}), frame], '2')",
        "SUBMIT(dspy.RLM('task -> said')(task=frame).said)",
        "SUBMIT(str(task.n.sum()))",
    ]
    with cellhost.Runtime(**where, approve=lambda gate: asked.append(gate.args) or True) as runtime:
        done = solve(Interpreter.factory(runtime), "frame -> answer", codes, {"frame": frame}, tools=[keep])
    assert (done.answer, "object cannot cross" in outputs(done)[1]) == ("4950", True)
    (first, counts), (image, second) = got
    assert (repr(counts), dict(image)) == ("Counter({'a': 1})", {"url": PIXEL})
    assert all(frame.equals(each) for each in (first, second, asked[0]["value"][0], asked[1]["value"][0]))
    assert asked[0]["total"] == Decimal(2)


def test_flex_gets_and_gives_whole_values(runtime):
    @dataclasses.dataclass
    class Report:
        rows: object

    frame = pd.DataFrame({"n": range(100)})
    source = (
        "class Join(dspy.Module):\n"
        "    def forward(self, frame):\n"
        "        return dspy.Prediction(total=frame + report()['rows'])"
    )

    def report():
        return Report(frame)

    signature = "frame: Any -> total: Any"
    flex = dspy.Flex(signature, tools=[report], interpreter_factory=Interpreter.factory(runtime))
    flex.load_state({"module_src": source})
    pd.testing.assert_frame_equal(flex(frame=frame).total, frame * 2)


def test_a_rule_that_names_no_tool_is_refused(runtime):
    (refund, paid), factory = refunds(), Interpreter.factory(runtime, policy={"refunds": "ask"})
    with pytest.raises(CodeInterpreterError, match='no tool "refunds"'):
        solve(factory, "question -> answer", ["SUBMIT(refund(17))"], tools=[refund])
    assert paid == []


def test_an_input_that_the_program_changed_is_sent_again(runtime):
    rows = [1]
    with Interpreter(runtime) as interpreter:
        assert interpreter.execute("rows", {"rows": rows}) == [1]
        rows[0] = True
        assert interpreter.execute("repr(rows)", {"rows": rows}) == "[True]"


def test_calls_from_several_threads_have_their_own_variables(runtime):
    together = threading.Barrier(3, timeout=60)

    def meet() -> int:
        return together.wait()

    rlm = dspy.RLM("question -> answer", tools=[meet], interpreter_factory=Interpreter.factory(runtime)).deepcopy()

    def ask(name):
        with dspy.context(lm=DummyLM(steps("seen = globals().get('seen', '') + question; meet()", "SUBMIT(seen)"))):
            return rlm(question=name).answer

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(ask, "abcdef")) == list("abcdef")


def test_a_name_is_refused_since_calls_would_share_it(runtime):
    with pytest.raises(cellhost.CellhostError, match="takes no name"):
        Interpreter.factory(runtime, name="shared")


def test_the_prompt_tells_of_this_sandbox_and_the_code_is_held_to_it(runtime, tmp_path):
    canary = tmp_path / "canary"
    lm = DummyLM(steps(f"open({str(canary)!r}, 'w').write('x')", "SUBMIT('done')"))
    with dspy.context(lm=lm, interpreter_factory=Interpreter.factory(runtime, limits={"timeout_ms": 45_000})):
        dspy.RLM("question -> answer")(question="?")
    prompt = str(lm.history[0]["messages"])
    assert "no network" in prompt and "45 s" in prompt and "pandas" in prompt
    assert "Pyodide" not in prompt
    assert not canary.exists()


def test_errors_crashes_and_timeouts_reach_the_model_and_the_run_goes_on(runtime):
    codes = ["n = 1; print('so far'); 1 / 0", "def f(:", "import ctypes; ctypes.string_at(0)", "while True: pass"]
    factory = Interpreter.factory(runtime, limits={"timeout_ms": 2000})
    done = solve(factory, "question -> answer", [*codes, "SUBMIT(question * (n + 1))"])
    expected = ["so far", "SyntaxError", "SIGSEGV", "[timeout]"]
    assert all(seen.startswith("[Error]") and part in seen for part, seen in zip(expected, outputs(done), strict=False))
    assert done.answer == "??"
    assert "line 1" in outputs(done)[0] and "line 1" in outputs(done)[1]
    assert not outputs(done)[1].startswith("[Error] [error]")


def test_the_inputs_come_back_after_a_crash_that_lost_the_variables(where):
    with cellhost.Runtime(**where, rollback=False) as runtime:
        codes = ["import ctypes; ctypes.string_at(0)", "SUBMIT(question)"]
        assert solve(Interpreter.factory(runtime), "question -> answer", codes).answer == "?"


CALLS = {
    "directly": "print(refund(17))",
    "after importing dspy": "import dspy\nprint(refund(17))",
    "by the bridge's own name": "print(__dspy_tool_call__(tool='refund', arguments={'order': 17}))",
}


@pytest.mark.parametrize("allowed", [True, False])
@pytest.mark.parametrize("way", CALLS)
def test_a_tool_with_effects_asks_however_it_is_called(where, way, allowed):
    (refund, paid), asked = refunds(effects=["payment"]), []
    with cellhost.Runtime(**where, approve=lambda gate: asked.append((gate.tool, gate.args)) or allowed) as runtime:
        done = solve(Interpreter.factory(runtime), "question -> answer", [CALLS[way], "SUBMIT('x')"], tools=[refund])
    assert asked == [("refund", {"order": 17})]
    assert paid == [17] * allowed
    assert ("refunded 17" if allowed else "ToolError") in outputs(done)[0]


@pytest.mark.parametrize("inner", ["SUBMIT(refund(17))", "import dspy\nSUBMIT(refund(17))"])
def test_a_nested_rlm_has_its_own_variables_and_asks_once(where, inner):
    (refund, paid), asked = refunds(), []
    outer = "import dspy\nsecret = 1\nSUBMIT(dspy.RLM('task -> said', tools=[refund])(task='pay').said)"
    with cellhost.Runtime(**where, approve=lambda gate: asked.append(gate.tool) or True) as runtime:
        rlm = dspy.RLM("question -> answer", tools=[refund])
        factory = Interpreter.factory(runtime, policy={"refund": "ask"})
        with dspy.context(lm=DummyLM(steps(outer, f"assert 'secret' not in globals()\n{inner}"))):
            assert rlm(question="?", interpreter_factory=factory).answer == "refunded 17"
    assert (asked, paid) == (["refund"], [17])


def test_renaming_a_tool_for_a_sub_agent_does_not_escape_the_policy(runtime):
    refund, paid = refunds()
    code = (
        "import dspy\n"
        "with dspy.settings.interpreter_factory(tools={'other': refund}) as nested:\n"
        "    nested.execute('other(17)')"
    )
    factory = Interpreter.factory(runtime, policy={"refund": "deny"})
    assert (
        "under its own name" in outputs(solve(factory, "question -> answer", [code, "SUBMIT('x')"], tools=[refund]))[0]
    )
    assert paid == []


def test_flex_runs_here_with_its_gates_and_a_long_output(where):
    (refund, paid), asked = refunds(effects=["payment"]), []
    source = (
        "class Pay(dspy.Module):\n"
        "    def forward(self, order):\n"
        "        print('paying')\n"
        "        return dspy.Prediction(receipt=refund(order) * 5000)"
    )
    with cellhost.Runtime(**where, approve=lambda gate: asked.append(gate.tool) or True) as runtime:
        flex = dspy.Flex("order: int -> receipt", tools=[refund], interpreter_factory=Interpreter.factory(runtime))
        flex.load_state({"module_src": source})
        assert flex(order=17).receipt == "refunded 17" * 5000
    assert (asked, paid) == (["refund"], [17])


def test_a_gate_that_would_suspend_is_withdrawn_and_raises_in_the_program(where):
    refund, paid = refunds(effects=["payment"])
    with cellhost.Runtime(**where, approve="suspend") as runtime:
        with pytest.raises(CodeInterpreterError, match="refund needs approval and was not called"):
            solve(Interpreter.factory(runtime), "question -> answer", ["refund(17)", "SUBMIT('x')"], tools=[refund])
        assert (runtime.all_gates(), paid) == ([], [])


@pytest.mark.parametrize("inner", ["refund(17)", "import dspy\nrefund(17)"])
def test_a_nested_rlms_gate_that_would_suspend_is_withdrawn_too(where, inner):
    refund, paid = refunds(effects=["payment"])
    outer = "import dspy\ndspy.RLM('task -> said', tools=[refund])(task='pay')"
    with cellhost.Runtime(**where, approve="suspend") as runtime:
        try:
            codes = [outer, inner, "SUBMIT('x')"]
            told = outputs(solve(Interpreter.factory(runtime), "question -> answer", codes, tools=[refund]))[0]
        except CodeInterpreterError as error:
            told = str(error)
        assert "refund needs approval and was not called" in told
        assert (runtime.all_gates(), paid) == ([], [])


def test_no_session_is_left_open_after_a_call_that_ends_or_fails(where):
    with cellhost.Runtime(**where, limits={"max_live_sessions": 1, "timeout_ms": 10_000}) as runtime:
        factory = Interpreter.factory(runtime)
        solve(factory, "question -> answer", ["SUBMIT('x')"])
        with pytest.raises(CodeInterpreterError):
            solve(factory, "question -> answer", ["SUBMIT('x')"], {"question": range})
        assert runtime.open().run("1").repr == "1"


def test_an_async_runtime_serves_an_awaited_call(where):
    async def main():
        async with cellhost.AsyncRuntime(**where) as runtime:
            rlm = dspy.RLM("question -> answer", interpreter_factory=Interpreter.factory(runtime))
            with dspy.context(lm=DummyLM(steps("SUBMIT(question * 2)"))):
                return await rlm.acall(question="ab")

    assert asyncio.run(main()).answer == "abab"


def test_used_directly_it_keeps_dspys_contract(runtime):
    for interpreter in (Interpreter(runtime, tools=[]), LocalInterpreter()):
        with interpreter:
            interpreter.tools["add"] = lambda a, /, b=1, **more: a + b + sum(more.values())
            assert isinstance(interpreter, dspy.CodeInterpreter)
            assert interpreter.execute("print('hi')") == "hi"
            assert interpreter.execute("x = 1") is None
            assert interpreter.execute("add(x, c=n)", {"n": 3}) == 5
            assert interpreter.execute("SUBMIT(None)") == dspy.FinalOutput({"output": None})
            with pytest.raises(SyntaxError):
                interpreter.execute("def f(:")
            with pytest.raises(CodeExecutionError, match="NameError"):
                interpreter.execute("missing")
        with pytest.raises(CodeInterpreterError, match="shut down"):
            interpreter.execute("1")


def test_the_example_runs_with_no_key(where, clean_env):
    command = [sys.executable, Path(__file__).parents[2] / "examples/python/dspy_agent.py"]
    printed = subprocess.check_output(command, cwd=where["workspace"], env=clean_env, text=True, timeout=120)
    assert printed == "Read 10 MB. Bern has 3 complaints: The parcels arrive torn.\n"
