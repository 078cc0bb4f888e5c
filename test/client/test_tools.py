from __future__ import annotations

import asyncio
import contextlib
import contextvars
import datetime
import enum
import functools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from typing import Literal

import cellhost
import pandas
import pytest
from pydantic import AliasChoices, AliasPath, BaseModel, Field, HttpUrl, SecretStr, field_validator


class Size(enum.Enum):
    SMALL = "s"


class Item(BaseModel):
    name: str
    price: Decimal
    size: Size = Size.SMALL

    @field_validator("name")
    @classmethod
    def known(cls, name):
        if name == "?":
            raise ValueError("no such item")
        return name


def order(
    items: list[Item], due: datetime.date, /, *, speed: Literal["fast", "slow"] = "slow", n: int = Field(1, gt=0)
) -> Item:
    """Places an order.

    Args:
        due: When it must arrive.
    """
    assert (type(items[0]), type(due), speed, n) == (Item, datetime.date, "slow", 1)
    return items[0]


def test_hints_and_the_docstring_make_the_schema_and_convert_the_arguments(runtime):
    with runtime.open(tools=[order]) as session:
        shown = session.run("help(tools.order)").stdout
        for part in "Places an order.", "When it must arrive.", '"fast"', "price":
            assert part in shown
        cell = session.run("result = tools.order(items=[{'name': 'tea', 'price': '1.10'}], due='2027-01-03')")
        assert cell.result == {"name": "tea", "price": Decimal("1.10"), "size": "s"}, cell.text
        for args, problem in [
            ("items=[], due='2027-01-03', sped='fast'", 'Did you mean "speed"'),
            ("items=[], due='2027-01-03', n=0", '"n"'),
            ("items=[{'name': '?', 'price': 1}], due='2027-01-03'", "no such item"),
        ]:
            cell = session.run(f"tools.order({args})")
            assert (cell.calls[0].outcome, problem in cell.text) == ("invalid_arguments", True), cell.text


def test_tagged_arguments_fit_their_schemas(runtime):
    class Local(BaseModel):
        a: int

    def take(
        when: datetime.datetime,
        wait: datetime.timedelta,
        big: int,
        odd: float,
        by_id: dict[int, tuple[bytes, set[str]]],
        frame: pandas.DataFrame,
        local: Local,
        unknown: Missing = None,  # noqa: F821
        **more,
    ):
        return when.tzname(), wait.days, big, str(odd), by_id, frame.a.sum(), local.a, more

    with runtime.open(tools=[take]) as session:
        cell = session.run("""
import datetime as d, pandas, zoneinfo
when = d.datetime(2027, 1, 3, tzinfo=zoneinfo.ZoneInfo("Europe/Paris"))
result = tools.take(when=when, wait=d.timedelta(-2), big=2**70, odd=float("nan"), by_id={1: (b"x", {"a"})},
                    frame=pandas.DataFrame({"a": [1, 2]}), local={"a": 1}, extra_one=(1,))""")
        assert cell.result == ("CET", -2, 2**70, "nan", {1: (b"x", {"a"})}, 3, 1, {"extra_one": (1,)}), cell.text


def test_any_callable_is_a_tool_and_keeps_its_effects_when_wrapped(where):
    made = []

    @cellhost.tool(effects=["payment"])
    def pay(account: str, amount: float):
        made.append((account, amount))

    class Shop:
        @cellhost.tool(effects=["payment"], global_=True)
        async def refund(self, order: int):
            made.append(order)

        def __call__(self, n: int):
            yield from range(n)

    asked = []

    def approve(gate):
        asked.append((gate.tool, gate.args))
        return True

    with cellhost.Runtime(**where, approve=approve) as runtime:
        session = runtime.open(tools=[functools.partial(pay, account="mine"), Shop().refund, Shop()])
        assert session.run("tools.pay(amount=12.0); refund(7); result = tools.Shop(n=2)").result == [0, 1]
        assert session.run("tools.pay(amount=1, account='other')").calls[0].outcome == "invalid_arguments"
    assert made == [("mine", 12.0), 7]
    assert repr(asked) == "[('pay', {'amount': 12.0}), ('refund', {'order': 7})]"


