"""Runs the code of DSPy's RLM and Flex in a session."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, cast

from dspy.predict.rlm import _crosses_wire
from dspy.primitives.code_interpreter import CodeExecutionError, CodeInterpreterError, FinalOutput
from dspy.primitives.facade import SandboxSession, _entrypoint
from dspy.primitives.sandbox_guest import CALL_TOOL, INTERPRETER_TOOL
from dspy.utils.callback import with_callbacks

from . import AsyncRuntime, Cell, CellhostError, Denial, Runtime, Session, tool
from ._wire import digest_of, from_tagged, to_tagged

__all__ = ["Interpreter"]

Function = Callable[..., Any]

_INSTRUCTIONS = """
Call llm_query and llm_query_batched only as described below. The time that they take counts towards a cell's limit.
The inputs are bound afresh for each cell, so keep a changed one under another name."""


class Interpreter:
    """A `dspy.CodeInterpreter` with a session of its own, from its first use until `shutdown`.

    `options` are those of `runtime.open`, except `name`. DSPy's modules take `Interpreter.factory(runtime)`.
    """

    def __init__(self, runtime: Runtime | AsyncRuntime, **options: Any) -> None:
        if options.get("name") is not None:
            message = "An Interpreter takes no name, since DSPy's calls must not share their variables. Leave it out."
            raise CellhostError("invalid_option", message)
        self.tools: dict[str, Function] = {}
        self.output_fields: list[dict[str, Any]] | None = None
        self._runtime, self._options = runtime.sync, options
        self._session: Session | None = None
        self._is_shut_down = False
        self._sent_tools: dict[str, Function] = {}
        self._sent_inputs: dict[str, bytes] = {}

    @classmethod
    def factory(cls, runtime: Runtime | AsyncRuntime, **options: Any) -> Callable[[], Interpreter]:
        """An `interpreter_factory`. It also puts the guide to these sessions, as of now, into DSPy's prompt."""

        # Optimizers deep-copy their programs, which leaves a function as it is and would fail on a runtime.
        def create() -> Interpreter:
            return cls(runtime, **options)

        with create() as sample:
            vars(create)["execution_instructions"] = sample._opened().instructions() + _INSTRUCTIONS
        return create

    @with_callbacks
    def start(self) -> None:
        """Opens the session ahead of need."""
        self._opened()

    @with_callbacks
    def execute(self, code: str, variables: dict[str, Any] | None = None) -> Any:
        """Gives a `FinalOutput` after `SUBMIT`, and otherwise what a model should read.

        Without `output_fields`, as under Flex, it gives the last expression's value if there is one.
        """
        try:
            self._prepare(variables or {})
            cell = self._run(code)
            if cell.repr is not None and self.output_fields is None:
                return _final_of(self._run("__import__('builtins').FINAL(__import__('builtins')._)"))
        except CellhostError as error:
            raise CodeInterpreterError(error.message) from error
        if (final := _final_of(cell)) is not None:
            return FinalOutput(final)
        return None if str(cell) == "[no output]" else str(cell)

    @with_callbacks
    def shutdown(self) -> None:
        """Closes the session for good."""
        self._is_shut_down = True
        if self._session:
            self._session.close()

    def __enter__(self) -> Interpreter:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    def _opened(self) -> Session:
        if self._is_shut_down:
            raise CodeInterpreterError("This Interpreter has been shut down. Make another.")
        self._session = self._session or self._runtime.open(**self._options)
        return self._session

    def _prepare(self, variables: Mapping[str, Any]) -> None:
        session = self._opened()
        if self.tools != self._sent_tools:
            session.remove_tools(list(_tools_for(self._sent_tools)))
            session.add_tools(_tools_for(self.tools))
            self._sent_tools = dict(self.tools)
        for name, value in variables.items():
            tagged = to_tagged(value, f'The input "{name}"', records=True)
            digest = digest_of(tagged)
            if self._sent_inputs.get(name) != digest:
                session.set(f"__input_{name}", from_tagged(tagged, name))
                self._sent_inputs[name] = digest
        parameters = {name: [each.name for each in _parameters(function)] for name, function in self.tools.items()}
        fields = [field["name"] for field in self.output_fields or [{"name": "output"}]]
        arguments = (parameters, fields, list(variables), _bridge_of(self.tools) and CALL_TOOL)
        source = f"{_BIND}\n_bind{arguments!r}"
        # In a scope of its own, since a model's variable may have any name, `dict` and `tools` included.
        self._run(f"__import__('builtins').exec({source!r}, {{}})")

    def _run(self, code: str) -> Cell:
        session = self._opened()
        cell = session.run(code)
        if cell.state in ("lost", "restored"):
            self._sent_inputs.clear()
        if cell.status == "suspended":
            session.interrupt()
            asked = ", ".join(sorted({gate.tool for gate in cell.gates}))
            raise CodeInterpreterError(
                f"{asked} needs approval and was not called, because DSPy cannot suspend. "
                'Give the runtime an approve function, or approve="wait".'
            )
        if cell.status != "ok":
            is_syntax = cell.error and cell.error.name in ("SyntaxError", "IndentationError", "TabError")
            raise (SyntaxError if is_syntax else CodeExecutionError)(str(cell))
        return cell


