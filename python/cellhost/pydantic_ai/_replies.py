"""What the model is told of a cell."""

from __future__ import annotations

import binascii
import re
import textwrap
from base64 import b64decode
from collections.abc import Sequence

from pydantic_ai import BinaryContent, ToolFailed, ToolReturn
from pydantic_ai.messages import UserContent

from .. import Cell
from ..types import Unfinished

# Any other kind of image, or more than this, can make a provider refuse the whole conversation.
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
MAX_IMAGES_BASE64_BYTES = 5 * 2**20
MAX_LISTED_CALLS = 20


def reply_of(cell: Cell, from_tools: Sequence[UserContent]) -> ToolReturn[str]:
    """A cell that failed raises, unless it has more than text to show, which a failure cannot carry."""
    text, content, room = cell.text, list(from_tools), MAX_IMAGES_BASE64_BYTES
    for display in cell.displays:
        if display.mime_type not in IMAGE_TYPES:
            continue
        if len(display.data) > room:
            text += "\n[An image was not sent, as it was too large. Display fewer or smaller ones.]"
            continue
        try:
            data = b64decode("".join(display.data.split()), validate=True)
        except (binascii.Error, ValueError):
            text += "\n[An image was not sent, as its data is not base64.]"
            continue
        content.append(BinaryContent(data, media_type=display.mime_type))
        room -= len(display.data)
    if cell.status != "ok" and not content:
        raise ToolFailed(text)
    return ToolReturn(text, content=content or None)


def after_refusal(before: Unfinished, cell: Cell) -> str:
    """Told only of a denial, a model would take it that none of its code ran, and repeat the rest."""
    made = [f"{call.tool}({call.args})" for call in before.calls if call.state != "waiting"]
    lines = [textwrap.shorten(each, 200) for each in made[-MAX_LISTED_CALLS:]]
    if made:
        lines.insert(0, f"The cell had already made {len(made)} call(s), which stand. The latest:")
    if cell.status == "suspended":
        asked = ", ".join(sorted({gate.tool for gate in cell.gates}))
        # The host's section says that the cell waits and will go on.
        lines += filter(None, [re.sub(r"(?s)(.*)\[suspended\]\n[^\n]*\n?", r"\1", cell.text, count=1).rstrip("\n")])
        lines.append(f"The cell went on and asked for approval of {asked}. It was ended there, without those calls.")
    else:
        lines.append(cell.text)
    return "\n".join(lines)
