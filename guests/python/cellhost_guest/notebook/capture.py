"""`%%capture`."""

from __future__ import annotations

import contextlib
import io
import sys
from collections.abc import Sequence
from types import SimpleNamespace

from .. import cell, displays
from .invocation import Invocation


def begin(magic: Invocation) -> None:
    capture = Capture(magic)
    displays.captures.append(capture)
    cell.at_end.append(capture.finish)


class Capture:
    """Takes the cell's output until `finish`."""

    def __init__(self, magic: Invocation) -> None:
        self.keeps_displays = "--no-display" not in magic.line.split()
        self.outputs: list[Output] = []
        # Where the text of a display goes that is not kept.
        self.stdout = sys.stdout
        self._magic = magic
        self._out, self._err = io.StringIO(), io.StringIO()
        self._redirects = contextlib.ExitStack()
        if "--no-stdout" not in magic.line.split():
            self._redirects.enter_context(contextlib.redirect_stdout(self._out))
        if "--no-stderr" not in magic.line.split():
            self._redirects.enter_context(contextlib.redirect_stderr(self._err))

    def keep(self, mime_type: str, data: str, text: str | None) -> None:
        bundle = {} if text is None else {"text/plain": text}
        self.outputs.append(Output(data={**bundle, mime_type: data} if mime_type else bundle, metadata={}))

    def finish(self) -> None:
        try:
            if self.keeps_displays:
                if cell.last_value and (value := cell.last_value.pop()) is not None:
                    displays.display(repr(value) if isinstance(value, str) else value)
                displays.show_figures()
        finally:
            displays.captures.remove(self)
            self._redirects.close()
            captured = Captured(stdout=self._out.getvalue(), stderr=self._err.getvalue(), outputs=self.outputs)
            self._magic.globals.update({word: captured for word in self._magic.line.split() if word.isidentifier()})


class Output(SimpleNamespace):
    """One display, whose `data` is a dict of MIME types."""

    def display(self) -> None:
        displays.display(self.data, raw=True)

    _ipython_display_ = display

    def __repr__(self) -> str:
        return f"<Output {', '.join(self.data)}>"


class Captured(SimpleNamespace):
    outputs: Sequence[Output] = ()

    def show(self) -> None:
        sys.stdout.write(self.stdout)
        sys.stderr.write(self.stderr)
        for output in self.outputs:
            output.display()

    __call__ = show

    def __str__(self) -> str:
        return self.stdout
