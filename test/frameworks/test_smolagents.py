import asyncio
import collections
import dataclasses
import enum
import gc
import os
import subprocess
import sys
from datetime import date
from decimal import Decimal
from pathlib import Path

os.environ.update(HF_HUB_OFFLINE="1")

import cellhost
import numpy as np
import pandas as pd
import pydantic
import pytest
from cellhost.smolagents import Executor
from PIL import Image
from smolagents import ChatMessage, CodeAgent, FinalAnswerTool, Model, Tool, tool
from smolagents.memory import ActionStep

SEGFAULT = "import ctypes; ctypes.string_at(0)"


class Scripted(Model):
    def __init__(self, *codes):
        super().__init__()
        self.codes, self.read = iter(codes), ""

    def generate(self, messages, **options):
        self.read = "\n".join(part["text"] for each in messages for part in each.content if "text" in part)
        return ChatMessage(role="assistant", content=f"<code>\n{next(self.codes)}\n</code>")


@pytest.fixture
def runtime(where):
    with cellhost.Runtime(**where) as runtime:
        yield runtime


def agent_of(executor, *codes, tools=(), **options):
    return CodeAgent(list(tools), Scripted(*codes), executor=executor, verbosity_level=-1, **options)


def steps(agent):
    return [step for step in agent.memory.steps if isinstance(step, ActionStep)]


@tool
def price(sku: str, count: int = 1) -> int:
    """Gives a price in cents.

    Args:
        sku: The article.
        count: How many.
    """
    return {"tea": 450, "mug": 900}[sku] * count


class Refund(Tool):
    name, description, output_type = "refund", "Pays an order back.", "string"
    inputs = {"order": {"type": "integer", "description": "Its number."}}  # noqa: RUF012

    def __init__(self):
        super().__init__()
        self.paid = []

    @cellhost.tool(effects=["payment"])
    def forward(self, order: int) -> str:
        self.paid.append((order, os.getpid()))
        return f"refunded {order}"


def test_a_run_reads_and_ends_as_on_the_local_executor(runtime):
    codes = [
        "print(price('tea'), price('tea', 2), price('mug', count=3), price({'sku': 'mug', 'count': 2}))",
        "total = price(sku='tea')\ntools = 'shadowed'\n[total, 1.0]",
        "'two\\nlines'",
        "try:\n    final_answer({'total': total})\nexcept Exception:\n    print('swallowed')\nprint('after')",
    ]
    ours, theirs = (agent_of(executor, *codes, tools=[price]) for executor in (Executor(runtime), None))
    assert ours.run("Add up.") == theirs.run("Add up.") == {"total": 450}
    assert [step.observations for step in steps(ours)] == [step.observations for step in steps(theirs)]


def test_later_runs_see_edits_to_their_arguments_as_on_the_local_executor(runtime):
    def answers(executor):
        agent, rows = agent_of(executor, *["rows.append(len(rows))\nfinal_answer(list(rows))"] * 4), [0]
        seen = [agent.run("Go.", additional_args={"rows": rows}), agent.run("More.", reset=False)]
        rows[:] = [7]
        return [*seen, agent.run("Changed."), agent.run("Another.", additional_args={"rows": [7]})]

    assert answers(Executor(runtime)) == answers(None) == [[0, 1], [0, 1, 2], [7, 1], [7, 1]]


def test_the_code_edits_the_programs_own_objects_as_on_the_local_executor(runtime):
    def ends(executor):
        code = "a.append(2); data['frame']['n'] *= 10; data['rows'].reverse(); data['array'] += 1; data['new'] = b[:]"
        agent, inner, answers = agent_of(executor, *[f"{code}\nfinal_answer(b[:])"] * 2), [], []
        rows = [{"id": 1}, {"id": 2}, Point(1, 2), {"id": 3}]
        data = {"inner": inner, "frame": pd.DataFrame({"n": [1]}), "rows": rows[:], "array": np.zeros(1)}
        frame, array = data["frame"], data["array"]
        for _ in range(2):
            inner[:] = [1]
            answers.append(agent.run("Go.", additional_args={"a": inner, "b": inner, "data": data}))
        return answers, inner, frame.n[0], array[0], repr(rows), list(map(id, data["rows"])) == list(map(id, rows))

    Point = collections.namedtuple("Point", "x y")
    ours = ends(Executor(runtime))
    assert ours == ends(None)
    assert ours[:4] == ([[1, 2], [1, 2]], [1, 2], 100, 2)