def test_a_tool_with_effects_is_not_reached_unasked_through_one_that_hides_it(where):
    made = []
    pay = cellhost.tool(lambda: made.append("paid"), name="pay", effects=["payment"])

    @cellhost.tool(effects=["payment"])
    async def pay_later():
        made.append("paid later")

    tools = {"now": lambda: pay(), "later": lambda: pay_later()}
    with cellhost.Runtime(**where, approve=lambda gate: True, tools=tools) as runtime:
        unasked, asked = runtime.open(), runtime.open(policy={"now": "ask", "later": "ask"})
        for name in tools:
            cell = unasked.run(f"tools.{name}()")
            assert (cell.calls[0].outcome, made) == ("denied", [])
            assert f"because {name}, which calls it, does not ask" in str(cell)
        assert asked.run("tools.now(); tools.later()").status == "ok"
    pay()
    assert made == ["paid", "paid later", "paid"]


def test_needs_approval_decides_for_each_call(where):
    tool = cellhost.tool(lambda amount: amount, name="pay", needs_approval=lambda args: args["amount"] > 100)
    with cellhost.Runtime(**where, tools=[tool], approve=lambda gate: False) as runtime:
        cell = runtime.open().run("tools.pay(amount=1); tools.pay(amount=101)")
    assert [call.outcome for call in cell.calls] == ["returned", "denied"]


def test_needs_approval_sees_all_that_the_function_would_get(runtime):
    seen = []

    @cellhost.tool(needs_approval=lambda args: seen.append(args) or False)
    def deploy(app: str, size: Size, /, env: str = "prod", zone: str = "eu", n: int = Field(2), **more): ...

    @cellhost.tool(needs_approval=lambda args: seen.append(args) or False, input_schema={"type": "object"})
    def bare(env="prod"): ...

    with runtime.open(tools=[functools.partial(deploy, "shop", zone="us"), bare]) as session:
        assert session.run("tools.deploy(size='s', zone='mars'); tools.bare()").status == "ok"
    assert seen == [{"app": "shop", "size": Size.SMALL, "env": "prod", "zone": "us", "n": 2}, {"env": "prod"}]


def test_nor_is_a_tool_with_effects_reached_through_a_thread_while_the_program_may_still_call_it(runtime):
    made = []
    pay = cellhost.tool(made.append, name="pay", effects=["payment"])

    def try_to_pay():
        with contextlib.suppress(cellhost.Denial):
            pay("in a thread")

    def in_thread():
        thread = threading.Thread(target=lambda: pool.submit(try_to_pay).result())
        thread.start()
        thread.join()

    def meanwhile():
        program.run(pool.submit, pay, "the program's").result()

    program = contextvars.Context()
    tools = {"in_pool": lambda: list(pool.map(pay, [1, 2])), "in_thread": in_thread, "meanwhile": meanwhile}
    with ThreadPoolExecutor(1) as pool, runtime.open(tools=tools) as session:
        outcomes = [session.run(f"tools.{name}()").calls[0].outcome for name in (*tools, "in_pool")]
    assert (outcomes, made) == (["denied", "returned", "returned", "denied"], ["the program's"])


def test_a_tool_takes_what_pydantic_takes_and_nobody_is_asked_about_the_rest(where):
    class Aliased(BaseModel):
        order_id: int = Field(alias="orderId")

    @cellhost.tool(effects=["payment"])
    def store(order: Aliased, rate: float, weights: list[float]):
        return order.order_id, rate, weights

    asked, tools = [], {"store": store, "load": lambda: Aliased(orderId=1)}
    with cellhost.Runtime(**where, tools=tools, approve=lambda gate: asked.append(gate) or True) as runtime:
        session = runtime.open()
        session.run("import decimal, numpy; rest = dict(rate=decimal.Decimal('1.5'), weights=numpy.ones(2))")
        cell = session.run("result = [tools.store(order=it, **rest) for it in (tools.load(), {'orderId': 1})]")
        assert repr(cell.result) == repr([(1, 1.5, [1.0, 1.0])] * 2), cell.text
        assert session.run("tools.store(order={}, **rest)").calls[0].outcome == "invalid_arguments"
    assert len(asked) == 2


def test_a_model_crosses_under_the_names_that_it_validates_with_its_secrets_masked(runtime):
    class Line(BaseModel):
        price: int = Field(0, validation_alias="unitPrice", serialization_alias="shown")
        count: int = Field(0, validation_alias=AliasChoices(AliasPath("stock", "n"), "n"))

    class Basket(BaseModel):
        lines: dict[str, list[Line]] = Field({}, alias="allLines")
        shop: HttpUrl
        key: SecretStr

    def load() -> Basket:
        return Basket(allLines={"a": [Line(unitPrice=5, n=2)]}, shop="https://shop.test/", key="hunter2")

    expected = {"allLines": {"a": [{"unitPrice": 5, "stock": {"n": 2}}]}, "shop": "https://shop.test/", "key": "*" * 10}
    for language, code in [("python", "result = tools.load()"), ("javascript", "result = await tools.load()")]:
        with runtime.open(tools=[load], language=language) as session:
            assert session.run(code).result == expected
            assert "shown" not in session.instructions() and "unitPrice" in session.instructions()
    assert Basket.model_validate(expected).lines == load().lines


