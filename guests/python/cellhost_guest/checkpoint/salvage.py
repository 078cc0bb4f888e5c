"""An unpickler that goes on past a value that fails to load, and notes everything that the value ends up in."""

import io
import pickle
from collections.abc import Callable
from typing import Any

from .reduction import ATOMS, Unloadable, describe_error
from .survey import Blame

# For each opcode that builds: how many values it takes from the stack (None: all since the mark), and whether it
# puts them into the value below them or makes a new one.
_BUILDING: dict[bytes, tuple[int | None, bool]] = {
    pickle.STACK_GLOBAL: (2, False),
    pickle.REDUCE: (2, False),
    pickle.NEWOBJ: (2, False),
    pickle.NEWOBJ_EX: (3, False),
    pickle.FROZENSET: (None, False),
    pickle.TUPLE: (None, False),
    pickle.TUPLE1: (1, False),
    pickle.TUPLE2: (2, False),
    pickle.TUPLE3: (3, False),
    pickle.BUILD: (1, True),
    pickle.APPEND: (1, True),
    pickle.APPENDS: (None, True),
    pickle.SETITEM: (2, True),
    pickle.SETITEMS: (None, True),
    pickle.ADDITEMS: (None, True),
}
_TUPLES = (pickle.TUPLE, pickle.TUPLE1, pickle.TUPLE2, pickle.TUPLE3)


class Salvager(pickle._Unpickler):
    stack: list[Any]
    metastack: list[list[Any]]
    append: Callable[[object], None]
    dispatch: Any

    def __init__(self, file: io.BufferedReader, fetch: Callable[[Any], object]) -> None:
        super().__init__(file)
        self.blame = Blame()
        self.persistent_load = fetch  # pyright: ignore[reportAttributeAccessIssue]
        # Blame goes by `id`, so nothing may be freed.
        self._kept: list[object] = []
        self._last_call: tuple[object, tuple] = (self, ())
        self.dispatch = {
            **self.dispatch,
            **{opcode[0]: self._building(opcode) for opcode in _BUILDING},
            pickle.POP[0]: Salvager._pop,
        }

    def _building(self, opcode: bytes) -> Callable[[object], None]:
        count, fills = _BUILDING[opcode]
        perform = self.dispatch[opcode[0]]
        faults = self.blame.faults

        def build(_: object) -> None:
            if count is None:
                below, taken, marks = self.metastack[-1], list(self.stack), len(self.metastack) - 1
            else:
                below, taken, marks = self.stack, self.stack[-count:], len(self.metastack)
            height = len(below) - (count or 0)
            involved = [*taken, below[height - 1]] if fills else taken
            fault = next((faults[id(value)] for value in involved if id(value) in faults), None)
            if fault is None or opcode in _TUPLES:
                failure = _attempt(perform, self)
                fault = fault or failure
            else:
                failure = fault
            if failure:
                del below[height:], self.metastack[marks:]
                self.stack, self.append = below, below.append
                if not fills:
                    below.append(object())
            self._note(below[-1], taken, fault)
            if opcode == pickle.REDUCE:
                self._last_call = (below[-1], taken[1])

        return build

    def _note(self, holder: object, held: list[object], fault: str | None) -> None:
        if type(holder) in ATOMS:
            return
        self._kept.append(holder)
        if fault:
            self.blame.faults[id(holder)] = fault
        for value in held:
            if type(value) not in ATOMS:
                self._kept.append(value)
                self.blame.holders[id(value)].append(id(holder))

    def _pop(self) -> None:
        """A state setter is a call of `(value, state)` whose result is dropped."""
        result, arguments = self._last_call
        if self.stack and self.stack[-1] is result and len(arguments) == 2:
            self._note(arguments[0], [arguments[1]], self.blame.faults.get(id(result)))
        self._last_call = (self, ())
        self.load_pop()  # pyright: ignore[reportAttributeAccessIssue]


def _attempt(perform: Callable[[Any], None], unpickler: Salvager) -> str | None:
    try:
        perform(unpickler)
    except MemoryError:
        raise
    except Unloadable as error:
        return str(error)
    except (Exception, SystemExit) as error:
        return f"loading it raised {describe_error(error)}"
    return None