def test_an_edit_keeps_the_types_of_what_crossed_as_something_plainer(runtime):
    def ends(executor):
        todo = [State.OPEN, Level.LOW, 1, np.float32(2), Job(Level.LOW), State.OPEN]
        given = {"todo": todo, "done": [], "by": collections.defaultdict(list, {State.OPEN: {Level.LOW}}), "n": [0]}
        code = "todo.reverse(); done.append(todo.pop()); by['open'].add(5); by['new'] = 1; n[0] += 1"
        agent = agent_of(executor, code, *["done.append(todo.pop()); final_answer(1)"] * 2)
        agent.run("Go.", additional_args=given)
        agent.run("More.")
        return repr(given)

    State, Level = enum.Enum("State", {"OPEN": "open"}, type=str), enum.IntEnum("Level", {"LOW": 1})
    Job = dataclasses.make_dataclass("Job", ["level"])
    assert ends(Executor(runtime)) == ends(None)


def test_a_dataclass_takes_edits_and_a_model_says_that_it_does_not(runtime):
    class User(pydantic.BaseModel):
        name: str

    job, users = dataclasses.make_dataclass("Job", ["tries", "log"])(0, log := []), [User(name="ada")]
    code = "job['tries'] += 1; job['log'].append(users[0]['name']); users[0]['name'] = 'bob'"
    agent = agent_of(Executor(runtime), code, "final_answer(1)")
    agent.run("Go.", additional_args={"job": job, "users": users})
    assert (job.tries, job.log is log, log, users) == (1, True, ["ada"], [User(name="ada")])
    assert "field of User lasts only for this run" in agent.model.read


def test_an_array_and_its_view_cannot_diverge(runtime):
    whole, other = np.arange(4), np.arange(4)
    given = {"whole": whole, "view": whole[:0:-1], "head": other[:2], "tail": other[2:]}
    agent = agent_of(Executor(runtime), "whole += 1", "view[0] = 9", "tail += 1; final_answer(1)")
    agent.run("Go.", additional_args=given)
    assert ["read-only" in str(step.error) for step in steps(agent)] == [True, True, False]
    assert (whole.tolist(), other.tolist()) == ([0, 1, 2, 3], [0, 1, 3, 4])


def test_an_edit_that_cannot_reach_the_program_is_named_and_overwrites_nothing(runtime):
    log, rows = [], [1]

    @tool
    def note() -> None:
        """Notes."""
        log.append("tool")

    agent = agent_of(Executor(runtime), "rows.append(object()); log.append(1); note()", "final_answer(1)", tools=[note])
    agent.run("Go.", additional_args={"rows": rows, "log": log})
    assert (rows, log) == ([1], ["tool"])
    assert all(f"Edits to {name} last only for this run" in agent.model.read for name in ("rows", "log"))


def test_a_tools_edit_to_its_argument_is_not_lost_in_silence(runtime):
    @tool
    def add(cart: list, skus: list) -> None:
        """Fills a cart.

        Args:
            cart: The cart.
            skus: The articles.
        """
        cart.extend(skus)

    agent = agent_of(Executor(runtime), "add(cart, ['mug']); 1 / 0", "final_answer(add(cart, ['mug']))", tools=[add])
    with pytest.warns(UserWarning, match="add changed its argument cart"):
        agent.run("go", additional_args={"cart": ["tea"]})
    failed, last = steps(agent)
    for told in (str(failed.error), last.observations):
        assert "add changed its argument cart" in told and "argument skus" not in told


def test_an_edit_to_a_result_is_named_only_if_the_program_holds_that_object(runtime):
    order = {"paid": False}

    def giving(name, function):
        function.__name__, function.__doc__ = name, "Gives."
        body = {"name": name, "description": "Gives.", "inputs": {}, "output_type": "any"}
        return type(name, (Tool,), {**body, "forward": lambda self: function()})()

    tools = {"own": lambda: order, "listed": lambda: [order], "fresh": lambda: [{"paid": False}] * 2}
    with Executor(runtime) as executor:
        executor.send_tools({name: giving(name, each) for name, each in tools.items()})
        assert executor("kept = own(); listed().append(1); fresh()[0]['paid'] = True; fresh().pop()").logs == ""
        for name, code in [("own", "own()"), ("own", "kept"), ("listed", "listed()[0]")]:
            with pytest.warns(UserWarning, match=f"what {name} returned"):
                assert f"changed what {name} returned" in executor(f"{code}['paid'] = True").logs
        assert (executor("1").logs, order) == ("", {"paid": False})


