"""Runs the code of DSPy's RLM and Flex in a session."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, cast

from dspy import Tool, Type
from dspy.predict.rlm import _REBIND, _crosses_wire
from dspy.primitives import facade, sandbox_guest
from dspy.primitives.code_interpreter import CodeExecutionError, CodeInterpreterError, FinalOutput
from dspy.primitives.facade import SandboxSession, _entrypoint
from dspy.primitives.sandbox_guest import CALL_TOOL, INTERPRETER_TOOL
from dspy.utils.callback import with_callbacks
from pydantic import BaseModel

from . import AsyncRuntime, Cell, CellhostError, Denial, Runtime, Session, tool
from ._rules import refuse_stray_rules
from ._tool import Relay
from ._values import tagged
from ._values.plain import is_record, record_of, with_input_names
from ._waiting import run_blocking
from ._wire import digest_of, from_tagged, to_tagged

__all__ = ["Interpreter"]

Function = Callable[..., Any]

_INSTRUCTIONS = """
Call llm_query and llm_query_batched only as described below. The time that they take counts towards a cell's limit.
The inputs are bound afresh for each cell, so keep a changed one under another name.
An input that is previewed as an object may be a dict, with aliases in place of the fields' names. Look at its keys."""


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
            # DSPy puts a line of its own above the model's, which would shift the numbers in every traceback.
            self._prepare(variables or {}, _REBIND if code.startswith(_REBIND) else "")
            cell = self._run(code.removeprefix(_REBIND))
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

    def _prepare(self, variables: Mapping[str, Any], prelude: str) -> None:
        session = self._opened()
        if self.tools != self._sent_tools:
            session.remove_tools(list(_tools_for(self._sent_tools)))
            session.add_tools(_tools_for(self.tools))
            if bridge := _bridge_of(self.tools):  # A sub-agent has none, and only some of the program's tools.
                cast(Any, bridge._values).__class__ = _HostValues
                run_blocking(refuse_stray_rules(session.aio, "policy", self._options.get("policy")))
            self._sent_tools = dict(self.tools)
        for name, value in variables.items():
            encoded = to_tagged(value, f'The input "{name}"', records=True)
            digest = digest_of(encoded)
            if self._sent_inputs.get(name) != digest:
                session.set(f"__input_{name}", from_tagged(encoded, name))
                self._sent_inputs[name] = digest
        parameters = {name: [each.name for each in _parameters(function)] for name, function in self.tools.items()}
        fields = [field["name"] for field in self.output_fields or [{"name": "output"}]]
        arguments = (parameters, fields, list(variables), _bridge_of(self.tools) and CALL_TOOL)
        source = f"{_BIND}\n_bind{arguments!r}"
        # In a scope of its own, since a model's variable may have any name, `dict` and `tools` included.
        self._run(f"__import__('builtins').exec({source!r}, {{}})\n{prelude}")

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
            # DSPy adds a label of its own.
            raise (SyntaxError if is_syntax else CodeExecutionError)(str(cell).removeprefix("[error]\n"))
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
        # The code may not have imported dspy, and then nothing there reads its encoding.
        return bridge.encode(result) if _crosses_wire(result) else result

    async def awaited(result: Any) -> Any:
        return encoded(await result)

    def convert(args: dict[str, Any]) -> dict[str, Any]:
        provided, args = bridge._tools[name], bridge.decode(args)
        if isinstance(provided, Tool):
            return provided._validate_and_parse_args(**args)
        declared = Tool(provided).arg_types or {}
        return {key: facade._as_declared(value, declared.get(key)) for key, value in args.items()}

    @Relay(convert)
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


