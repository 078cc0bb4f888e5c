import asyncio
import json
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import cellhost
import pydantic
import pytest
from cellhost.pydantic_ai import CodeToolset, Workspace
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    BinaryContent,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRetry,
    RunContext,
    Tool,
    ToolApproved,
    ToolDefinition,
    ToolDenied,
    ToolReturn,
    UsageLimitExceeded,
    UsageLimits,
    UserError,
)
from pydantic_ai.capabilities import AbstractCapability, HandleDeferredToolCalls, Hooks, PrepareTools
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.toolsets import AbstractToolset, DynamicToolset, ExternalToolset, FunctionToolset
from pydantic_ai.ui.vercel_ai import VercelAIAdapter
from pydantic_ai.workspaces import WorkspaceRef, WorkspaceUnavailableError
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

ROOT = Path(__file__).parents[2]
LOOP = "for n in (1, 2): print(tools.pay(n=n))"

pytestmark = pytest.mark.anyio


def agent_of(toolset, *script, **options):
    """Its model sends each step's code, or list of codes, and then answers with the last result."""
    steps = list(script)

    def model(messages, _):
        if not steps:
            return ModelResponse([TextPart(results(messages)[-1].model_response_str())])
        codes = step if isinstance(step := steps.pop(0), list) else [step]
        return ModelResponse([ToolCallPart("run_code", {"code": code}, f"call{at}") for at, code in enumerate(codes)])

    return Agent(FunctionModel(model), toolsets=[toolset], output_type=[str, DeferredToolRequests], **options)


def results(messages):
    return [part for message in messages for part in message.parts if isinstance(part, ToolReturnPart)]


def asked(result):
    assert isinstance(result.output, DeferredToolRequests), result.output
    return [gate["args"] for shown in result.output.metadata.values() for gate in shown["gates"]]


async def answer(agent, result, approval=True, metadata=None):
    approvals = {call.tool_call_id: approval for call in result.output.approvals}
    answers = DeferredToolResults(approvals=approvals, metadata=metadata or {})
    return await agent.run(message_history=result.all_messages(), deferred_tool_results=answers)


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    folders = {"workspace": tmp_path_factory.mktemp("workspace"), "state_dir": tmp_path_factory.mktemp("state")}
    with cellhost.Runtime(**folders, approve="suspend", policy={"pay": "allow"}) as runtime:
        yield runtime


@pytest.fixture(scope="module")
def session(runtime):
    """Spares a test the start of an interpreter for each run."""
    with runtime.open() as session:
        yield session


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(n: int) -> str:
        """Pays an invoice."""
        paid.append(n)
        return f"paid {n}"

    return pay


@pytest.fixture
def code(runtime, session):
    yield lambda *tools: CodeToolset(runtime, tools, session=session)
    session.interrupt()


@pytest.fixture
def gated(code, pay):
    return code(Tool(pay, requires_approval=True))


async def test_a_gate_inside_a_loop_becomes_a_deferred_approval(runtime, pay, paid):
    agent = agent_of(CodeToolset(runtime, [Tool(pay, requires_approval=True)]), LOOP)
    first = await agent.run("go")
    assert (asked(first), paid) == ([{"n": 1}], [])
    second = await answer(agent, first)
    assert (asked(second), paid) == ([{"n": 2}], [1])
    assert "paid 1\npaid 2" in (await answer(agent, second)).output
    assert paid == [1, 2]


@pytest.mark.parametrize(("options", "starts"), [({}, 1), ({"keep_open": 0}, 3)])
async def test_a_cell_goes_on_in_place_or_else_the_model_is_told(where, pay, paid, options, starts):
    def agent(*script):  # As a server makes one for each request.
        return agent_of(CodeToolset(runtime, [Tool(pay, requires_approval=True)], **options), *script)

    # Without history, nothing takes back what an earlier attempt wrote.
    async with cellhost.AsyncRuntime(**where, approve="suspend", history=False) as runtime:
        result = await agent(f"with open('starts', 'a') as file: file.write('x')\n{LOOP}").run("go")
        for _ in range(2):
            result = await answer(agent(), result)
        assert [each.open for each in await runtime.sessions()] == [False]
    assert (paid, (where["workspace"] / "starts").read_text()) == ([1, 2], "x" * starts)
    assert ("ran again from its first line" in result.output) == (starts > 1)


