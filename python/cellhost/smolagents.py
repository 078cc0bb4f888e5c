"""Runs the code of a smolagents CodeAgent in a session."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import itertools
import secrets
import sys
import threading
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from smolagents.local_python_executor import CodeOutput, InterpreterError, PythonExecutor

from . import AsyncRuntime, Cell, CellhostError, Runtime, Session, current_call, tool
from ._rules import refuse_stray_rules
from ._tool import Relay
from ._values.plain import is_record, record_of
from ._waiting import run_blocking
from ._wire import digest_of, from_tagged, to_tagged

__all__ = ["Executor"]

# A named session can still have the numbers of an earlier process.
_numbers = itertools.count(secrets.randbits(48))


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
        # The objects within the variables, by the numbers that their copies have too.
        self._shared: dict[int, Any] = {}
        # For each variable that can be edited, the program's digest and the code's stamp when they last agreed.
        self._agreed: dict[str, tuple[bytes, object]] = {}
        self._answers: list[Any] = []
        self._lost_edits: list[str] = []
        # For each tool, the places in its results where the program has had an object of its own.
        self._held: dict[str, set[tuple[str, ...]]] = {}
        self._has_called = self._is_running = False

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
        """Binds copies, whose edits reach the program's objects after each step. Raises if one cannot cross."""
        self._refuse_if_running()
        self._send(variables, is_update=False)
        self._variables = dict(variables)

    def _send(self, variables: dict[str, Any], *, is_update: bool) -> None:
        """An update leaves the other variables alone, and any name that the code has given to something else."""
        earlier, shared, digests = _numbered(self._shared), dict(self._shared) if is_update else {}, {}

        def number_of(part: Any) -> int:
            number = earlier.setdefault(id(part), next(_numbers))
            shared[number] = part
            return number

        for name, value in variables.items():
            encoded = to_tagged(_pack(value, number_of, _fields_of), name, records=True)
            self.session.set(f"__sent_{name}", from_tagged(encoded, name))
            if not isinstance(value, str | bytes | int | float | None):
                digests[name] = digest_of(encoded)
        self.session.set("__numbers", list(shared))
        self.session.set("__read_only", _overlapping(shared))
        self._shared, self._agreed = shared, self._agreed if is_update else {}
        self._bind(list(variables), is_update)
        self._agreed |= {name: (digest, self.session.get(f"__stamp_{name}")) for name, digest in digests.items()}

    def send_tools(self, tools: dict[str, Any]) -> None:
        """Tools and managed agents stay in this program, and the code calls them by their names."""
        self._refuse_if_running()
        self.session.remove_tools(list(self._inputs))
        self.session.add_tools({name: self._as_tool(name, each) for name, each in tools.items()})
        self._inputs = {name: _order_of(each) for name, each in tools.items()}
        run_blocking(refuse_stray_rules(self.session.aio, "policy", self._options.get("policy")))
        self._bind([])

    def __call__(self, code_action: str) -> CodeOutput:
        """Raises InterpreterError, which the model reads, unless the code ran to its end or to `final_answer`."""
        self._refuse_if_running()
        self.state["_print_outputs"] = ""
        self._answers.clear()
        self._lost_edits.clear()
        unsent = self._send_changes()[1]
        self._has_called, self._is_running = False, True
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
        lost = list(dict.fromkeys([*self._lost_edits, *self._edited_results()]))
        notices = [*lost, *unsent, *self._take_edits()]
        if self._has_called:
            sent, unsent = self._send_changes()
            notices += [
                f"{name} changed in the program during this step. The code sees that from now on." for name in sent
            ]
            notices += unsent
        left = "".join(f"[notice] {each}\n" for each in dict.fromkeys(notices))
        for each in lost:  # The step may be the last, and then no model reads it.
            warnings.warn(each, stacklevel=2)
        if cell.status != "ok":
            failure = str(cell).removeprefix(printed.removesuffix("\n")).lstrip("\n")
            raise InterpreterError(f"{failure}\n{left}" if left else failure)
        logs = printed + _readable(cell, "stderr") + "".join(f"[notice] {each}\n" for each in cell.notices) + left
        output = self._answers[0] if self._answers else _last_value(cell)
        return CodeOutput(output=output, logs=logs, is_final_answer=bool(self._answers))

    def cleanup(self) -> None:
        """Closes the session. A later run opens another."""
        session, self._session, self._inputs, self._variables = self._session, None, {}, {}
        self._shared, self._agreed, self._held = {}, {}, {}
        if session:
            self._finalizer.detach()
            session.close()

    def __enter__(self) -> Executor:
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup()

    def _as_tool(self, name: str, source: Any) -> Callable[..., Any]:
        @Relay(_unpack)
        def call(**args: Any) -> Any:
            if name != "final_answer":
                self._has_called = True
                box = [self._call_noting_edits(name, source, _unpack(args))]
                if held := _held_in(box):
                    self._held.setdefault(name, set()).update(held)
                return _pack(box[0])
            result = source(**_unpack(args))
            # It stays in the program, so a custom tool's answer need not be able to cross.
            if not current_call().cancelled.is_set():
                self._answers.append(result)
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

    def _call_noting_edits(self, name: str, source: Any, args: dict[str, Any]) -> Any:
        """Sending an edit back would put tokens and plain values in the place of what the code's object holds."""
        before = {key: _state_of(value) for key, value in args.items()}
        try:
            return source(**args)
        finally:
            self._lost_edits += [
                f"{name} changed its argument {key}, and that change is lost, since a tool gets a copy. "
                "Make the change in the code, or use what the tool returns."
                for key, value in args.items()
                if _state_of(value) != before[key]
            ]

    def _refuse_if_running(self) -> None:
        if self._is_running:
            raise CellhostError("unavailable", "This Executor is running a step. Give each agent its own.")

    def _edited_results(self) -> list[str]:
        if not self._has_called and not self._held:
            return []
        try:
            self.session.set("__held", list(self._held))
            edits = self.session.get("__edited_results", [[]])[0]
        except CellhostError as error:
            return [f"Edits to what tools returned could not be checked. {error.message}"]
        return [
            f"The code changed what {name} returned, and the program's own object has not changed, since the code "
            "gets a copy. To change that, use a tool."
            for name, path in edits
            if any(path[:end] in self._held.get(name, ()) for end in range(len(path) + 1))
        ]

    def _own_digest(self, name: str) -> bytes:
        numbers = _numbered(self._shared)
        return _digest(_pack(self._variables[name], lambda part: numbers.get(id(part)), _fields_of))

    def _send_changes(self) -> tuple[list[str], list[str]]:
        """Gives the names that were sent, and notices. What the code has changed too is for `_take_edits` to report."""
        changed, left = {}, []
        for name, (own, theirs) in self._agreed.items():
            try:
                if self._own_digest(name) != own and self.session.get(f"__stamp_{name}", None) == theirs:
                    changed[name] = self._variables[name]
            except CellhostError as error:
                left.append(f"The program has changed {name}, and the code still has the old value. {error.message}")
        if changed:
            self._send(changed, is_update=True)
        return list(changed), left

    def _take_edits(self) -> list[str]:
        """Makes the code's edits in the program's objects, which the local executor shares. Says which it could not."""
        edited, left = {}, []

        def is_settled(old: Any, new: Any) -> bool:
            if _digest(_pack(old, None, _fields_of)) == _digest(_pack(new, None, _fields_of)):
                return True
            if is_record(old) and not _set_fields(old, new):
                left.append(f"An edit to a field of {type(old).__name__} lasts only for this run.")
            return is_record(old)

        for name, (own, theirs) in self._agreed.items():
            lasts = f"Edits to {name} last only for this run"
            try:
                if (stamp := self.session.get(f"__stamp_{name}", theirs)) == theirs:
                    continue
                if self._own_digest(name) == own:
                    edited[name] = (self.session.get(f"__input_{name}")[0], stamp)
                else:
                    left.append(f"{lasts}, since the program has changed it too, which the code does not see.")
            except CellhostError as error:
                left.append(f"{lasts}. {error.message}")
        for packed, _ in edited.values():
            try:
                _unpack(packed, dict(self._shared), is_settled)
            except (TypeError, ValueError) as error:
                left.append(f"An edit to an argument lasts only for this run: {error}")
        self._agreed |= {name: (self._own_digest(name), stamp) for name, (_, stamp) in edited.items()}
        return left

    def _bind(self, variables: list[str], is_update: bool = False) -> None:
        source = f"{_BIND}\n_bind({self._inputs!r}, {variables!r}, {is_update})"
        # In a scope of its own, since a model's variable may have any name, `type` and `tools` included.
        cell = self.session.run(f"__import__('builtins').exec({source!r}, {{'__name__': 'smolagents_names'}})")
        if cell.status != "ok":
            raise InterpreterError(f"The agent's tools and variables could not be bound.\n{cell}")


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


