"""client.test.ts serves the scripted model."""

import contextvars
import json
import os

import cellhost
from pydantic import BaseModel


class Answer(BaseModel):
    user: str
    total: int


def test_ask_uses_the_programs_tools_and_gives_its_type(where):
    user = contextvars.ContextVar("user")
    user.set("ann")
    events = []
    model = json.loads(os.environ["MODEL"])
    with cellhost.Runtime(**where, model=model, tools={"who": lambda: user.get()}) as runtime:
        result = runtime.ask("How many?", context={"my_rows": (1, 2)}, schema=Answer, on_event=events.append)
    assert (result.ending, result.answer, result.usage.calls) == ("final", Answer(user="ann", total=3), 1)
    assert [event.cell.status for event in events if event.type == "cell"] == ["ok"]