def _final_of(cell: Cell) -> Any:
    try:
        return cell.final
    except CellhostError as error:
        raise CodeExecutionError(error.message) from None


def _bridge_of(functions: Mapping[str, Function]) -> SandboxSession | None:
    """A nested interpreter has none: its calls go through the sandbox that made it, and meet their gates there."""
    function = functions.get(CALL_TOOL)
    return None if function is None or inspect.isfunction(function) else cast(Any, function).__self__


def _tools_for(functions: Mapping[str, Function]) -> dict[str, Function]:
    """DSPy's bridge has a tool that calls any of the program's. Each gets its own name instead, and so its gate."""
    if not (bridge := _bridge_of(functions)):
        return {name: _as_tool(name, function) for name, function in functions.items()}
    own = {name: _as_tool(name, function) for name, function in functions.items() if name != CALL_TOOL}
    return own | {name: _bridged(name, bridge, functions) for name in bridge._tools}


def _as_tool(name: str, function: Function) -> Function:
    def call(**args: Any) -> Any:
        # A nested interpreter's tools are named by the sandbox, and the policy goes by name.
        for alias, spec in (args.get("tools") or {}).items() if name == INTERPRETER_TOOL else ():
            if spec.get("host", alias) != alias:
                raise Denial(f"A sub-agent must get {spec['host']} under its own name, not as {alias}.")
        leading = [each for each in _parameters(function) if each.kind is each.POSITIONAL_ONLY]
        return function(*[args.pop(each.name, each.default) for each in leading], **args)

    return _described_as(function, call)


def _bridged(name: str, bridge: SandboxSession, functions: Mapping[str, Function]) -> Function:
    """RLM also gives the interpreter its tools directly. Flex has them only on the bridge."""

    def encoded(result: Any) -> Any:
        # DSPy's encoding would make text of a DataFrame, so it gets only DSPy's own types.
        return bridge.encode(result) if _crosses_wire(result) else result

    async def awaited(result: Any) -> Any:
        return encoded(await result)

    def call(**args: Any) -> Any:
        if name not in functions:
            return functions[CALL_TOOL](name, args)
        result = functions[name](**bridge.decode(args))
        return awaited(result) if inspect.isawaitable(result) else encoded(result)

    return _described_as(_entrypoint(bridge._tools[name]), call)


def _described_as(function: Function, call: Function) -> Function:
    """The schema has no types, since DSPy checks those itself, and may send a value in its own encoding."""
    vars(call).update(__wrapped__=function)  # Its `cellhost.tool` options, such as effects, are found through this.
    every = inspect.signature(function).parameters.values()
    schema = {
        "type": "object",
        "properties": {each.name: {} for each in _parameters(function)},
        "required": [each.name for each in _parameters(function) if each.default is each.empty],
        "additionalProperties": any(each.kind is each.VAR_KEYWORD for each in every),
    }
    return tool(call, description=inspect.getdoc(function) or "", input_schema=schema)


def _parameters(function: Function) -> list[inspect.Parameter]:
    every = inspect.signature(function).parameters.values()
    return [each for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def _bind(parameters: dict[str, list[str]], fields: list[str], inputs: list[str], call_tool: str | None) -> None:
    """Runs in the sandbox before each step. DSPy looks for these names among the globals, and wraps some of them."""
    import builtins
    import copy
    import sys

    given, names = vars(builtins), vars(sys.modules["__main__"])

    def by_name(name: str, order: list[str], positional: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        if len(positional) > len(order) or named.keys() & order[: len(positional)]:
            raise TypeError(f"The signature is {name}({', '.join(order)}).")
        return dict(zip(order, positional, strict=False), **named)

    def bare(name: str) -> Function:
        def call(*positional: Any, **named: Any) -> Any:
            return given["tools"][name](by_name(name, parameters[name], positional, named))

        call.__name__ = name
        return call

    def submit(*positional: Any, **named: Any) -> None:
        values = by_name("SUBMIT", fields, positional, named)
        if values.keys() != set(fields):
            raise TypeError(f"The signature is SUBMIT({', '.join(fields)}).")
        if spec := names.get("__dspy_guest_spec"):
            from dspy.predict.rlm import _crosses_wire
            from dspy.primitives.sandbox_guest import _wire_call

            encode = _wire_call(lambda value: value, names["__dspy_values"], spec["session"])
            values = {name: encode(value) if _crosses_wire(value) else value for name, value in values.items()}
        given["FINAL"](values)

    # Otherwise DSPy would encode every output, and make text of those that it does not know.
    vars(submit)["__dspy_wire__"] = True
    names.update({name: bare(name) for name in parameters}, SUBMIT=submit)
    if call_tool:
        names[call_tool] = lambda tool, arguments: given["tools"][tool](arguments)
    names.update({name: copy.deepcopy(names[f"__input_{name}"]) for name in inputs})


_BIND = f"from __future__ import annotations\n{inspect.getsource(_bind)}"