def test_the_programs_changes_to_an_argument_reach_the_next_step(runtime):
    cart = []

    @tool
    def add_tea() -> None:
        """Adds tea."""
        cart.append("tea")

    with Executor(runtime) as executor:
        executor.send_variables({"cart": cart, "n": 1})
        executor.send_tools({"add_tea": add_tea})
        assert "cart changed in the program" in executor("alias = cart; n = 2; add_tea()").logs
        assert executor("cart.append('mug'); alias, n").output == (["tea", "mug"], 2)
        executor("cart = 'mine'")
        cart.append("jug")
        assert executor("alias, cart").output == (["tea", "mug", "jug"], "mine")


def test_a_rule_that_names_no_tool_is_refused(runtime):
    with pytest.raises(cellhost.CellhostError, match='no tool "prices"'):
        agent_of(Executor(runtime, policy={"prices": "ask"}), tools=[price]).run("Go.")


def test_arguments_by_position_follow_forward_as_on_the_local_executor(runtime):
    class Move(Tool):
        name, description, output_type = "move", "Moves.", "string"
        inputs = {key: {"type": "string", "description": key} for key in ("target", "source")}  # noqa: RUF012

        def forward(self, source, target):
            return f"{source} to {target}"

    for executor in (Executor(runtime), None):
        assert agent_of(executor, "final_answer(move('a', 'b'))", tools=[Move()]).run("Go.") == "a to b"


def test_a_models_variables_may_have_the_names_of_built_ins(runtime):
    codes = ["type = dict = list = exec = FINAL = 1", "final_answer([price('tea')])", "final_answer(type)"]
    agent = agent_of(Executor(runtime), *codes, tools=[price])
    assert (agent.run("Go."), agent.run("Again.")) == ([450], 1)


def test_a_managed_agent_runs_in_the_program_with_its_own_session(runtime):
    inner = "final_answer((int(frame.n.sum()), 'secret' in globals()))"
    helper = agent_of(Executor(runtime), inner, name="helper", description="Adds.")
    code = "import pandas as pd\nsecret = 1\nfinal_answer(helper('Add.', {'frame': pd.DataFrame({'n': [1, 2]})}))"
    assert "(3, False)" in agent_of(Executor(runtime), code, managed_agents=[helper]).run("Delegate.")


def test_an_executor_shared_with_a_managed_agent_is_refused(runtime):
    executor = Executor(runtime)
    helper = agent_of(executor, "final_answer(1)", name="helper", description="Helps.")
    agent = agent_of(executor, "helper('Help.')", "final_answer(2)", managed_agents=[helper])
    assert agent.run("Delegate.") == 2
    assert "Give each agent its own" in agent.model.read


def test_a_segfault_and_a_timeout_reach_the_model_and_the_variables_stay(runtime):
    codes = [SEGFAULT, "n += 1", f"n = 0; print('about to'); {SEGFAULT}", "while True: pass"]
    agent = agent_of(Executor(runtime, limits={"timeout_ms": 2000}), *codes, "final_answer(n)")
    assert agent.run("Count.", additional_args={"n": 41}) == 42
    assert all(part in agent.model.read for part in ("SIGSEGV", "rolled back", "[timeout]"))
    assert steps(agent)[2].observations == "Execution logs:\nabout to\n"


def test_tools_and_arguments_come_back_after_a_crash_that_lost_the_variables(where):
    with cellhost.Runtime(**where, rollback=False) as runtime:
        agent = agent_of(Executor(runtime), SEGFAULT, "final_answer(price(sku))", tools=[price])
        assert agent.run("Price it.", additional_args={"sku": "tea"}) == 450


