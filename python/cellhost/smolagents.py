"""Runs the code of a smolagents CodeAgent in a session."""

from __future__ import annotations

import ast
import inspect
import threading
import uuid
import weakref
from collections.abc import Callable
from typing import Any

from smolagents.local_python_executor import CodeOutput, InterpreterError, PythonExecutor

from . import AsyncRuntime, Cell, CellhostError, Runtime, Session, current_call, tool
from ._wire import digest_of, to_tagged

__all__ = ["Executor"]


class Executor(PythonExecutor):
    """The `executor` of one CodeAgent, with a session from its first use until `cleanup`.

    `options` are those of `runtime.open`.
    """

    def __init__(self, runtime: Runtime | AsyncRuntime, **options: Any) -> None:
        self.state = {"_print_outputs": ""}
        """Where CodeAgent looks for what a failed step printed. The variables are in `session`."""
        self._runtime, self._options = runtime.sync, options
        self._session: Session | None = None
        self._inputs: dict[str, list[str]] = {}
        self._variables: dict[str, Any] = {}
        self._versions: dict[str, tuple[bytes, str]] = {}
        self._answers: list[Any] = []
        self._is_running = False

    @property
    def session(self) -> Session:
        """For the variables, the files, undo, and the `instructions()` that tell a model about the sandbox."""
        if not self._session:
            self._session = self._runtime.open(**self._options)
            # An agent does not clean up its managed agents. The collector may run in the thread that reads the
            # runtime's replies, which must not wait for one.
            closer = threading.Thread(target=self._session.close, daemon=True)
            self._finalizer = weakref.finalize(self, closer.start)
            self._finalizer.atexit = False
        return self._session

    def send_variables(self, variables: dict[str, Any]) -> None:
        """Binds copies. Raises if one cannot cross.

        An agent sends them again at each run. For the same object, unchanged, the code keeps its copy and its edits.
        """
        self._refuse_if_running()
        versions = {}
        for name, value in variables.items():
            packed = _pack(value)
            self.session.set(name, packed)
            digest = digest_of(to_tagged(packed, name, records=True))
            is_same = name in self._variables and self._variables[name] is value and self._versions[name][0] == digest
            versions[name] = self._versions[name] if is_same else (digest, uuid.uuid4().hex)
        self._variables, self._versions = dict(variables), versions
        self._bind({name: version for name, (_, version) in versions.items()})

    def send_tools(self, tools: dict[str, Any]) -> None:
        """Tools and managed agents stay in this program, and the code calls them by their names."""
        self._refuse_if_running()
        self.session.remove_tools(list(self._inputs))
        self.session.add_tools({name: _as_tool(name, each, self._answers) for name, each in tools.items()})
        self._inputs = {name: _order_of(each) for name, each in tools.items()}
        self._bind({})

    def __call__(self, code_action: str) -> CodeOutput:
        """Raises InterpreterError, which the model reads, unless the code ran to its end or to `final_answer`."""
        self._refuse_if_running()
        self.state["_print_outputs"] = ""
        self._answers.clear()
        self._is_running = True
        try:
            cell = self.session.run(code_action)
        finally:
            self._is_running = False
        printed = self.state["_print_outputs"] = _readable(cell, "stdout")
        if cell.status == "suspended":
            self.session.interrupt()
            asked = ", ".join(sorted({gate.tool for gate in cell.gates}))
            raise InterpreterError(
                f"{asked} needs approval and was not called, because smolagents cannot suspend. The code stopped "
                'there. Tell the user that the runtime needs an approve function, or approve="wait".'
            )
        if cell.state in ("lost", "restored"):
            self.send_variables(self._variables)
        if cell.status != "ok":
            raise InterpreterError(str(cell).removeprefix(printed.removesuffix("\n")).lstrip("\n"))
        logs = printed + _readable(cell, "stderr") + "".join(f"[notice] {each}\n" for each in cell.notices)
        output = self._answers[0] if self._answers else _last_value(cell)
        return CodeOutput(output=output, logs=logs, is_final_answer=bool(self._answers))

    def cleanup(self) -> None:
        """Closes the session. A later run opens another."""
        session, self._session, self._inputs, self._variables = self._session, None, {}, {}
        if session:
            self._finalizer.detach()
            session.close()

    def __enter__(self) -> Executor:
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup()

    def _refuse_if_running(self) -> None:
        if self._is_running:
            raise CellhostError("unavailable", "This Executor is running a step. Give each agent its own.")

    def _bind(self, variables: dict[str, str]) -> None:
        source = f"{_BIND}\n_bind({self._inputs!r}, {variables!r})"
        # In a scope of its own, since a model's variable may have any name, `type` and `tools` included.
        cell = self.session.run(f"__import__('builtins').exec({source!r}, {{'__name__': 'smolagents_names'}})")
        if cell.status != "ok":
            raise InterpreterError(f"The agent's tools and variables could not be bound.\n{cell}")


