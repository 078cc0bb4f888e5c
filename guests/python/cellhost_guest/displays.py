"""What a cell shows besides text, and where among the text."""

from __future__ import annotations

import os
import sys

from . import notices
from .channel import channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .notebook.capture import Capture
    from .rich_forms import Form

MAX_DISPLAYS = 64
MAX_BYTES = 32 * 2**20
PLAIN = (int, float, bool, str, tuple, set)

# The running `%%capture` magics, the outermost first.
captures: list[Capture] = []
_shown: list[dict[str, Any]] = []
_dropped = 0
_marks = 0
_stdout = os.fstat(1).st_ino


def display(*values: object, raw: bool = False, display_id: object = None, **_: object) -> object:
    """Shows a figure, table, image or image file. What is not an image is also printed, for readers of text."""
    from . import rich_forms

    for value in values:
        for form in [rich_forms.of_bundle(value)] if raw else rich_forms.displayed(value):
            _send(form)
    if display_id:
        from .ipython_display import DisplayHandle

        return DisplayHandle()
    return None


def offer(value: object) -> str | None:
    """Shows the rich forms of the cell's last value, and gives its plain text if it has any."""
    if type(value) in PLAIN:
        return repr(value)
    from . import rich_forms

    forms, text = rich_forms.of_last_value(value)
    for form in forms:
        _add(form.mime_type, form.data, is_value=text is not None)
    return text


def show_figures() -> None:
    """Shows and closes the open figures, as a notebook does."""
    if "matplotlib.pyplot" in sys.modules:
        from . import figures
        from .rich_forms import Form

        for image in figures.take_open():
            _send(Form("image/png", image))


def is_shown(image: bytes) -> bool:
    data = _as_text("image/png", image)
    if capture := _keeper():
        return any(output.data.get("image/png") == data for output in capture.outputs)
    return any(entry["data"] == data for entry in _shown)


def clear() -> None:
    global _dropped
    if capture := _keeper():
        return capture.outputs.clear()
    _shown.clear()
    _dropped = 0


def take() -> list[dict[str, Any]]:
    if _dropped:
        notices.add(f"{_dropped} displays were dropped: a cell may show {MAX_DISPLAYS}, of {MAX_BYTES >> 20} MiB.")
    shown = _shown[:]
    clear()
    return shown


def _send(form: Form) -> None:
    if capture := _keeper():
        return capture.keep(form.mime_type, _as_text(form.mime_type, form.data), form.text)
    mark = _add(form.mime_type, form.data) if form.mime_type else None
    _write_mark(mark)
    if form.text is not None:
        print(form.text, file=captures[0].stdout if captures else None)
        _write_mark(mark)


def _keeper() -> Capture | None:
    return next((each for each in reversed(captures) if each.keeps_displays), None)


def _add(mime_type: str, data: str | bytes, is_value: bool = False) -> int | None:
    """Gives the display's number, if there was room for it."""
    global _dropped, _marks
    data = _as_text(mime_type, data)
    if len(_shown) >= MAX_DISPLAYS or len(data) + sum(len(entry["data"]) for entry in _shown) > MAX_BYTES:
        _dropped += 1
        return None
    _marks += 1
    _shown.append({"mimeType": mime_type, "data": data, "mark": _marks, "isValue": is_value})
    return _marks


def _write_mark(mark: int | None) -> None:
    """The host takes the mark out of stdout, so it must not go anywhere else."""
    try:
        if mark and os.getpid() == channel.pid and os.fstat(1).st_ino == _stdout:
            os.write(1, b"\x1b_cellhost-display:%d\x1b\\" % mark)
    except OSError:  # The cell closed it.
        pass


def _as_text(mime_type: str, data: str | bytes) -> str:
    if isinstance(data, str):
        return data
    if mime_type.startswith("text/") or mime_type.endswith(("xml", "json")):
        return data.decode(errors="replace")
    from binascii import b2a_base64

    return b2a_base64(data, newline=False).decode()