def _carry_whole(wire: Any, guest: Any, tagged: Any) -> None:
    """DSPy's encoding makes text of what it does not know. With this, a class of it tags that, or else raises."""
    import collections
    import enum

    from pydantic_core import to_jsonable_python

    encode, decode = wire.encode, wire.decode
    known = (type(None), int, float, str, list, dict, tuple, set, frozenset, enum.Enum)
    known += (guest.Tool, guest.SandboxSerializable)

    def encode_whole(self: Any, value: Any) -> Any:
        if type(value) in (collections.OrderedDict, collections.Counter):
            return {guest.TAG: type(value).__name__, "items": encode(self, value)}
        if isinstance(value, known) or guest._fields_of(value) is not None:
            return encode(self, value)
        try:
            return {guest.TAG: "cellhost", "value": tagged.encode(value, records=True)}
        except tagged.NotJson as error:
            try:
                return encode(self, to_jsonable_python(value, round_trip=True))  # It reads a URL back, for one.
            except ValueError:
                raise error from None

    def decode_whole(self: Any, data: Any) -> Any:
        tag = data.get(guest.TAG) if isinstance(data, dict) else None
        if tag in ("OrderedDict", "Counter"):
            return getattr(collections, tag)(dict(decode(self, data["items"]).items()))
        return tagged.decode(data["value"]) if tag == "cellhost" else decode(self, data)

    wire.encode, wire.decode, wire.is_whole = encode_whole, decode_whole, True


class _HostValues(facade.HostValues):
    def encode_object(self, value: Any, fields: dict[str, Any]) -> Any:
        """DSPy would send the user's own types as their JSON, in which a DataFrame is text."""
        if facade._import_path(type(value)) or isinstance(value, Type):
            return super().encode_object(value, fields)
        if isinstance(value, BaseModel):
            dump = value.model_dump(by_alias=False)
            own = {name: item for name, item in fields.items() if _crosses_wire(item)}
            whole = {**dump, **own} if type(dump) is dict and own.keys() <= dump.keys() else dump
            return self.encode(with_input_names(value, whole))
        if is_record(value):
            return self.encode(record_of(value))
        return self.encode(tuple(value) if isinstance(value, tuple) else fields)


_carry_whole(_HostValues, sandbox_guest, tagged)


def _bind(parameters: dict[str, list[str]], fields: list[str], inputs: list[str], call_tool: str | None) -> None:
    """Runs in the sandbox before each step. DSPy looks for these names among the globals, and wraps some of them."""
    import builtins
    import copy
    import importlib
    import sys
    from contextlib import suppress
    from importlib.machinery import PathFinder

    given, names = vars(builtins), vars(sys.modules["__main__"])
    tagged = importlib.import_module("cellhost_guest.values.tagged")
    wire_module = "dspy.primitives.sandbox_guest"

    class WireFinder:
        """The code may import dspy and call a tool in one step."""

        def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
            spec: Any = PathFinder.find_spec(name, path) if name == wire_module else None
            if spec:
                load = spec.loader.exec_module
                spec.loader.exec_module = lambda guest: load(guest) or _carry_whole(guest.Wire, guest, tagged)
            return spec

    def shown(value: Any) -> Any:
        """A gate shows the value itself, unless only DSPy's encoding can carry it."""
        with suppress(ValueError, KeyError):
            plain = names["__dspy_values"].decode(value)
            tagged.encode(plain)
            return plain
        return value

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
    if (guest := sys.modules.get(wire_module)) and not hasattr(guest.Wire, "is_whole"):
        _carry_whole(guest.Wire, guest, tagged)
    if not any(type(each).__name__ == "WireFinder" for each in sys.meta_path):
        sys.meta_path.insert(0, WireFinder())
    names.update({name: bare(name) for name in parameters}, SUBMIT=submit)
    if call_tool:
        names[call_tool] = lambda tool, arguments: given["tools"][tool]({k: shown(v) for k, v in arguments.items()})
    names.update({name: copy.deepcopy(names[f"__input_{name}"]) for name in inputs})


_BIND = "\n".join(["from __future__ import annotations", *map(inspect.getsource, (_carry_whole, _bind))])
