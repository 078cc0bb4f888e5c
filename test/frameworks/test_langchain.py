import asyncio
import inspect
import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import cellhost
import pydantic
import pytest
from cellhost.langchain import Sandbox, code_tool
from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_tool_call
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, ToolException, tool
from langchain_tests.integration_tests import SandboxIntegrationTests
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, InjectedStore, ToolNode, ToolRuntime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt

ROOT = Path(__file__).parents[2]
GO = {"messages": "go"}
YES, NO = {"type": "approve"}, {"type": "reject"}
TWO_PAYMENTS = "print(tools.pay(n=1)); print(tools.pay(n=2))"


class Model(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self


def calls(*codes, id="call"):
    each = [{"name": "run_code", "args": {"code": code}, "id": f"{id}{at}"} for at, code in enumerate(codes)]
    return AIMessage("", tool_calls=each)


def direct(name, **args):
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": os.urandom(4).hex()}])


class Worker(Model):
    """Runs each line of its task as a cell, and answers with the last result. Parallel runs can share it."""

    messages: object = None

    def _generate(self, messages, *_, **__):
        cells = next(each.text for each in messages if each.type == "human").splitlines()
        done = results({"messages": messages})
        reply = direct("run_code", code=cells[len(done)]) if len(done) < len(cells) else AIMessage(done[-1].text)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def agent_of(code, *script, **options):
    model = Model(messages=iter([*script, "done", "done"]))
    return create_agent(model, [code], **{"checkpointer": InMemorySaver(), **options})


def unasked(runtime, *tools):
    names = [getattr(each, "name", None) or each.__name__ for each in tools]
    return code_tool(runtime, tools, interrupt_on=dict.fromkeys(names, False))


def tool_node_of(code, **options):
    return StateGraph(MessagesState).add_node(ToolNode([code])).add_edge(START, "tools").compile(**options)


def results(state):
    return [message for message in state["messages"] if isinstance(message, ToolMessage)]


def asked(state):
    distinct = {each.id: each.value for each in state.get("__interrupt__", [])}
    return [action["args"] for value in distinct.values() for action in value["action_requests"]]


def on(thread_id):
    return {"configurable": {"thread_id": thread_id}}


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    folders = {"workspace": tmp_path_factory.mktemp("workspace"), "state_dir": tmp_path_factory.mktemp("state")}
    with cellhost.Runtime(**folders, approve="suspend", limits={"max_live_sessions": 8}) as runtime:
        yield runtime


@pytest.fixture
def thread(request):
    return on(request.node.name)


@pytest.fixture(params=["invoke", "ainvoke"])
def invoke(request, thread):
    if request.param == "invoke":
        return lambda agent, given, **options: agent.invoke(given, thread, **options)
    return lambda agent, given, **options: asyncio.run(agent.ainvoke(given, thread, **options))


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool
    def pay(n: int) -> str:
        """Pays an invoice."""
        paid.append(n)
        return f"paid {n}"

    return pay


@pytest.fixture
def code(runtime, pay):
    return code_tool(runtime, [pay])


class TestCodeTool:
    def test_it_describes_its_session_and_runs_outside_a_graph(self, code):
        assert "tools.pay(n: int)" in code.description
        assert list(code.args) == ["code"]
        code.invoke({"code": "x = 6"})
        assert code.invoke("x * 7") == "42"

    def test_it_imports_without_deepagents(self, clean_env):
        program = "import sys; sys.modules['deepagents'] = None; from cellhost.langchain import code_tool"
        subprocess.run([sys.executable, "-c", program], env=clean_env, check=True, timeout=60)

    def test_functions_and_tools_give_values_and_get_their_injected_arguments(self, runtime, invoke, thread):
        def pair(n: int) -> tuple:
            return n, {n}

        @tool
        async def rows(n: int) -> list[dict]:
            """Only async."""
            return [{"n": n}]

        def who(runtime: ToolRuntime[str], config: RunnableConfig) -> list:
            return [runtime.context, config["configurable"]["thread_id"]]

        @tool
        def seen(state: Annotated[dict, InjectedState], store: Annotated[object, InjectedStore()]) -> list:
            """Reads the graph."""
            return [state["messages"][0].text, store.get(("a",), "b").value]

        @tool
        def own_id(id: Annotated[str, InjectedToolCallId]) -> str:
            """Has an id."""
            return str(id == cellhost.current_call().id)

        store = InMemoryStore()
        store.put(("a",), "b", {"c": 1})
        code = unasked(runtime, pair, rows, who, seen, own_id)
        cell = "print([tools.pair(n=1), tools.rows(n=2), tools.who(), tools.seen(), tools.own_id()])"
        (result,) = results(invoke(agent_of(code, calls(cell), store=store), GO, context="ada"))
        name = thread["configurable"]["thread_id"]
        assert result.text == str([(1, {1}), [{"n": 2}], ["ada", name], ["go", {"c": 1}], "True"])

    def test_a_cell_cannot_forge_an_injected_argument(self, runtime, thread):
        @tool
        def first(n: int, state: Annotated[dict, InjectedState]) -> str:
            """Reads the graph."""
            return str(list(state))

        agent = agent_of(unasked(runtime, first), calls("tools.first(n=1, state={'forged': 1})"))
        assert "['forged']" not in results(agent.invoke(GO, thread))[0].text

    def test_content_reaches_the_cell_and_an_artifact_does_not(self, runtime):
        @tool(response_format="content_and_artifact")
        def search() -> tuple:
            """Searches."""
            return "2 hits", {"private": [1, 2]}

        assert unasked(runtime, search).invoke("tools.search()") == "'2 hits'"

    @pytest.mark.parametrize(("handler", "text"), [(False, "sold out"), (True, "sold out"), ("try later", "try later")])
    def test_a_tool_exception_raises_in_the_cell_even_if_handled(self, runtime, thread, handler, text):
        def buy():
            raise ToolException("sold out")

        failing = StructuredTool.from_function(buy, description="Buys.", handle_tool_error=handler)
        agent = agent_of(unasked(runtime, failing), calls("tools.buy()"))
        (result,) = results(agent.invoke(GO, thread))
        assert result.status == "error"
        assert f"ToolException: {text}" in result.text

    def test_a_command_is_never_dropped_in_silence(self, runtime):
        def move():
            return Command(update={"a": 1})

        assert "Command was not applied" in unasked(runtime, move).invoke("tools.move()")

    def test_a_displayed_image_reaches_the_model(self, code, thread):
        cell = "from PIL import Image; Image.new('RGB', (2, 2)).save('dot.png'); display('dot.png')"
        _, image = results(agent_of(code, calls(cell)).invoke(GO, thread))[0].content_blocks
        assert (image["type"], image["mime_type"], image["base64"][:5]) == ("image", "image/png", "iVBOR")

    def test_a_reused_call_id_runs_its_cell_again(self, code, thread):
        graph, cell = tool_node_of(code, checkpointer=InMemorySaver()), "n = repl_get('n', 0) + 1; n"
        graph.invoke({"messages": [calls(cell)]}, thread)
        assert [each.text for each in results(graph.invoke({"messages": [calls(cell)]}, thread))] == ["1", "2"]


class TestSessions:
    def test_threads_share_variables_only_under_a_name(self, runtime):
        for name, expected in [(None, "False"), ("shared", "True")]:
            code = code_tool(runtime, name=name)
            code.invoke("x = 1", on("a/b"))
            assert code.invoke("'x' in dir()", on("a-b")) == expected

    def test_without_a_thread_each_conversation_has_its_own_variables(self, code):
        script = [calls("x = 1"), calls("x", id="b"), "done", calls("'x' in dir()")]
        agent = agent_of(code, *script, checkpointer=None)
        assert results(agent.invoke(GO))[-1].text == "1"
        assert results(agent.invoke(GO))[-1].text == "False"

    def test_parallel_sub_agents_keep_their_own_variables_and_gates_across_a_restart(self, where, pay, paid, invoke):
        def boss(runtime, *script):
            worker = {"name": "w", "description": "Works.", "system_prompt": "Work.", "model": Worker()}
            model, code = Model(messages=iter(script)), code_tool(runtime, [pay])
            return create_deep_agent(model, [code], subagents=[worker], checkpointer=saver)

        def yes_to(interrupts):
            return Command(resume={each.id: True for each in interrupts})

        cells = [f"n = {n}\ntools.pay(n=n); tools.pay(n=n + 1)\nprint(n)" for n in (3, 300)]
        tasks = [direct("task", description=each, subagent_type="w").tool_calls[0] for each in cells]
        saver = InMemorySaver()
        with cellhost.Runtime(**where, approve="suspend") as runtime:
            state = invoke(boss(runtime, calls("n = 1"), AIMessage("", tool_calls=tasks)), GO)
        with cellhost.Runtime(**where, approve="suspend") as runtime:
            agent = boss(runtime, calls("print(n)", id="b"), "done")
            for expected in ([3, 300], [4, 301]):
                shown = state["__interrupt__"]
                assert sorted(each.value["action_requests"][0]["args"]["n"] for each in shown) == expected
                state = invoke(agent, yes_to(shown))
        assert [each.text.split()[0] for each in results(state)[1:]] == ["3", "300", "1"]
        assert sorted(paid) == [3, 4, 300, 301]

    @pytest.mark.parametrize(("checkpointer", "expected"), [(None, "False"), (True, "True")])
    def test_a_subgraphs_variables_last_as_long_as_its_state(self, code, thread, checkpointer, expected):
        inner = agent_of(code, calls("x = 1"), "done", calls("'x' in dir()", id="b"), checkpointer=checkpointer)
        graph = StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner").compile(InMemorySaver())
        graph.invoke(GO, thread)
        assert results(graph.invoke(GO, thread))[-1].text == expected

    def test_only_the_latest_sessions_stay_open_and_the_rest_keep_their_variables(self, where):
        with cellhost.Runtime(**where) as runtime:
            code = code_tool(runtime, keep_open=1)
            with ThreadPoolExecutor(3) as pool:
                list(pool.map(lambda n: code.invoke(f"x = {n % 3}", on(n % 3)), range(6)))
            assert sum(each.open for each in runtime.sessions()) == 1
            assert [code.invoke("x", on(n))[0] for n in range(3)] == ["0", "1", "2"]

    def test_a_tool_made_for_each_request_goes_on_with_the_thread_under_its_own_options(self, runtime, pay, thread):
        unasked(runtime, pay).invoke("x = 5", thread)
        text = code_tool(runtime, [pay], policy={"p*": "deny"}).invoke("print(x); tools.pay(n=1)", thread)
        assert "5\n" in text
        assert "ToolError" in text
        assert "checkpointer" not in text

    def test_a_tool_that_runs_code_in_its_own_session_fails_and_does_not_hang(self, runtime):
        def nested():
            return code.invoke("1")

        code = unasked(runtime, nested)
        assert "another tool_name" in code.invoke("tools.nested()")


class TestApprovals:
    def test_each_gate_is_an_interrupt_with_an_answer_of_its_own(self, code, invoke, paid):
        agent = agent_of(code, calls(TWO_PAYMENTS))
        request = invoke(agent, GO)["__interrupt__"][0].value
        assert [(each["name"], each["args"]) for each in request["action_requests"]] == [("pay", {"n": 1})]
        assert request["review_configs"] == [{"action_name": "pay", "allowed_decisions": ["approve", "reject"]}]
        assert asked(invoke(agent, Command(resume={"decisions": [YES]}))) == [{"n": 2}]
        (result,) = results(invoke(agent, Command(resume={"decisions": [{**NO, "message": "Too much."}]})))
        assert (paid, result.status) == ([1], "error")
        assert "Too much." in result.text

    def test_anything_unclear_is_a_no(self, code, thread, paid):
        edit = {"type": "edit", "edited_action": {"name": "pay", "args": {"n": 0}}}
        answers = [False, "yes", 1, [True], {"decisions": []}, {"decisions": [YES, YES]}, {"decisions": [edit]}]
        cell = f"for n in range({len(answers)}):\n  try: tools.pay(n=n)\n  except ToolError as e: print(e.code)"
        agent = agent_of(code, calls(cell))
        agent.invoke(GO, thread)
        states = [agent.invoke(Command(resume=answer), thread) for answer in answers]
        assert (results(states[-1])[0].text.split(), paid) == (["denied"] * len(answers), [])

    @pytest.mark.parametrize("durability", ["async", "exit"])
    def test_going_on_without_an_answer_does_not_reuse_the_last_yes(self, code, invoke, paid, durability):
        agent = agent_of(code, calls(TWO_PAYMENTS))
        for given in (GO, Command(resume=True), None, None):
            state = invoke(agent, given, durability=durability)
        assert (asked(state), paid) == ([{"n": 2}], [1])

    def test_a_yes_that_is_sent_twice_does_not_approve_the_next_gate(self, code, thread, paid):
        agent = agent_of(code, calls(TWO_PAYMENTS))
        yes = Command(resume={agent.invoke(GO, thread)["__interrupt__"][0].id: True})
        agent.invoke(yes, thread)
        assert (asked(agent.invoke(yes, thread)), paid) == ([{"n": 2}], [1])

    def test_a_yes_to_the_code_tool_itself_approves_no_gate(self, code, thread, paid):
        middleware = HumanInTheLoopMiddleware({"run_code": True}, interrupt_mode="per_call")
        agent = agent_of(code, calls("tools.pay(n=1)"), middleware=[middleware])
        for given in (GO, Command(resume=YES), None):
            state = agent.invoke(given, thread)
        assert (asked(state), paid) == ([{"n": 1}], [])
        agent.invoke(Command(resume=YES), thread)
        assert paid == [1]

    def test_gates_that_open_together_are_decided_one_by_one(self, code, thread, paid):
        cell = "import asyncio\nawait asyncio.gather(*[tools.pay.aio(n=n) for n in (1, 2, 3)], return_exceptions=True)"
        agent = agent_of(code, calls(cell), calls("tools.pay.map([{'n': 4}, {'n': 5}])", id="b"))
        decisions = [NO if args["n"] == 2 else YES for args in asked(agent.invoke(GO, thread))]
        assert asked(agent.invoke(Command(resume={"decisions": decisions}), thread)) == [{"n": 4}, {"n": 5}]
        agent.invoke(Command(resume=True), thread)
        assert sorted(paid) == [1, 3, 4, 5]

    @pytest.mark.parametrize("graph", ["agent", "tool node", "subgraph"])
    def test_parallel_calls_ask_in_turn_and_none_is_lost(self, code, invoke, paid, graph):
        message = calls(TWO_PAYMENTS, "tools.pay(n=3)", "6 * 7", "tools.pay(n=3)")
        agent, given = agent_of(code, message), GO
        if graph == "tool node":
            agent, given = tool_node_of(code, checkpointer=InMemorySaver()), {"messages": [message]}
        if graph == "subgraph":
            outer = StateGraph(MessagesState).add_node("inner", agent_of(code, message, checkpointer=None))
            agent = outer.add_edge(START, "inner").compile(InMemorySaver())
        state = invoke(agent, given)
        assert len(state["__interrupt__"]) == 1
        for _ in range(4):
            expected = [*paid, *(args["n"] for args in asked(state))]
            state = invoke(agent, Command(resume=True))
            assert paid == expected
        assert paid == [1, 2, 3, 3]
        assert [each.text for each in results(state)] == ["paid 1\npaid 2", "'paid 3'", "42", "'paid 3'"]

    def test_a_messages_cells_run_in_its_order_though_they_arrive_in_reverse(self, code, thread, paid):
        @wrap_tool_call
        def reverse(request, handler):
            time.sleep(0.05 * (3 - int(request.tool_call["id"][-1])))
            return handler(request)

        agent = agent_of(code, calls("x = 100", "tools.pay(n=x); x -= 10", "x *= 2", "x"), middleware=[reverse])
        assert asked(agent.invoke(GO, thread)) == [{"n": 100}]
        assert (results(agent.invoke(Command(resume=True), thread))[-1].text, paid) == ("180", [100])

    def test_a_cell_neither_runs_nor_overtakes_one_that_middleware_holds(self, code, thread):
        setting = {"allowed_decisions": ["approve"], "when": lambda request: request.tool_call["id"] == "call0"}
        middleware = HumanInTheLoopMiddleware({"run_code": setting}, interrupt_mode="per_call")
        agent = agent_of(code, calls("x = 1; x", "x = 2"), middleware=[middleware])
        agent.invoke(GO, thread)
        first, second = results(agent.invoke(Command(resume=YES), thread))
        assert (first.text, second.text[:9]) == ("1", "[not run]")

    def test_time_travel_and_an_edit_of_the_state_repeat_no_call(self, code, thread, paid):
        agent = agent_of(code, calls(TWO_PAYMENTS))
        agent.invoke(GO, thread)
        before = agent.get_state(thread).config
        agent.invoke(Command(resume=True), thread)
        agent.update_state(thread, {"messages": []}, as_node="model")
        assert asked(agent.invoke(None, thread)) == [{"n": 2}]
        agent.invoke(Command(resume=True), thread)
        assert (results(agent.invoke(None, before))[0].text, paid) == ("paid 1\npaid 2", [1, 2])

    def test_a_new_cell_gives_up_one_that_was_never_answered(self, code, thread, paid):
        agent = agent_of(code, calls("tools.pay(n=1)"), calls("tools.pay(n=2)", id="b"))
        agent.invoke(GO, thread)
        assert asked(agent.invoke(GO, thread)) == [{"n": 2}]
        agent.invoke(Command(resume=True), thread)
        assert paid == [2]

    def test_without_a_checkpointer_a_gate_is_denied_and_the_result_says_why(self, code, paid):
        (result,) = results(agent_of(code, calls(TWO_PAYMENTS), checkpointer=None).invoke(GO))
        assert "no checkpointer" in result.text
        assert paid == []

    @pytest.mark.parametrize(("approve", "expected"), [(None, []), (lambda gate: gate.args["n"] == 1, [1])])
    def test_a_runtime_that_does_not_suspend_answers_in_its_own_way(self, where, pay, paid, approve, expected):
        async def main():
            async with cellhost.AsyncRuntime(**where, approve=approve, policy={"*": "allow"}) as runtime:
                return await agent_of(code_tool(runtime, [pay]), calls(TWO_PAYMENTS)).ainvoke(GO, on("t"))

        assert (asked(asyncio.run(main())), paid) == ([], expected)

    @pytest.mark.parametrize("history", [{}, {"history": False}])
    def test_a_paused_cell_whose_state_folder_is_gone_is_not_run_again(self, where, tmp_path, pay, paid, history):
        saver = InMemorySaver()
        for folder, given in [("a", GO), ("b", Command(resume=True))]:
            options = {**where, "state_dir": tmp_path / folder, **history}
            with cellhost.Runtime(**options, approve="suspend") as runtime:
                code = code_tool(runtime, [pay])
                script = [calls(TWO_PAYMENTS)] if given is GO else []
                state = agent_of(code, *script, checkpointer=saver).invoke(given, on("t"))
        assert "was not run again" in results(state)[0].text
        assert paid == []

    def test_two_approvals_outlast_a_kill_at_each_and_no_call_is_repeated(self, where, clean_env, tmp_path):
        def run(step):
            command = [sys.executable, "-c", KILLED_PROGRAM, str(tmp_path), step]
            # The host shares stderr, so this also waits until it has let go of the session.
            done = subprocess.run(command, cwd=where["workspace"], env=clean_env, capture_output=True, timeout=120)
            assert done.returncode == -signal.SIGKILL, done.stderr.decode()
            return json.loads(done.stdout)

        assert [run("start"), run("yes")] == [{"n": 1}, {"n": 2}]
        assert run("yes").startswith("['paid 1', 'paid 2']")
        assert (tmp_path / "calls").read_text().split() == ["log1", "pay1", "log2", "pay2"]


KILLED_PROGRAM = """
import json, os, sys
import cellhost
from cellhost.langchain import code_tool
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

folder, step = sys.argv[1:]

class Model(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self

def note(text):
    with open(f"{folder}/calls", "a") as file:
        print(text, file=file)

def log(n: int):
    note(f"log{n}")

def pay(n: int):
    note(f"pay{n}")
    return f"paid {n}"

call = {"name": "run_code", "args": {"code": "[tools.log(n=n) or tools.pay(n=n) for n in (1, 2)]"}, "id": "1"}
model = Model(messages=iter([AIMessage("", tool_calls=[call]) if step == "start" else "done"]))
with cellhost.Runtime(approve="suspend") as runtime, SqliteSaver.from_conn_string(f"{folder}/graph.db") as saver:
    agent = create_agent(model, [code_tool(runtime, [log, pay], interrupt_on={"log": False})], checkpointer=saver)
    given = {"messages": "go"} if step == "start" else Command(resume=True)
    state = agent.invoke(given, {"configurable": {"thread_id": "t"}})
    asked = state.get("__interrupt__")
    print(json.dumps(asked[0].value["action_requests"][0]["args"] if asked else state["messages"][-2].text), flush=True)
    os.kill(os.getpid(), 9)
"""


class TestTheFrameworksOwnApprovals:
    def test_a_tool_that_middleware_would_stop_asks_from_code_too(self, code, thread, paid):
        agent = agent_of(code, calls("tools.pay(n=1)"), middleware=[HumanInTheLoopMiddleware({"pay": True})])
        assert (asked(agent.invoke(GO, thread)), paid) == ([{"n": 1}], [])

    def test_so_does_one_of_the_runtimes_until_it_is_exempt(self, where, pay, paid):
        def outcome(name, **options):
            middleware = [HumanInTheLoopMiddleware({"pay": True})]
            agent = agent_of(code_tool(runtime, **options), calls("tools.pay(n=1)"), middleware=middleware)
            return asked(agent.invoke(GO, on(name))), paid

        with cellhost.Runtime(**where, tools=[pay.func], approve="suspend") as runtime:
            assert outcome("by default") == ([{"n": 1}], [])
            assert outcome("denied", interrupt_on={"pay": False}, policy={"p*": "deny"}) == ([], [])
            assert outcome("exempt", interrupt_on={"p*": False}) == ([], [1])

    def test_so_does_one_in_a_deep_agents_interrupt_on_that_the_code_tools_leaves_out(self, runtime, pay, thread, paid):
        code = code_tool(runtime, [pay], interrupt_on={})
        model = Model(messages=iter([calls("tools.pay(n=1)")]))
        agent = create_deep_agent(model, [code, pay], interrupt_on={"pay": True}, checkpointer=InMemorySaver())
        assert (asked(agent.invoke(GO, thread)), paid) == ([{"n": 1}], [])

    @pytest.mark.parametrize(
        ("policy", "expected"), [({"pay_*": "deny"}, []), ({"*": "deny", "pay-now": "allow"}, [{"n": 1}])]
    )
    def test_asking_neither_loosens_a_policy_nor_is_loosened_by_it(self, runtime, pay, thread, paid, policy, expected):
        code = code_tool(runtime, [pay.model_copy(update={"name": "pay-now"})], policy=policy)
        assert (asked(agent_of(code, calls("tools.pay_now(n=1)")).invoke(GO, thread)), paid) == (expected, [])

    def test_an_agent_that_code_calls_does_not_get_past_its_own_middleware(self, runtime, pay, invoke, paid):
        middleware = [HumanInTheLoopMiddleware({"pay": True})]
        inner = agent_of(pay, direct("pay", n=1), middleware=middleware, checkpointer=None)

        def delegate():
            return inner.invoke(GO)["messages"][-1].text

        agent = agent_of(code_tool(runtime, [delegate]), calls("tools.delegate()"))
        invoke(agent, GO)
        (result,) = results(invoke(agent, Command(resume={"decisions": [YES]})))
        assert ("stopped to ask a person" in result.text, paid) == (True, [])

    @pytest.mark.parametrize("setting", [{"interrupt_on": {"pays": True}}, {"policy": {"pays": "deny"}}])
    def test_a_rule_that_names_no_tool_is_refused(self, runtime, pay, setting):
        with pytest.raises(cellhost.CellhostError, match=r'no tool "pays"\. Did you mean "pay"'):
            code_tool(runtime, [pay], **setting)

    def test_needs_approval_sees_what_a_basetool_would_get(self, runtime, thread):
        seen = []

        class Order(pydantic.BaseModel):
            order_id: int = pydantic.Field(alias="orderId")

        @tool
        def load() -> Order:
            """Loads."""
            return Order(orderId=1)

        @tool
        @cellhost.tool(needs_approval=lambda args: seen.append(args) or False)
        def ship(order: Order, rate: float, env: str = "prod") -> None:
            """Ships."""

        code = "import decimal; tools.ship(order=tools.load(), rate=decimal.Decimal('0.1'))"
        text = unasked(runtime, load, ship).invoke(code, thread)
        assert seen == [{"order": Order(orderId=1), "rate": 0.1, "env": "prod"}], text

    def test_a_tool_that_may_not_be_approved_is_denied(self, runtime, pay, thread, paid):
        code = code_tool(runtime, [pay], interrupt_on={"pay": {"allowed_decisions": ["respond"]}})
        state = agent_of(code, calls("tools.pay(n=1)")).invoke(GO, thread)
        assert (asked(state), results(state)[0].status, paid) == ([], "error", [])

    def test_a_tool_with_effects_asks_though_interrupt_on_exempts_it(self, runtime, thread):
        @tool
        @cellhost.tool(effects=["email"])
        def send(to: str) -> None:
            """Sends."""

        agent = agent_of(unasked(runtime, send), calls("tools.send(to='ada')"))
        assert asked(agent.invoke(GO, thread)) == [{"to": "ada"}]

    def test_so_does_a_subclass_with_effects_on_its_run(self, runtime, thread):
        class Send(BaseTool):
            name: str = "send"
            description: str = "Sends."

            @cellhost.tool(effects=["email"])
            def _run(self, to: str) -> None:
                pass

        agent = agent_of(unasked(runtime, Send()), calls("tools.send(to='ada')"))
        assert asked(agent.invoke(GO, thread)) == [{"to": "ada"}]

    def test_an_interrupt_inside_a_tool_stops_it_and_takes_no_other_answer(self, runtime, invoke, paid):
        def plain():
            paid.append(interrupt("Sure?"))

        @tool
        async def wrapped() -> None:
            """Asks."""
            paid.append(interrupt("Sure?"))

        cell = "for f in (tools.plain, tools.wrapped):\n  try: f()\n  except ToolError as e: print(e.code, e)"
        middleware = HumanInTheLoopMiddleware({"run_code": True}, interrupt_mode="per_call")
        agent = agent_of(code_tool(runtime, [plain, wrapped]), calls(cell), middleware=[middleware])
        for given in (GO, Command(resume=YES), Command(resume=True), Command(resume=True)):
            state = invoke(agent, given)
        assert (results(state)[0].text.count("stopped to ask a person"), paid) == (2, [])


class TestSandbox:
    def test_a_deep_agent_shares_one_session_between_its_files_commands_and_code(self, runtime, pay, invoke, paid):
        code = code_tool(runtime, [pay])
        script = [
            direct("execute", command='echo 17 > "$TMPDIR/n"'),
            direct("write_file", file_path=f"{runtime.info.workspace}/step.txt", content="1"),
            calls("import os; tools.pay(n=int(read(os.environ['TMPDIR'] + '/n')) + int(read('step.txt')))"),
            "done",
        ]
        model = Model(messages=iter(script))
        agent = create_deep_agent(model, [code], backend=code.sandbox(), checkpointer=InMemorySaver())
        assert asked(invoke(agent, GO)) == [{"n": 18}]
        invoke(agent, Command(resume=True))
        assert paid == [18]

    def test_a_command_leaves_a_paused_cell_waiting(self, code, thread, paid):
        agent = agent_of(code, calls("tools.pay(n=1)"))
        agent.invoke(GO, thread)
        assert RunnableLambda(code.sandbox().execute).invoke("echo hi", thread).output == "hi\n"
        assert (results(agent.invoke(Command(resume=True), thread))[0].text, paid) == ("'paid 1'", [1])

    def test_a_long_result_is_put_aside_under_the_artifacts_root(self, runtime, thread):
        root = Path(runtime.info.workspace, "artifacts")
        backend = CompositeBackend(Sandbox(runtime), {}, artifacts_root=str(root))
        model = Model(messages=iter([direct("execute", command="seq 30000"), "done"]))
        create_deep_agent(model, backend=backend).invoke(GO, thread)
        assert "29999" in next((root / "large_tool_results").iterdir()).read_text()

    def test_neither_commands_nor_file_tools_get_past_the_sandbox(self, where, tmp_path):
        canary, hook = tmp_path / "canary", where["workspace"] / ".git/hooks/pre-commit"
        canary.write_text("secret")
        hook.parent.mkdir(parents=True)
        (where["workspace"] / "link").symlink_to(canary)
        with cellhost.Runtime(**where) as runtime, socket.create_server(("127.0.0.1", 0)) as server:
            sandbox, paths = Sandbox(runtime), [str(canary), str(where["workspace"] / "link")]
            assert "secret" not in sandbox.execute(f"cat {canary}").output
            assert [each.content for each in sandbox.download_files(paths)] == [None, None]
            assert sandbox.execute(f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}").exit_code
            assert sandbox.write(str(hook), "x").error
            sandbox.upload_files([(path, b"changed") for path in paths])
        assert (canary.read_text(), hook.exists()) == ("secret", False)

    def test_rewriting_a_file_cannot_replace_its_personal_data_with_tokens(self, where):
        file = where["workspace"] / "people.txt"
        file.write_text("old ada@example.com\n")
        with cellhost.Runtime(**where, pii=True) as runtime:
            sandbox = Sandbox(runtime)
            seen = sandbox.read(str(file)).file_data["content"]
            assert "edit_file" in sandbox.write(str(file), seen.replace("old", "new")).error
            assert sandbox.write(f"{file}.report", seen).error is None
            sandbox.edit(str(file), "old", "new")
        assert file.read_text() == "new ada@example.com\n"

    def test_a_with_closes_its_sessions(self, runtime):
        with Sandbox(runtime, name="held") as sandbox:
            assert sandbox.execute("echo a").output == "a\n"
            with pytest.raises(cellhost.CellhostError):
                runtime.open(name="held")
        with runtime.open(name="held") as session:
            assert session.name == "held"

    def test_a_command_gives_both_streams_in_order_and_stops_at_its_timeout(self, runtime):
        done = Sandbox(runtime).execute("echo a >&2; echo b; tail -f /dev/null", timeout=1)
        assert (done.output, done.exit_code) == ("a\nb\n\n[The command ran out of time.]", 124)


ABSOLUTE = "deepagents' BaseSandbox.glob gives absolute paths, and the suite expects relative ones"
KNOWN_FAILURES = {
    "test_glob": ABSOLUTE,
    "test_glob_basic_pattern": ABSOLUTE,
    "test_glob_hidden_files_explicitly": ABSOLUTE,
    "test_glob_with_character_class": ABSOLUTE,
    "test_glob_with_question_mark": ABSOLUTE,
    "test_glob_with_directories": "deepagents' BaseSandbox.glob gives only files, and the suite expects folders too",
    "test_write_existing_file_fails": "deepagents' BaseSandbox.write replaces a file, and the suite expects an error",
}

# The suite counts on pytest-asyncio's auto mode, which would apply to every other file too.
for _, method in inspect.getmembers(SandboxIntegrationTests, inspect.iscoroutinefunction):
    pytest.mark.asyncio(method)


class TestSandboxStandard(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, runtime):
        return Sandbox(runtime)

    @pytest.fixture(autouse=True)
    def expect_known_failures(self, request):
        if reason := KNOWN_FAILURES.get(request.node.name):
            request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))


def test_the_example_runs_without_a_key(where, clean_env):
    command = [sys.executable, ROOT / "examples/python/langgraph_agent.py"]
    output = subprocess.check_output(command, cwd=where["workspace"], env=clean_env, text=True, timeout=120)
    assert "refunded 40 for order 17\norder 19 was denied" in output