def _digest(packed: Any) -> bytes:
    return digest_of(to_tagged(packed, "It", records=True))


def _state_of(value: Any) -> bytes | None:
    """None for what cannot be edited, and for what has been edited so that it cannot cross."""
    try:
        return None if isinstance(value, str | bytes | int | float) else _digest(_pack(value))
    except (CellhostError, RecursionError):
        return None


def _fields_of(value: Any) -> Any:
    """A dataclass is taken apart before it crosses, so that the objects in it get their numbers."""
    return record_of(value) if dataclasses.is_dataclass(type(value)) else value


def _set_fields(old: Any, new: Any) -> bool:
    """Says whether it could. A pydantic model crosses as its dump, which may lack or mask what the model holds."""
    if hasattr(old, "__pydantic_fields__") or old.__dataclass_params__.frozen or list(new) != list(record_of(old)):
        return False
    for name, value in new.items():
        setattr(old, name, value)
    return True


def _overlapping(shared: dict[int, Any]) -> list[int]:
    """The arrays that may share memory with another. Their copies do not, so an edit would reach only one of them."""
    spans = []
    for number, array in shared.items():
        if type(array).__name__ in ("ndarray", "memmap") and array.size:
            reach = [(length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
            start = array.ctypes.data + sum(each for each in reach if each < 0)
            spans.append((start, start + sum(map(abs, reach)) + array.itemsize, number))
    found, furthest = set(), (0, 0)
    for start, end, number in sorted(spans):
        if start < furthest[0]:
            found |= {number, furthest[1]}
        furthest = max(furthest, (end, number))
    return list(found)


def _held_in(box: list[Any]) -> set[tuple[str, ...]]:
    """The places in the box's one value of objects that have more references than that value accounts for."""
    box.append([])  # Nobody else holds this one, so it shows how many references the counting itself takes.
    places: dict[int, list[tuple[str, ...]]] = {}
    parts = {}
    for path, part in _parts(box, lambda it: getattr(it, "__dict__", it) if is_record(it) else it):
        places.setdefault(id(part), []).append(path[1:])
        parts[id(part)] = part
    part = None
    extra = {key: sys.getrefcount(parts[key]) - len(places[key]) for key in parts if key != id(box)}
    return {path for key, count in extra.items() if count > extra[id(box[1])] for path in places[key]}


def _parts(value: Any, opened: Callable[[Any], Any] = lambda it: it, path: tuple[str, ...] = ()) -> Any:
    """It and the objects within it, each with its place."""
    yield path, value
    inner = opened(value)
    items = inner.items() if isinstance(inner, dict) else enumerate(inner) if isinstance(inner, list | tuple) else ()
    for key, item in items:
        if not isinstance(item, str | bytes | int | float | None):
            yield from _parts(item, opened, (*path, str(key)))


def _numbered(shared: dict[int, Any]) -> dict[int, int]:
    return {id(part): number for number, part in shared.items()}


def _pack(
    value: Any, number_of: Callable[[Any], int | None] | None = None, simplify: Callable[[Any], Any] = lambda it: it
) -> Any:
    """An object that has a number takes it along, so that the other side can tell which of its own is meant."""
    if type(value) in (str, bytes, int, float, bool, type(None)):
        return value
    number = number_of and number_of(value)
    contents = _contents(simplify(value), lambda item: _pack(item, number_of, simplify), bool(number_of))
    return contents if number is None else {"cellhost/shared": [number, contents]}


def _collections() -> dict[str, Any]:
    from collections import Counter, OrderedDict, deque

    return {kind.__name__: kind for kind in (Counter, OrderedDict, dict, list, tuple, set, frozenset, deque)}


def _contents(value: Any, pack: Callable[[Any], Any], is_numbered: bool) -> Any:
    """Images cross as their pixels, so that the program never parses an image file from the sandbox."""
    if type(value) in (list, tuple):
        return type(value)(map(pack, value))
    is_dict = bool(type(value) is dict)
    if is_dict and not (is_numbered and any(type(key) is not str for key in value)):
        return {key: pack(item) for key, item in value.items()}
    # What has a number cannot be hashed, so keys and members go in a list.
    for name, kind in _collections().items() if is_numbered else ():
        if isinstance(value, kind):
            items = [[pack(key), pack(item)] for key, item in value.items()] if issubclass(kind, dict) else None
            return {"cellhost/items": [name, items or list(map(pack, value)), getattr(value, "maxlen", None)]}
    if type(value).__module__ == "smolagents.agent_types":  # One run's wrapped answer may be the next one's input.
        value = value.to_raw()
    if (pillow := sys.modules.get("PIL.Image")) and isinstance(value, pillow.Image):
        pixels, colours = value.tobytes(), value.palette and value.palette.mode
        palette = colours and (value.getpalette(colours), colours)
        return {"cellhost/image": (value.mode, value.size, pixels, palette, value.info.get("transparency"))}
    return value


def _unpack(
    value: Any, shared: dict[int, Any] | None = None, is_same: Callable[[Any, Any], bool] = lambda *_: False
) -> Any:
    """An object that is in `shared` gets its new contents in place, and any other that has a number is added."""
    if type(value) in (list, tuple):
        return type(value)(_unpack(item, shared, is_same) for item in value)
    if type(value) is not dict:
        return value
    if shared is not None and value.keys() == {"cellhost/shared"}:
        number, new = _unpack(value["cellhost/shared"], shared, is_same)
        if type(new).__hash__:  # It cannot have been edited, and the first copy is the one that has the number.
            return shared[number] if number in shared else shared.setdefault(number, _with_identity(new))
        old = shared.get(number, new)
        shared[number] = old if old is new or is_same(old, new) else _refilled(old, new)
        return shared[number]
    if shared is not None and value.keys() == {"cellhost/items"}:
        name, items, maxlen = _unpack(value["cellhost/items"], shared, is_same)
        kind = _collections().get(name)
        if not kind or type(items) is not list:
            raise ValueError(f"A {name} came without its items.")
        return kind(items, maxlen) if maxlen is not None else kind(dict(items) if issubclass(kind, dict) else items)
    if value.keys() != {"cellhost/image"}:
        return {key: _unpack(item, shared, is_same) for key, item in value.items()}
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


def _with_identity(value: Any) -> Any:
    """An enum or a numpy number crosses as its plain value. This one can be told from its equals, wherever it moves."""
    kind = type(value)
    if kind not in (str, bytes, int, float):
        return value
    classes = vars(_with_identity)
    if kind.__name__ not in classes:
        classes[kind.__name__] = type(kind.__name__, (kind,), {"__reduce__": lambda it: (kind, (kind(it),))})
    return classes[kind.__name__](value)


def _refilled(old: Any, new: Any) -> Any:
    """`old` with the contents of `new`, or `new` if its kind cannot be edited."""
    from collections import deque

    library = type(new).__module__.partition(".")[0]
    if not isinstance(old, type(new)):
        return new
    if isinstance(old, list | bytearray | deque | dict | set):
        old.clear()
        (old.update if isinstance(old, dict | set) else old.extend)(new)
    elif type(new).__name__ == "ndarray" and (old.shape, old.dtype) == (new.shape, new.dtype):
        old[...] = new
    elif library in ("pandas", "polars", "PIL") and type(new).__name__ in ("DataFrame", "Series", "Image"):
        old.__setstate__(new.__getstate__())
    else:
        return new
    return old


def _bind(inputs: dict[str, list[str]], variables: list[str], is_update: bool) -> None:
    """Runs in the sandbox. Arguments are taken as smolagents takes them: by position, by name or as one dict."""
    import builtins
    from collections.abc import Iterator, ValuesView

    class Computed(ValuesView):  # pyright: ignore[reportMissingTypeArgument]
        """`get` reads it as a list. So it is computed only then, and with no further cell for an undo to count."""

        def __init__(self, compute: Callable[[Any], Any], value: Any) -> None:
            self.compute, self.value = compute, value

        def __len__(self) -> int:
            return 1

        def __iter__(self) -> Iterator[Any]:
            yield self.compute(self.value)

    def packed(value: Any) -> Any:
        numbers = _numbered(vars(__import__("__main__"))["__shared"])
        return _pack(value, lambda part: numbers.get(id(part)))

    def stamp(value: Any) -> bytes:
        """Changes when the value does, and is far quicker to get. Nothing ever loads this pickle."""
        import hashlib
        import pickle
        import types

        digest = hashlib.sha256()
        file: Any = types.SimpleNamespace(write=digest.update)
        try:
            pickle.dump(value, file, 5)
        except Exception:
            return __import__("os").urandom(16)
        return digest.digest()

    def state(part: Any) -> Any:
        """Of the part itself. The objects within it have their own."""
        if not isinstance(part, dict | list | tuple):
            return [stamp(part)]
        return [each for pair in part.items() for each in pair] if isinstance(part, dict) else list(part)

    def differ(old: list[Any], new: list[Any]) -> bool:
        return len(old) != len(new) or any(
            a is not b and not (type(a) is type(b) and isinstance(a, str | bytes | int | float) and a == b)
            for a, b in zip(old, new, strict=True)
        )

    def edited(_: None) -> list[Any]:
        """Names each edit once, and goes on watching only the latest results of tools that return what is held."""
        main, found, kept = vars(__import__("__main__")), set(), []
        for name, parts in main.get("__results", []):
            if name in main["__held"]:
                now = [(path, part, state(part)) for path, part, _ in parts]
                found |= {(name, new[0]) for new, old in zip(now, parts, strict=True) if differ(old[2], new[2])}
                kept.append((name, now))
        main["__results"] = kept[-100:]
        return list(found)

    def bare(name: str, order: list[str]) -> Callable[..., Any]:
        def call(*positional: Any, **named: Any) -> Any:
            first = positional[0] if len(positional) == 1 and not named else None
            if type(first) is dict and first and first.keys() <= set(order):
                positional, named = (), first
            if len(positional) > len(order) or named.keys() & order[: len(positional)]:
                raise TypeError(f"The signature is {name}({', '.join(order)}).")
            result = vars(builtins)["tools"][name](_pack(dict(zip(order, positional, strict=False), **named)))
            if name == "final_answer":
                return vars(builtins)["FINAL"](None)
            if not isinstance(result := _unpack(result), str | bytes | int | float | None):
                parts = [(path, part, state(part)) for path, part in _parts(result)]
                vars(__import__("__main__")).setdefault("__results", []).append((name, parts))
            return result

        call.__name__ = name
        return call

    names = vars(sys.modules["__main__"])
    shared = names.get("__shared", {})
    for part in shared.values() if variables else ():
        if type(part).__name__ == "ndarray":
            part.flags.writeable = True
    for name in variables:
        value = _unpack(names.pop(f"__sent_{name}"), shared)
        if not is_update or names.get(name) is names[f"__input_{name}"].value:
            names[name] = value
        names[f"__input_{name}"] = Computed(packed, value)
        names[f"__stamp_{name}"] = Computed(stamp, value)
    if not is_update:
        names["__results"] = []
    names["__edited_results"] = Computed(edited, None)
    for number in names.pop("__read_only", ()):
        shared[number].flags.writeable = False
    names["__shared"] = {number: shared[number] for number in names.pop("__numbers", shared)}
    names.update({name: bare(name, order) for name, order in inputs.items()})


_SOURCES = map(
    inspect.getsource, (_parts, _numbered, _pack, _collections, _contents, _unpack, _with_identity, _refilled, _bind)
)
_BIND = "\n".join(["from __future__ import annotations", "import sys", *_SOURCES])
