"""A LangChain agent that refunds late orders from code, and stops for a person at each refund.

It needs no key, because the model is scripted. For a real one, give `create_agent` a name such as "openai:gpt-5".
"""

from typing import Any

import cellhost
from cellhost.langchain import code_tool
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

CODE = """
for order in tools.list_orders():
    if order["days_late"] > 3:
        try:
            print(tools.refund(order=order["id"], amount=order["total"]))
        except ToolError as error:
            print("order", order["id"], "was", error.code)
"""


@tool
def list_orders() -> list[dict[str, int]]:
    """Lists this week's orders."""
    return [
        {"id": 17, "total": 40, "days_late": 5},
        {"id": 18, "total": 25, "days_late": 0},
        {"id": 19, "total": 900, "days_late": 8},
    ]


@tool
def refund(order: int, amount: int) -> str:
    """Pays an order back."""
    return f"refunded {amount} for order {order}"


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, *_: Any, **__: Any) -> "ScriptedModel":
        return self


def review(action: dict[str, Any]) -> dict[str, str]:
    """Stands in for the person."""
    decision = "approve" if action["args"]["amount"] <= 100 else "reject"
    print(f"{action['name']} {action['args']}: {decision}")
    return {"type": decision}


def main() -> None:
    call = {"name": "run_code", "args": {"code": CODE}, "id": "call-1"}
    model = ScriptedModel(messages=iter([AIMessage("", tool_calls=[call]), "One refund is paid, and one was refused."]))
    thread: RunnableConfig = {"configurable": {"thread_id": "refunds"}}

    with cellhost.Runtime(approve="suspend") as runtime:
        code = code_tool(runtime, [list_orders, refund], interrupt_on={"list_orders": False})
        agent = create_agent(model, [code], checkpointer=InMemorySaver())
        state = agent.invoke({"messages": "Refund the orders that are over three days late."}, thread)
        while "__interrupt__" in state:
            asked = state["__interrupt__"][0]
            decisions = [review(action) for action in asked.value["action_requests"]]
            state = agent.invoke(Command(resume={asked.id: {"decisions": decisions}}), thread)

    for message in state["messages"][-2:]:
        print(message.text)


if __name__ == "__main__":
    main()
