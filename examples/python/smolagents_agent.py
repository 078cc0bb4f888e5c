"""A CodeAgent calls this program's tools, survives a segfault and asks before it pays. It needs no key.

For a real model, use one of smolagents' own in place of `Scripted`.
"""

from typing import Any

import cellhost
from cellhost.smolagents import Executor
from smolagents import ChatMessage, CodeAgent, LogLevel, MessageRole, Model, tool

STEPS = [
    "late = [order for order in (17, 18) if days_late(order) > 7]",
    "import ctypes\nctypes.string_at(0)",
    "final_answer([refund(order) for order in late])",
]


class Scripted(Model):
    def generate(self, *_: Any, **__: Any) -> ChatMessage:
        return ChatMessage(role=MessageRole.ASSISTANT, content=f"<code>{STEPS.pop(0)}</code>")


@tool
def days_late(order: int) -> int:
    """Gives how late an order was delivered.

    Args:
        order: Its number.
    """
    return {17: 1, 18: 12}[order]


@tool
def refund(order: int) -> str:
    """Pays an order back.

    Args:
        order: Its number.
    """
    return f"refunded {order}"


def approve(gate: cellhost.Gate) -> bool:
    print("Approving", gate.tool, gate.args)
    return True


def report(step: Any) -> None:
    if step.error:
        print(f"Step {step.step_number} failed: {str(step.error).splitlines()[1]}")


with cellhost.Runtime(approve=approve) as runtime:
    executor = Executor(runtime, policy={"refund": "ask"})
    with CodeAgent(
        tools=[days_late, refund],
        model=Scripted(),
        executor=executor,
        additional_authorized_imports=["*"],
        instructions=executor.session.instructions(),
        step_callbacks=[report],
        verbosity_level=LogLevel.OFF,
    ) as agent:
        print("Answer:", agent.run("Refund the orders that came more than a week late."))