def test_a_failed_step_keeps_what_it_printed_as_on_the_local_executor(runtime):
    codes = ["print('so far')\nprice('gin')", "1 / 0", "final_answer(None)"]
    ours, theirs = (agent_of(executor, *codes, tools=[price]) for executor in (Executor(runtime), None))
    assert ours.run("Try.") is theirs.run("Try.") is None
    assert [step.observations for step in steps(ours)] == [step.observations for step in steps(theirs)]
    error = str(steps(ours)[0].error)
    assert "KeyError: 'gin'" in error and "line 2" in error and "so far" not in error


def test_an_answer_is_whole_and_one_that_cannot_cross_is_an_error_for_the_model(runtime):
    value = {1: (12.0, 2**80, b"\xff"), "more": {Decimal("1.10"), date(2026, 1, 2)}, "long": "x" * 100_000}
    agent = agent_of(Executor(runtime), "final_answer([object()])", "final_answer(value)")
    answer = agent.run("Echo.", additional_args={"value": value})
    assert answer == value and type(answer[1][0]) is float
    assert "cannot cross" in str(steps(agent)[0].error)


def test_an_argument_that_cannot_cross_raises_in_the_program(runtime):
    with pytest.raises(cellhost.CellhostError, match="thing cannot be sent"):
        agent_of(Executor(runtime)).run("Look.", additional_args={"thing": object()})


def test_a_dataframe_goes_in_and_comes_out(runtime):
    frame = pd.DataFrame({"n": [1.5, None]}, index=pd.to_datetime(["2026-01-02", "2026-01-03"]))
    answer = agent_of(Executor(runtime), "final_answer(frame * 2)").run("Double.", additional_args={"frame": frame})
    pd.testing.assert_frame_equal(answer, frame * 2)


def test_images_cross_as_arguments_results_and_answers(runtime):
    class Flip(Tool):
        name, description, output_type = "flip", "Flips an image.", "image"
        inputs = {"image": {"type": "image", "description": "Any."}}  # noqa: RUF012

        def forward(self, image):
            return image.rotate(180)

    base = Image.radial_gradient("L").crop((0, 0, 9, 5)).convert("RGB")
    photos = [base.convert(mode) for mode in ("RGBA", "1", "CMYK", "F")] + [base.quantize(4)]
    codes = [
        "final_answer([flip(each.rotate(180)) for each in photos])",
        "final_answer(photos[0])",
        "final_answer(own)",
    ]
    agent = agent_of(Executor(runtime), *codes, tools=[Flip()])
    assert agent.run("Flip twice.", additional_args={"photos": photos}) == photos
    answer = agent.run("The first.")
    assert agent.run("Echo.", additional_args={"own": answer}).to_raw() == photos[0]


def test_an_image_that_claims_more_pixels_than_it_has_is_refused(runtime):
    agent = agent_of(
        Executor(runtime), "final_answer({'cellhost/image': ('L', (5000, 5000), b'', None, None)})", "final_answer(1)"
    )
    assert agent.run("Draw.") == 1
    assert "too few pixels" in agent.model.read


def test_a_custom_final_answer_tool_may_refuse_and_may_give_any_object(runtime):
    class Report:
        def __init__(self, text, sources):
            self.parts = text, sources

    class Sourced(FinalAnswerTool):
        inputs = {key: {"type": "any", "description": key} for key in ("answer", "sources")}  # noqa: RUF012

        def forward(self, answer, sources):
            if not sources:
                raise ValueError("Name a source.")
            return Report(answer, sources)

    agent = agent_of(Executor(runtime), "final_answer('yes', [])", "final_answer('yes', ['a'])", tools=[Sourced()])
    assert agent.run("Is it?").parts == ("yes", ["a"])
    assert "Name a source." in agent.model.read


def test_the_first_answer_stands_and_does_not_leak_into_the_next_step(runtime):
    codes = ["try:\n    final_answer(1)\nexcept BaseException:\n    final_answer(2)", "3", "final_answer(4)"]
    agent = agent_of(Executor(runtime), *codes)
    assert (agent.run("One."), agent.run("Two.")) == (1, 4)


def test_every_import_that_the_model_is_told_of_works(runtime):
    executor = Executor(runtime)
    told = agent_of(executor, additional_authorized_imports=["pandas", "os.path"]).authorized_imports
    agent = agent_of(executor, f"import {', '.join(told)}\nfinal_answer(1)", additional_authorized_imports=told)
    assert agent.run("Import.") == 1
    assert str(told) in agent.model.read