def _as_tool(name: str, source: Any, answers: list[Any]) -> Callable[..., Any]:
    def call(**args: Any) -> Any:
        result = source(**_unpack(args))
        if name != "final_answer":
            return _pack(result)
        # It stays in the program, so a custom tool's answer need not be able to cross.
        if not current_call().cancelled.is_set():
            answers.append(result)
        return None

    # The `cellhost.tool` options of `forward`, such as effects, are found through this.
    vars(call).update(__wrapped__=getattr(source, "forward", None))
    schema = {
        "type": "object",
        "properties": {key: {"description": each["description"]} for key, each in source.inputs.items()},
        "required": [key for key, each in source.inputs.items() if not each.get("nullable")],
        # A managed agent also takes the keywords of `run`, and some tools take any.
        "additionalProperties": True,
    }
    return tool(call, description=source.description, input_schema=schema)


def _order_of(source: Any) -> list[str]:
    """Arguments by position go to `forward`, whose order need not be that of `inputs`."""
    forward = inspect.signature(source.forward).parameters if hasattr(source, "forward") else {}
    return list(dict.fromkeys([*(name for name in forward if name in source.inputs), *source.inputs]))


def _readable(cell: Cell, part: str) -> str:
    return getattr(cell.readable, part, None) or getattr(cell, part) or ""


def _last_value(cell: Cell) -> Any:
    """The agent only shows it to the model, so a large value is not copied out at every step."""
    try:
        return ast.literal_eval(cell.repr or "None")
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError, OverflowError):
        return _readable(cell, "repr")


def _pack(value: Any) -> Any:
    """Images cross as their pixels, so that the program never parses an image file from the sandbox."""
    import sys

    if type(value) in (list, tuple):
        return type(value)(map(_pack, value))
    if type(value) is dict:
        return {key: _pack(item) for key, item in value.items()}
    if type(value).__module__ == "smolagents.agent_types":  # One run's wrapped answer may be the next one's input.
        value = value.to_raw()
    if (pillow := sys.modules.get("PIL.Image")) and isinstance(value, pillow.Image):
        pixels, colours = value.tobytes(), value.palette and value.palette.mode
        palette = colours and (value.getpalette(colours), colours)
        return {"cellhost/image": (value.mode, value.size, pixels, palette, value.info.get("transparency"))}
    return value


def _unpack(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_unpack, value))
    if type(value) is not dict:
        return value
    if value.keys() != {"cellhost/image"}:
        return {key: _unpack(item) for key, item in value.items()}
    from PIL import Image

    mode, (width, height), pixels, palette, transparency = value["cellhost/image"]
    # Pillow takes the memory before it looks at the pixels.
    if type(pixels) is not bytes or max(int(width), 1) * max(int(height), 1) > 8 * len(pixels) + 2**16:
        raise ValueError(f"An image of {width} by {height} came with too few pixels.")
    image = Image.frombytes(mode, (width, height), pixels)
    if palette:
        image.putpalette(*palette)
    if transparency is not None:
        image.info["transparency"] = transparency
    return image


def _bind(inputs: dict[str, list[str]], variables: dict[str, str]) -> None:
    """Runs in the sandbox. Arguments are taken as smolagents takes them: by position, by name or as one dict."""
    import builtins
    import sys

    def bare(name: str, order: list[str]) -> Callable[..., Any]:
        def call(*positional: Any, **named: Any) -> Any:
            first = positional[0] if len(positional) == 1 and not named else None
            if type(first) is dict and first and first.keys() <= set(order):
                positional, named = (), first
            if len(positional) > len(order) or named.keys() & order[: len(positional)]:
                raise TypeError(f"The signature is {name}({', '.join(order)}).")
            result = vars(builtins)["tools"][name](_pack(dict(zip(order, positional, strict=False), **named)))
            return vars(builtins)["FINAL"](None) if name == "final_answer" else _unpack(result)

        call.__name__ = name
        return call

    names = vars(sys.modules["__main__"])
    for name, version in variables.items():
        kept = names.get(f"__input_{name}")
        names[f"__input_{name}"] = kept = kept if kept and kept[0] == version else (version, _unpack(names[name]))
        names[name] = kept[1]
    names.update({name: bare(name, order) for name, order in inputs.items()})


_BIND = "\n".join(["from __future__ import annotations", *map(inspect.getsource, (_pack, _unpack, _bind))])