def test_a_schema_that_was_given_is_not_overruled(runtime):
    schema = {"type": "object", "properties": {"n": {"type": "number", "maximum": 1}}}
    with runtime.open(tools={"take": cellhost.tool(lambda n: n, input_schema=schema)}) as session:
        assert session.run("tools.take(n=2)").calls[0].outcome == "invalid_arguments"


def test_failures_reach_the_cell(runtime):
    def deny():
        raise cellhost.Denial("Not yours.")

    async def leave():
        sys.exit(3)

    with runtime.open(tools={"deny": deny, "leave": leave, "fail": lambda: {}["key"]}) as session:
        cells = [session.run(f"tools.{name}()") for name in ("deny", "leave", "fail")]
    assert [cell.calls[0].outcome for cell in cells] == ["denied", "failed", "failed"]
    assert [cell.error.message for cell in cells] == ["Not yours.", "SystemExit: 3", "KeyError: 'key'"]


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_tools_run_side_by_side_in_their_callers_context(runtime, kind):
    user = contextvars.ContextVar("user")
    barrier = threading.Barrier(8, timeout=30)

    def meet():
        barrier.wait()
        return user.get(), cellhost.current_call().context

    async def meet_async():
        return await asyncio.wrap_future(pool.submit(contextvars.copy_context().run, meet))

    def work(name):
        user.set(name)
        with runtime.open(tools={"meet": meet if kind == "sync" else meet_async}, context={name}) as session:
            return session.run("result = tools.meet.map([{}] * 4)").result

    with ThreadPoolExecutor(10) as pool:
        assert list(pool.map(work, "ab")) == [[(name, {name})] * 4 for name in "ab"]


def test_an_async_tool_runs_in_its_callers_loop_and_is_cancelled(runtime):
    async def main():
        began, cancelled = asyncio.Event(), asyncio.Event()

        async def hang():
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        async with await runtime.aio.open(tools=[hang]) as session:
            task = asyncio.create_task(session.run("x = 1; tools.hang()"))
            await began.wait()
            task.cancel()
            await cancelled.wait()
            assert await session.get("x") == 1

    asyncio.run(asyncio.wait_for(main(), 30))


def test_the_sync_client_and_an_async_tool_work_inside_a_running_loop(runtime):
    async def double(n: int):
        await asyncio.sleep(0)
        return n * 2

    async def main():
        with runtime.open(tools=[double]) as session:
            return session.run("tools.double(n=1)").repr, session.start("tools.double(n=2)").result().repr

    assert asyncio.run(main()) == ("2", "4")


def test_a_tool_uses_the_client_and_is_refused_what_would_wait_for_itself(runtime):
    def helper():
        with runtime.open() as other:
            return other.run("6 * 7").repr, session.exec(["echo", "hi"]).stdout, session.files.read("a")

    with runtime.open(tools={"helper": helper, "own": lambda: session.get("x")}) as session:
        assert session.run("write('a', 'b'); result = tools.helper()").result == ("42", "hi\n", b"b")
        assert "the session that calls it" in session.run("tools.own()").error.message


def test_a_session_has_only_the_tools_that_it_lists(where):
    with cellhost.Runtime(**where, tools={"a": lambda: 1, "b": lambda: 2}) as runtime:
        session = runtime.open(tools=["a", order])
        session.add_tools({"c": lambda: 3}, namespace="more")
        fork = session.fork()
        session.close()
        assert fork.run("result = dir(tools), tools.more.c()").result == (["a", "more", "order"], 3)
        fork.remove_tools(["more.c"])
        assert fork.run("tools.more.c()").calls[0].outcome == "unknown_tool"
        for tools, problem in [([lambda: 1], "no name"), ([order, order], "Two tools"), (order, "brackets")]:
            with pytest.raises(cellhost.CellhostError, match=problem):
                runtime.open(tools=tools)


def test_a_cell_that_is_given_up_leaves_word_of_its_calls(where):
    pay = cellhost.tool(lambda: None, name="pay", effects=["payment"])
    with cellhost.Runtime(**where, approve="suspend", tools=[pay]) as runtime:
        session = runtime.open()
        session.resume(answers={session.run("tools.pay(); tools.pay()").gates[0].id: True})
        assert "changing calls, which stand: pay." in " ".join(session.run("1").notices)