async def test_a_cell_that_waits_goes_on_under_the_options_of_the_toolset_that_answers(runtime, pay, paid):
    tools = [Tool(pay, requires_approval=True)]
    first = await agent_of(CodeToolset(runtime, tools), LOOP).run("go")
    result = await answer(agent_of(CodeToolset(runtime, tools, policy={"pay": "deny"})), first)
    assert ("ToolError" in result.output, paid) == (True, [])


KILLED = """
import json, os, signal, sys
from pathlib import Path
from pydantic_ai import *
from pydantic_ai.models.function import FunctionModel
import cellhost
from cellhost.pydantic_ai import CodeToolset

def note(line: str):
    with open(sys.argv[1], "a") as ledger:
        print(line, file=ledger)

def pay(ctx: RunContext, n: int):
    if n == 2 and not ctx.tool_call_approved:
        raise ApprovalRequired
    note(f"pay {n}")
    return n

def model(messages, _):
    if len(messages) > 1:
        return ModelResponse([TextPart(messages[-1].parts[-1].content)])
    code = "tools.note(line='start'); a = tools.first(n=1); tools.note(line='between'); print(a + tools.pay(n=2))"
    return ModelResponse([ToolCallPart("run_code", {"code": code}, "call")])

tools = CodeToolset(cellhost.Runtime(approve="suspend"), [note, pay, Tool(pay, name="first", requires_approval=True)])
agent = Agent(FunctionModel(model), toolsets=[tools], output_type=[str, DeferredToolRequests])
history = Path(sys.argv[2])
if history.exists():
    messages = ModelMessagesTypeAdapter.validate_json(history.read_bytes())
    answers = DeferredToolResults(approvals={"call": True})
    result = agent.run_sync(message_history=messages, deferred_tool_results=answers)
else:
    result = agent.run_sync("go")
history.write_bytes(result.all_messages_json())
done = isinstance(result.output, str)
assert not done or "ran again from its first line" in result.output
shown = result.output.splitlines()[0] if done else result.output.metadata["call"]["gates"][0]["args"]
print(json.dumps(shown), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_two_approvals_in_one_cell_outlive_a_kill_at_each_and_no_call_is_repeated(where, clean_env, tmp_path):
    ledger = tmp_path / "ledger"
    command = [sys.executable, "-c", KILLED, ledger, tmp_path / "history.json"]
    calls = ["start", "pay 1", "between", "pay 2"]
    for output, made in [({"n": 1}, 1), ({"n": 2}, 3), ("3", 4)]:
        ran = subprocess.run(command, cwd=where["workspace"], env=clean_env, stdout=subprocess.PIPE, timeout=120)
        assert (ran.returncode, json.loads(ran.stdout)) == (-signal.SIGKILL, output)
        assert ledger.read_text().splitlines() == calls[:made]


@pytest.mark.parametrize("how", ["back", "added", "own", "alone", "restart", "handler"])
async def test_an_approved_tool_gets_its_own_metadata_back(runtime, session, how):
    seen = {}

    def refund(ctx: RunContext, n: int):
        if not ctx.tool_call_approved:
            raise ApprovalRequired({"amount": n * 40})
        seen[n] = ctx.tool_call_metadata

    def handle(_, requests):
        return requests.build_results(approve_all=True, metadata=requests.metadata)

    toolset = CodeToolset(runtime, [refund], **({"keep_open": 0} if how == "restart" else {"session": session}))
    capabilities = [HandleDeferredToolCalls(handle)] if how == "handler" else []
    agent = agent_of(toolset, "tools.refund.map([{'n': 1}, {'n': 2}])", capabilities=capabilities)
    result = await agent.run("go")
    while isinstance(result.output, DeferredToolRequests):
        back = json.loads(json.dumps(result.output.metadata["call0"]))
        given = {"added": {**back, "by": "ada"}, "own": {"amount": 30}, "alone": None}.get(how, back)
        result = await answer(agent, result, metadata=given and {"call0": given})
    for n in (1, 2):
        own = {"amount": n * 40}
        assert seen[n] == {"added": {**own, "by": "ada"}, "own": {"amount": 30}, "alone": None}.get(how, own)


def test_a_toolset_function_is_not_taken_for_a_tool(runtime):
    def hinted(ctx: RunContext) -> FunctionToolset:
        return FunctionToolset()

    for function in (hinted, lambda ctx: FunctionToolset()):
        with pytest.raises(UserError, match="DynamicToolset"):
            CodeToolset(runtime, [function])


def insist(ctx, **_):
    if not ctx.tool_call_approved:
        raise ApprovalRequired({"why": "large"})


def raising(pay):
    def asks(ctx: RunContext, n: int):
        insist(ctx)
        return pay(n)

    return Tool(asks, name="pay")


def unapproved(_, definitions):
    return [replace(each, kind="unapproved") if each.name == "pay" else each for each in definitions]


def before_pay(ctx, *, call, tool_def, args):
    if call.tool_name == "pay":
        insist(ctx)
    return args


@dataclass
class Wrapping(AbstractCapability):
    def get_wrapper_toolset(self, toolset):
        return toolset.approval_required(lambda _, definition, __: definition.name == "pay")


SETTINGS = {
    "requires_approval": lambda pay: (Tool(pay, requires_approval=True), []),
    "a toolset's requires_approval": lambda pay: (FunctionToolset([pay], requires_approval=True), []),
    "ApprovalRequired": lambda pay: (raising(pay), []),
    "args_validator": lambda pay: (Tool(pay, args_validator=insist), []),
    "approval_required()": lambda pay: (FunctionToolset([pay]).approval_required(), []),
    "a toolset's prepare": lambda pay: (FunctionToolset([pay]).prepared(unapproved), []),
    "a capability's prepare_tools": lambda pay: (pay, [PrepareTools(unapproved)]),
    "a capability's hook": lambda pay: (pay, [Hooks(before_tool_execute=before_pay)]),
    "a capability's wrapper": lambda pay: (pay, [Wrapping()]),
}


@pytest.mark.parametrize("setting", SETTINGS)
async def test_the_frameworks_approval_holds_in_code_though_the_policy_allows_the_tool(code, pay, paid, setting):
    tool, capabilities = SETTINGS[setting](pay)
    agent = agent_of(code(tool), LOOP, capabilities=capabilities)
    first = await agent.run("go")
    assert (asked(first), paid) == ([{"n": 1}], [])
    second = await answer(agent, first)
    assert (asked(second), paid) == ([{"n": 2}], [1])
    await answer(agent, second, False)
    assert paid == [1]


async def test_a_capability_of_one_run_asks_too(code, pay, paid):
    result = await agent_of(code(pay), LOOP).run("go", capabilities=[Wrapping()])
    assert (asked(result), paid) == ([{"n": 1}], [])


async def test_a_capability_can_put_all_the_agents_tools_in_code(code, pay, paid):
    class InCode(AbstractCapability):
        def get_wrapper_toolset(self, toolset):
            return code(toolset)

    agent = agent_of(FunctionToolset([pay], requires_approval=True), LOOP, capabilities=[InCode()])
    assert (asked(await answer(agent, await agent.run("go"))), paid) == ([{"n": 2}], [1])


async def test_the_code_cannot_have_a_tool_unasked_that_the_agent_has_with_approval(where, code, pay, paid):
    own = [Tool(pay, requires_approval=True)]
    async with cellhost.AsyncRuntime(**where, tools=[pay], approve="suspend") as other:
        with pytest.raises(UserError, match="pay requires approval"):
            await agent_of(CodeToolset(other), LOOP, tools=own).run("go")
        for mended in (code(*own), CodeToolset(other, policy={"pay": "ask"})):
            assert (asked(await agent_of(mended, LOOP, tools=own).run("go")), paid) == ([{"n": 1}], [])


def toolset_of(tool):
    return tool if isinstance(tool, AbstractToolset) else FunctionToolset([tool])


GUARDS = {
    **SETTINGS,
    "a prefix": lambda pay: (FunctionToolset([pay]).approval_required().prefixed("shop"), []),
    "another name": lambda pay: (Tool(pay, name="send", requires_approval=True), []),
    "a filter": lambda pay: (FunctionToolset([pay]).filtered(lambda *_: False), []),
    "a dynamic toolset": lambda pay: (DynamicToolset(lambda _: FunctionToolset([pay]).approval_required()), []),
}


@pytest.mark.parametrize("guard", GUARDS)
async def test_no_guard_on_the_agents_tool_is_got_round_by_its_twin_in_code(runtime, code, pay, paid, guard):
    own, capabilities = GUARDS[guard](pay)
    own = toolset_of(own)

    async def run(toolset, call):
        return await agent_of(toolset, f"tools.{call}(n=1)", capabilities=capabilities).run("go", toolsets=[own])

    twins = [(Tool(pay, name="other"), "other"), (FunctionToolset([pay]).prefixed("my"), "my_pay")]
    if guard == "ApprovalRequired":  # Another function, which only its name gives away.
        twins = []
    for twin, name in twins if capabilities else [*twins, (pay, "pay")]:
        with pytest.raises(UserError, match=f"the code has it as {name},"):
            await run(code(twin), name)
    await runtime.aio.add_tools([pay], namespace="billing")
    try:
        with pytest.raises(UserError, match=r"the code has it as \S+\.pay,"):
            await run(code(), "billing.pay")
    finally:
        await runtime.aio.remove_tools(["billing.pay"])
    if guard in SETTINGS:
        assert asked(await run(code(own), "pay")) == [{"n": 1}]
    assert paid == []


async def test_a_tool_with_nothing_around_it_can_be_both_the_agents_and_the_codes(runtime, code, pay, paid):
    await agent_of(code(pay), "tools.pay(n=1)", tools=[pay], capabilities=[Hooks()]).run("go")
    await runtime.aio.add_tools([pay], namespace="billing")
    try:
        agent = agent_of(code(pay), "tools.pay(n=2); tools.billing.pay(n=3)")
        await agent.run("go", toolsets=[FunctionToolset([pay]).prefixed("shop")])
    finally:
        await runtime.aio.remove_tools(["billing.pay"])
    assert paid == [1, 2, 3]


async def test_arguments_are_converted_as_in_a_direct_call(code, pay, paid):
    def lenient(n: Annotated[int, pydantic.BeforeValidator(lambda text: text.lstrip("#"))]):
        paid.append(n)

    result = await agent_of(code(pay, lenient), "tools.pay(n='9'); tools.lenient(n='#8')").run("go")
    assert paid == [9, 8], result.output
    result = await agent_of(code(pay), "import decimal; tools.pay(n=decimal.Decimal('1.5'))").run("go")
    assert "must be integer." in result.output


async def test_the_cells_of_a_response_run_in_its_order(code):
    assert (await agent_of(code(), ["x = 100", "x -= 10", "x *= 2", "x"]).run("go")).output.endswith("180")


async def test_with_nobody_to_ask_the_call_is_denied(where, pay, paid):
    async with cellhost.AsyncRuntime(**where, policy={"*": "allow"}) as runtime:
        result = await agent_of(CodeToolset(runtime, [Tool(pay, requires_approval=True)]), LOOP).run("go")
    assert "nobody to ask" in result.output and paid == []


async def test_the_effects_of_a_function_make_it_ask_inside_toolsets(code, pay, paid):
    tools = FunctionToolset([cellhost.tool(effects=["payment"])(pay)]).prefixed("shop")
    assert (asked(await agent_of(code(tools), "tools.shop_pay(n=1)").run("go")), paid) == ([{"n": 1}], [])


async def test_a_tool_that_a_capability_hides_cannot_be_called(code, pay, paid):
    hide = PrepareTools(lambda _, definitions: [each for each in definitions if each.name != "pay"])
    result = await agent_of(code(pay), LOOP, capabilities=[hide]).run("go")
    assert (results(result.all_messages())[0].outcome, paid) == ("failed", [])


async def test_a_yes_to_the_code_is_not_a_yes_to_its_calls(gated, paid):
    agent = agent_of(gated.approval_required(), LOOP)
    first = await answer(agent, await agent.run("go"))
    assert (asked(first), paid) == ([{"n": 1}], [])
    assert (asked(await answer(agent, first)), paid) == ([{"n": 2}], [1])


async def test_a_denial_reaches_the_cell_and_the_model_learns_what_was_done(runtime, pay, paid):
    agent = agent_of(CodeToolset(runtime, [Tool(pay, requires_approval=True)]), LOOP)
    second = await answer(agent, await agent.run("go"))
    told = (await answer(agent, second, ToolDenied("Too much."))).output
    assert all(text in told for text in ("Too much.", "already made 1 call", "paid 1", "ToolError")), told
    assert paid == [1]


async def test_a_cell_that_asks_again_after_a_denial_is_ended(gated, session, paid):
    agent = agent_of(gated, "for n in (1, 2):\n  try: tools.pay(n=n)\n  except ToolError: pass")
    told = (await answer(agent, await agent.run("go"), False)).output
    assert "approval of pay. It was ended there" in told
    assert not any(untrue in told for untrue in ("[suspended]", "is waiting", "do not run")), told
    assert (session.unfinished, paid) == (None, [])


async def test_a_yes_that_changes_the_code_is_a_denial(gated, session, paid):
    agent = agent_of(gated, LOOP)
    result = await answer(agent, await agent.run("go"), ToolApproved(override_args={"code": "tools.pay(n=9)"}))
    assert "counts as a denial" in result.output
    assert (session.unfinished, paid) == (None, [])


@pytest.mark.parametrize("replayed", ["history", "saved history", "metadata"])
async def test_a_replayed_approval_does_not_approve_a_later_gate(gated, paid, replayed):
    agent = agent_of(gated, LOOP)
    first = await agent.run("go")
    saved = first.all_messages_json()
    second = await answer(agent, first)
    history, metadata = {
        "history": (first.all_messages(), {}),
        "saved history": (ModelMessagesTypeAdapter.validate_json(saved), {}),
        "metadata": (second.all_messages(), first.output.metadata),
    }[replayed]
    answers = DeferredToolResults(approvals={"call0": True}, metadata=metadata)
    with pytest.warns(UserWarning, match="not for any gate"):
        again = await agent.run(message_history=history, deferred_tool_results=answers)
    assert (asked(again), paid) == ([{"n": 2}], [1])
    assert "paid 2" in (await answer(agent, again)).output
    assert paid == [1, 2]


async def test_an_approval_can_come_with_a_history_from_a_browser(runtime, pay, paid):
    agent = agent_of(CodeToolset(runtime, [Tool(pay, requires_approval=True)]), LOOP)
    result = await agent.run("go")
    for made in ([1], [1, 2]):
        history = VercelAIAdapter.load_messages(VercelAIAdapter.dump_messages(result.all_messages()))
        answers = result.output.build_results(approve_all=True)
        result = await agent.run(
            message_history=history, deferred_tool_results=answers, conversation_id=result.conversation_id
        )
        assert paid == made


async def test_an_approval_replayed_after_the_cell_has_ended_repeats_nothing(runtime, pay, paid):
    toolset = CodeToolset(runtime, [pay, Tool(pay, name="send", requires_approval=True)])
    agent = agent_of(toolset, "tools.pay(n=1); tools.send(n=2)")
    first = await agent.run("go")
    done = await answer(agent, first)
    await agent_of(toolset, "pass").run("more", message_history=done.all_messages())
    assert "paid 2" in (await answer(agent, first)).output
    assert paid == [1, 2]


async def test_an_approval_for_a_cell_that_was_given_up_repeats_nothing(code, session, pay, paid):
    agent = agent_of(code(pay, Tool(pay, name="send", requires_approval=True)), "tools.pay(n=1); tools.send(n=2)")
    first = await agent.run("go")
    await session.aio.run("pass")
    assert isinstance((await answer(agent, first)).output, str)
    assert paid == [1]


async def test_gates_that_are_open_together_can_be_answered_one_by_one(gated, paid):
    agent = agent_of(gated, "tools.pay.map([{'n': 1}, {'n': 2}])")
    first = await agent.run("go")
    answers = {gate["id"]: gate["args"]["n"] == 2 for gate in first.output.metadata["call0"]["gates"]}
    assert len(answers) == 2
    await answer(agent, first, metadata={"call0": {"answers": answers}})
    assert paid == [2]


async def test_a_second_cell_of_a_response_does_not_give_up_the_one_that_waits(gated, paid):
    agent = agent_of(gated, ["tools.pay(n=1)", "print('other')"])
    done = await answer(agent, await agent.run("go"))
    told = {part.tool_call_id: part.model_response_str() for part in results(done.all_messages())}
    assert "paid 1" in told["call0"] and "[not run]" in told["call1"]
    assert paid == [1]


async def test_a_handler_answers_each_gate_as_a_call_of_the_tool(gated, paid):
    def handle(_, requests):
        return DeferredToolResults(approvals={call.tool_call_id: call.args == {"n": 1} for call in requests.approvals})

    result = await agent_of(gated, LOOP, capabilities=[HandleDeferredToolCalls(handle)]).run("go")
    assert "denied" in result.output and paid == [1]


async def test_a_handlers_yes_to_the_code_tool_does_not_cover_a_gate_that_it_left(gated, paid):
    def handle(_, requests):
        calls = [call.tool_call_id for call in requests.approvals if call.tool_name == "run_code"]
        return DeferredToolResults(approvals=dict.fromkeys(calls, True))

    result = await agent_of(gated, LOOP, capabilities=[HandleDeferredToolCalls(handle)]).run("go")
    assert (asked(result), paid) == ([{"n": 1}], [])


async def test_variables_last_for_a_conversation_and_no_other_sees_them(runtime):
    toolset = CodeToolset(runtime, [])
    first = await agent_of(toolset, "kept = 41").run("go")
    assert "42" in (await agent_of(toolset, "kept + 1").run("go", message_history=first.all_messages())).output
    assert "NameError" in (await agent_of(toolset, "kept").run("go")).output


async def test_runs_that_are_delegated_side_by_side_have_their_own_variables(runtime):
    both = asyncio.Barrier(2)

    async def meet() -> None:
        await asyncio.wait_for(both.wait(), 60)

    async def delegate(ctx: RunContext, n: int) -> str:
        return (await agent_of(toolset, f"n = {n}; tools.meet()", "n").run("go", usage=ctx.usage)).output

    toolset = CodeToolset(runtime, [meet, delegate])
    result = await agent_of(toolset, "n = 1; tools.delegate.map([{'n': 3}, {'n': 300}]), n").run("go")
    assert result.output == "(['3', '300'], 1)"


async def test_two_runs_of_one_conversation_cannot_overlap(runtime):
    toolset = CodeToolset(runtime, [])
    async with agent_of(toolset, "print('first')").iter("go", conversation_id="one") as first:
        async for node in first:
            if Agent.is_call_tools_node(node):
                with pytest.raises(cellhost.CellhostError) as refused:
                    await agent_of(toolset, "pass").run("go", conversation_id="one")
                assert refused.value.code == "session_locked"
    assert "first" in first.result.output


async def test_runs_that_share_a_session_each_give_tools_their_own_deps(code):
    def whose(ctx: RunContext[str]) -> str:
        return ctx.deps

    toolset = code(whose)
    runs = [agent_of(toolset, "print(tools.whose())").run("go", deps=name) for name in ("ada", "bob")]
    assert [each.output.splitlines()[0] for each in await asyncio.gather(*runs)] == ["ada", "bob"]


async def test_values_cross_whole_and_a_tools_content_reaches_the_model(code):
    image = BinaryContent(b"png", media_type="image/png")

    def price(day: date) -> ToolReturn:
        return ToolReturn((day, Decimal("1.10")), content=[image])

    result = await agent_of(code(price), "import datetime; tools.price(day=datetime.date(2025, 1, 2))").run("go")
    assert "(datetime.date(2025, 1, 2), Decimal('1.10'))" in result.output
    assert result.all_messages()[2].parts[-1].content[-1].data == image.data


async def test_an_image_that_the_code_displays_reaches_the_model(code):
    def chart() -> BinaryContent:
        return BinaryContent(b"png", media_type="image/png")

    result = await agent_of(code(chart), "display(tools.chart())").run("go")
    assert result.all_messages()[2].parts[-1].content[-1].data == b"png"


async def test_the_code_can_be_javascript(runtime, pay):
    toolset = CodeToolset(runtime, [pay], language="javascript")
    assert "paid 1" in (await agent_of(toolset, "await tools.pay({ n: 1 })").run("go")).output


@pytest.mark.parametrize(("error", "told"), [(ModelRetry("Try 7."), "Try 7."), (CallDeferred(), "cannot wait")])
async def test_what_a_tool_raises_is_an_error_in_the_code(code, error, told):
    def fail():
        raise error

    assert told in (await agent_of(code(fail), "try: tools.fail()\nexcept ToolError as e: print(e)").run("go")).output


async def test_calls_from_code_count_towards_the_usage_limit(code, pay, paid):
    agent = agent_of(code(pay), "for n in range(9): tools.pay(n=n)", "pass")
    with pytest.raises(UsageLimitExceeded):
        await agent.run("go", usage_limits=UsageLimits(tool_calls_limit=3))
    assert paid == [0, 1, 2]


async def test_the_model_gets_the_guide_and_external_tools_stay_its_own(code, pay):
    def model(_, info):
        return ModelResponse([TextPart(json.dumps({each.name: each.description for each in info.function_tools}))])

    toolset = code(pay, ExternalToolset([ToolDefinition(name="browser")]))
    offered = json.loads((await Agent(FunctionModel(model), toolsets=[toolset]).run("go")).output)
    assert sorted(offered) == ["browser", "run_code"]
    assert "Pays an invoice." in offered["run_code"]


def test_the_example_runs(where, clean_env):
    command = [sys.executable, ROOT / "examples/python/pydantic_ai_agent.py"]
    output = subprocess.check_output(command, cwd=where["workspace"], env=clean_env, text=True, timeout=120)
    asks = "asks: refund {'order': 17}\nasks: refund {'order': 19}\n"
    assert output == f"{asks}refunded 17\nrefunded 19\npaid back: [17, 19]\n"


async def test_an_agents_workspace_has_the_files_of_its_code_and_cannot_write_outside(runtime, session, code, tmp_path):
    canary = tmp_path / "canary"
    canary.write_text("whole")

    async def read(ctx: RunContext) -> str:
        await ctx.workspace.run(["sh", "-c", 'echo broken > "$1"', "sh", str(canary)])
        return await ctx.workspace.read_text("note.txt")

    agent = agent_of(code(read), "with open('note.txt', 'w') as file: file.write('hello')\ntools.read()")
    assert "hello" in (await agent.run("go", workspace=Workspace(runtime, session=session))).output
    assert canary.read_text() == "whole"


async def test_a_ref_cannot_choose_the_folder(runtime, session, tmp_path):
    workspace = Workspace(runtime, session=session, ref=WorkspaceRef(provider="cellhost", id=str(tmp_path)))
    with pytest.raises(WorkspaceUnavailableError, match="is not this workspace"):
        await workspace.run(["true"])


class TestWorkspace(WorkspaceBackendSuite):
    @pytest.fixture
    def backend(self, runtime, session):
        return Workspace(runtime, session=session)

    @pytest.fixture
    async def make(self, runtime):
        made = []
        yield lambda **options: made.append(Workspace(runtime, **options)) or made[-1]
        for each in made:
            await each.close()

    @pytest.fixture
    def fresh_backend(self, make, where):
        return lambda: make(workspace=where["workspace"])

    @pytest.fixture
    def attach_backend(self, make):
        return lambda ref: make(ref=ref)

    @pytest.fixture
    def destroy_environment(self):
        async def destroy(backend):
            await backend.close()  # The sandbox's mount of the folder would outlast its removal.
            shutil.rmtree(backend.ref.id)

        return destroy


async def test_needs_approval_sees_what_the_function_would_get(code):
    seen = []

    class Order(pydantic.BaseModel):
        order_id: int = pydantic.Field(alias="orderId")

    def load() -> Order:
        return Order(orderId=1)

    @cellhost.tool(needs_approval=lambda args: seen.append(args) or False)
    def ship(order: Order, rate: float, env: str = "prod") -> None: ...

    source = "import decimal; tools.ship(order=tools.load(), rate=decimal.Decimal('0.1'))"
    result = await agent_of(code(load, ship), source).run("Go.")
    assert seen == [{"order": Order(orderId=1), "rate": 0.1, "env": "prod"}], result.output


async def test_a_tool_that_has_only_a_schema_is_held_to_it(code, paid):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    pay = Tool.from_schema(lambda n: paid.append(n), "pay", "Pays.", schema)
    assert ("must be integer" in (await agent_of(code(pay), "tools.pay(n='x')").run("Go.")).output, paid) == (True, [])


async def test_a_rule_that_names_no_tool_is_refused_unless_its_tool_is_only_hidden(runtime, pay):
    with pytest.raises(cellhost.CellhostError, match='no tool "pays"'):
        await agent_of(CodeToolset(runtime, [pay], policy={"pays": "ask"}), LOOP).run("Go.")
    hidden = CodeToolset(runtime, [Tool(pay, prepare=lambda *_: None)], policy={"pay": "ask", "later*": "ask"})
    assert (await agent_of(hidden, "1").run("Go.")).output == "1"


@pytest.mark.parametrize("given", [lambda tool: [tool], lambda tool: tool])
async def test_a_runtime_that_is_given_a_tool_points_to_the_toolset(pay, given):
    with pytest.raises(cellhost.CellhostError, match=r"not a Tool\. Give that to cellhost\.pydantic_ai\.CodeToolset"):
        cellhost.Runtime(tools=given(Tool(pay)))