def test_the_code_is_held_to_the_sandbox_that_the_guide_tells_of(runtime, tmp_path):
    canary, executor = tmp_path / "canary", Executor(runtime)
    codes = [f"open({str(canary)!r}, 'w').write('x')", "final_answer(1)"]
    agent = agent_of(executor, *codes, instructions=executor.session.instructions())
    agent.run("Write.")
    assert "no network" in agent.model.read
    assert not canary.exists()


@pytest.mark.parametrize("allowed", [True, False])
def test_a_tool_with_effects_asks_and_then_runs_in_the_program(where, allowed):
    refund, asked = Refund(), []
    with cellhost.Runtime(**where, approve=lambda gate: asked.append((gate.tool, gate.args)) or allowed) as runtime:
        agent = agent_of(Executor(runtime), "refund(17)", "final_answer(1)", tools=[refund])
        agent.run("Pay.")
    assert asked == [("refund", {"order": 17})]
    assert refund.paid == [(17, os.getpid())] * allowed
    assert ("refunded 17" if allowed else "ToolError") in agent.model.read


def test_the_policy_goes_by_a_tools_name(runtime):
    agent = agent_of(Executor(runtime, policy={"price": "ask"}), "price('tea')", "final_answer(1)", tools=[price])
    agent.run("Price it.")
    assert "approv" in str(steps(agent)[0].error)


def test_a_gate_that_would_suspend_is_withdrawn_and_fails_the_step(where):
    refund = Refund()
    with cellhost.Runtime(**where, approve="suspend") as runtime, Executor(runtime) as executor:
        executor.send_tools({"refund": refund})
        with pytest.raises(Exception, match="refund needs approval and was not called"):
            executor("n = 1\nprint('paying')\nrefund(17)\nn = 2")
        assert (runtime.all_gates(), refund.paid) == ([], [])
        assert executor.state["_print_outputs"] == "paying\n"
        assert executor("n").output == 1


def test_a_tool_that_the_agent_no_longer_has_cannot_be_called(runtime):
    agent = agent_of(Executor(runtime), "final_answer(1)", "price('tea')", "final_answer(2)", tools=[price])
    agent.run("One.")
    del agent.tools["price"]
    agent.run("Two.")
    assert steps(agent)[0].error


def test_a_named_session_keeps_its_variables_for_a_later_runtime(where):
    for code, expected in (("n = price('tea')\nfinal_answer(n)", 450), ("final_answer(n + price('mug'))", 1350)):
        with (
            cellhost.Runtime(**where) as runtime,
            agent_of(Executor(runtime, name="chat"), code, tools=[price]) as agent,
        ):
            assert agent.run("Add.") == expected
            assert "[notice]" not in steps(agent)[0].observations


def test_the_session_closes_with_its_agent_or_when_that_is_dropped(where):
    with cellhost.Runtime(**where, limits={"max_live_sessions": 1, "timeout_ms": 10_000}) as runtime:
        with agent_of(Executor(runtime), "final_answer(1)", "final_answer(2)") as agent:
            assert agent.run("One.") == 1
        runtime.open().close()
        assert agent.run("Two.") == 2
        del agent
        gc.collect()
        assert runtime.open().run("1").repr == "1"


def test_an_async_runtime_serves_an_agent_in_a_thread(where):
    async def main():
        async with cellhost.AsyncRuntime(**where) as runtime:
            agent = agent_of(Executor(runtime), "final_answer(price('mug'))", tools=[price])
            return await asyncio.to_thread(agent.run, "Price it.")

    assert asyncio.run(main()) == 900


def test_the_example_runs_with_no_key(where, clean_env):
    command = [sys.executable, Path(__file__).parents[2] / "examples/python/smolagents_agent.py"]
    printed = subprocess.check_output(command, cwd=where["workspace"], env=clean_env, text=True, timeout=120)
    assert printed.splitlines() == [
        "Step 2 failed: CrashError: The interpreter was killed by SIGSEGV.",
        "Approving refund {'order': 18}",
        "Answer: ['refunded 18']",
    ]
