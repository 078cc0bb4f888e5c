"""An agent that refunds late orders from a loop, and stops for a yes at each.

python examples/python/pydantic_ai_agent.py                  # with a scripted model, and no key
python examples/python/pydantic_ai_agent.py PROVIDER:MODEL   # with a real one, and you to answer
"""

import sys
import tempfile
from dataclasses import dataclass, field

import cellhost
from cellhost.pydantic_ai import CodeToolset
from pydantic_ai import Agent, DeferredToolRequests, RunContext, Tool
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel


@dataclass
class Shop:
    days_late: dict[int, int]
    refunded: list[int] = field(default_factory=list)


@cellhost.tool(read_only=True)
def orders(ctx: RunContext[Shop]) -> list[dict[str, int]]:
    """Lists each order's `id` and `days_late`."""
    return [{"id": order, "days_late": days} for order, days in ctx.deps.days_late.items()]


def refund(ctx: RunContext[Shop], order: int) -> str:
    """Pays an order back."""
    ctx.deps.refunded.append(order)
    return f"refunded {order}"


def scripted(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    last = messages[-1].parts[-1]
    if isinstance(last, ToolReturnPart):
        return ModelResponse([TextPart(last.model_response_str())])
    code = "for order in tools.orders():\n    if order['days_late'] > 7: print(tools.refund(order=order['id']))"
    return ModelResponse([ToolCallPart("run_code", {"code": code})])


def main(model: str | None = None) -> None:
    shop = Shop(days_late={17: 12, 18: 0, 19: 30})
    with tempfile.TemporaryDirectory() as folder, cellhost.Runtime(workspace=folder, approve="suspend") as runtime:
        agent = Agent(
            model or FunctionModel(scripted),
            deps_type=Shop,
            toolsets=[CodeToolset(runtime, [orders, Tool(refund, requires_approval=True)])],
            output_type=[str, DeferredToolRequests],
        )
        result = agent.run_sync("Refund the orders that are over a week late.", deps=shop)
        while isinstance(requests := result.output, DeferredToolRequests):
            approvals = {}
            for call, shown in requests.metadata.items():
                for gate in shown["gates"]:
                    print("asks:", gate["tool"], gate["args"])
                approvals[call] = not model or input("Allow? [y/N] ") == "y"
            answers = requests.build_results(approvals=approvals, metadata=requests.metadata)
            result = agent.run_sync(message_history=result.all_messages(), deferred_tool_results=answers, deps=shop)
        print(result.output.strip())
        print("paid back:", shop.refunded)
        runtime.forget(workspace=folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
