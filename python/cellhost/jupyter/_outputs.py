"""What a cell printed and showed, as Jupyter's messages."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .._results import Cell
from ..types import Display, Placement

Content = dict[str, Any]

# ZeroMQ and the Jupyter server both drop messages that come too fast.
BATCH_SECONDS = 0.05


class Outputs:
    """The output area of one request."""

    def __init__(self, publish: Callable[[str, Content], object], execution_count: int) -> None:
        self._publish, self._execution_count = publish, execution_count
        self._pending: dict[str, list[str]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._is_mid_line = False

    def write(self, stream: str, text: str) -> None:
        if text:
            self._pending.setdefault(stream, []).append(text)
            self._timer = self._timer or asyncio.get_running_loop().call_later(BATCH_SECONDS, self.flush)
            if stream == "stderr":
                self._is_mid_line = not text.endswith("\n")

    def notice(self, text: str) -> None:
        self.write("stderr", f"\n{text}\n" if self._is_mid_line else f"{text}\n")

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        pending, self._pending, self._timer = self._pending, {}, None
        for stream, pieces in pending.items():
            self._publish("stream", {"name": stream, "text": "".join(pieces)})

    def send(self, kind: str, content: Content) -> None:
        self.flush()
        self._publish(kind, content)

    def finish(self, cell: Cell) -> None:
        """Adds the displays and the last value of a cell whose text has been written."""
        shown = list(zip(cell.displays, cell.placements or [Placement({})] * len(cell.displays), strict=True))
        value = next((pair for pair in shown if pair[1].is_value), None)
        shown = [pair for pair in shown if pair is not value]

        lines = re.findall(r".*\n|.+", cell.stdout) if shown else []
        if not cell.truncated and any(place.line is not None and place.line < len(lines) for _, place in shown):
            self._redraw(lines, shown, cell.stderr)
        else:
            for display, _ in shown:
                self._display(display)
        if cell.repr is not None or value:
            data = _bundle(value[0], cell.repr) if value else {"text/plain": cell.repr}
            self.send("execute_result", {"execution_count": self._execution_count, "data": data, "metadata": {}})

    def _redraw(self, lines: list[str], shown: list[tuple[Display, Placement]], stderr: str) -> None:
        """Displays come only with the result, when the text after them and their own plain forms have been sent."""
        self.send("clear_output", {"wait": True})
        at = 0
        for display, place in shown:
            start = len(lines) if place.line is None else max(at, place.line)
            self.write("stdout", "".join(lines[at:start]))
            at = start + (place.lines or 0)
            self._display(display, "".join(lines[start:at]).removesuffix("\n"))
        self.write("stdout", "".join(lines[at:]))
        self.write("stderr", stderr)

    def _display(self, display: Display, text: str | None = None) -> None:
        self.send("display_data", {"data": _bundle(display, text), "metadata": {}})


def _bundle(display: Display, text: str | None) -> Content:
    plain = {"text/plain": text or f"[{display.mime_type}]"}
    if not re.fullmatch(r"application/(.*\+)?json", display.mime_type):
        return {**plain, display.mime_type: display.data}
    # A notebook holds these as values, and JSON has no NaN.
    with suppress(ValueError, RecursionError):
        return {**plain, display.mime_type: json.loads(display.data, parse_constant=lambda _: None)}
    return {"text/plain": display.data}
