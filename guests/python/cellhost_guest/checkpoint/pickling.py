"""Pickles many values with one memo, so that aliases and cycles hold across them, and leaves out what fails."""

import gc
import math
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import compress
from typing import Any, NamedTuple

from . import extras, parts
from .reducer import Reducer
from .reduction import ATOMS, PROTOCOL, Unsaveable, describe_error, undisturbed
from .refusals import refusal
from .survey import survey

# Before Python 3.12 only this limit keeps the C pickler from overflowing the stack, and a cell may have raised it.
_RECURSION_LIMIT = 2000
_NAN = pickle.dumps(math.nan, 2)[2:-1]
_SETS = (pickle.EMPTY_SET + pickle.MEMOIZE, pickle.FROZENSET + pickle.MEMOIZE)


class Pickled(NamedTuple):
    stream: parts.Stream
    records: int
    # What the values will come back without, and the values that were left out, each with the reason.
    shortfalls: dict[str, str]
    skipped: dict[str, str]
    # Gives the ids of the objects in the stream.
    ids: Callable[[], Iterable[int]]


@contextmanager
def pickling() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(_RECURSION_LIMIT)
    try:
        with undisturbed():
            yield
    finally:
        sys.setrecursionlimit(limit)


class _Failed(Exception):
    def __init__(self, name: Any, error: BaseException) -> None:
        self.name = name
        self.too_deep = isinstance(error, RecursionError)
        if self.too_deep:
            self.reason = "it is nested too deeply"
        elif isinstance(error, Unsaveable):
            self.reason = f"it holds {error}"
        else:
            self.reason = f"pickling it raised {describe_error(error)}"


def pickle_what_can_be(records: dict[str, object], live: list[object], reducer: Reducer) -> Pickled:
    """A failure spoils the pickler's memo and means starting again, so the first brings a survey for the rest."""
    live_ids = set(map(id, live))
    copied = {name: value for name, value in records.items() if id(value) not in live_ids}
    skipped = {name: f"it is {phrase}" for name, value in copied.items() if (phrase := refusal(type(value)))}
    anchors: dict[str, list[object]] | None = None
    flatten = False
    # The records of extras that failed.
    refused: set[tuple] = set()
    while True:
        remaining = {name: value for name, value in records.items() if name not in skipped}
        try:
            pickled = _pickle(_Pickler, remaining, live, reducer, anchors or {}, flatten, refused)
            if pickled.stream.has(_NAN):
                del pickled  # Its memo would make the dict of each instance look shared.
                pickled = _pickle(_NanPickler, remaining, live, reducer, anchors or {}, flatten, refused)
            return pickled._replace(skipped=skipped)
        except _Failed as failure:
            reducer.deferred = None
            if type(failure.name) is tuple:
                if failure.name in refused:
                    raise
                refused.add(failure.name)
                continue
            if anchors is None:
                unproven = list(remaining.items())[list(remaining).index(failure.name) :]
                reasons, anchors = survey(dict(unproven), live, reducer)
                skipped |= reasons
            if failure.too_deep and not flatten:
                flatten = True
            else:
                skipped.setdefault(failure.name, failure.reason)


def _pickle(
    kind: type["_Pickler"],
    records: dict[str, object],
    live: list[object],
    reducer: Reducer,
    anchors: dict[str, list[object]],
    flatten: bool,
    refused: set[tuple],
) -> Pickled:
    """Writes pickles of `(name, anchors, value)`. Those without a name fill the instances of the one before."""
    stream = parts.Stream()
    pickler = kind(stream, reducer)
    # The stream opens by putting the live objects in the unpickler's memo, where the pickler takes them to be.
    fetches = (pickle.BININT1 + bytes([index]) + pickle.BINPERSID + pickle.MEMOIZE for index in range(len(live)))
    stream.write(pickle.MARK + b"".join(fetches) + pickle.LIST + pickle.STOP)
    stream.cut()
    pickler.memo = {id(value): (index, value) for index, value in enumerate(live)}  # pyright: ignore
    reducer.deferred = [] if flatten else None
    reducer.dropped.clear()
    count = 0
    shortfalls = {}

    def dump(name: Any, value: object) -> None:
        nonlocal count
        try:
            pickler.dump((name, anchors.get(name) if flatten else None, value))
            count += 1
            while steps := reducer.deferred:
                reducer.deferred = []
                pickler.dump((None, None, steps))
                count += 1
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            raise _Failed(name, error) from None
        stream.cut()

    for name, value in records.items():
        reducer.shortfalls.clear()
        dump(name, value)
        shortfalls |= {f"{part} of {name}": reason for part, reason in reducer.shortfalls.items()}
    for name, value in _extras(pickler, stream, reducer, refused):
        dump(name, value)
    return Pickled(stream, count, shortfalls, {}, lambda: map(id, pickler.saved()))


def _extras(
    pickler: "_Pickler", stream: parts.Stream, reducer: Reducer, refused: set[tuple]
) -> Iterator[tuple[tuple, object]]:
    """The records that follow the values. Each is to be written before the next is asked for, since it may add more."""
    depth = 0
    while dropped := reducer.dropped:
        reducer.dropped, depth = {}, depth + 1
        records = {}
        for (kind, name), (policy, owners, items) in dropped.items():
            records[extras.ATTRIBUTE, depth, kind, name] = (name, policy, tuple(owners), tuple(items))
        doubtful = {key: it[3] for key, it in records.items() if not ATOMS.issuperset(map(type, it[3]))}
        saved = pickler.saved() if doubtful else []
        ids = set(map(id, saved)) if any(key[-1] == "__dict__" for key in records) else ()
        deferred, reducer.deferred = reducer.deferred, None
        unsaveable, _ = survey(doubtful, saved, reducer)
        reducer.dropped, reducer.deferred = {}, deferred
        for key, (name, policy, owners, items) in records.items():
            if name == "__dict__":  # Its other holder may be nothing that is saved.
                is_saved = [id(item) in ids for item in items]
                yield key, (name, policy, tuple(compress(owners, is_saved)), tuple(compress(items, is_saved)))
            else:
                yield key, (name, policy, owners, None if key in unsaveable or key in refused else items)
    if numbers := extras.possible_ids(stream.frames):
        yield (extras.IDS,), tuple(numbers.intersection(map(id, pickler.saved())))
    if (extras.SETS,) not in refused and (reducer.set_kinds or any(map(stream.has, _SETS))):
        yield (extras.SETS,), tuple(extras.of_sets(pickler.saved(), (set, frozenset, *reducer.set_kinds)))


class _Pickler(pickle.Pickler):
    def __init__(self, stream: parts.Stream, reducer: Reducer) -> None:
        super().__init__(stream, PROTOCOL)
        self.reducer_override = reducer.override  # pyright: ignore[reportAttributeAccessIssue]

    def saved(self) -> list[object]:
        """The objects in the memo. Newer Pythons show them to the collector, which is far quicker than a copy."""
        found = gc.get_referents(self)
        if any(each is sys.modules for each in found):
            return found
        return [each for _, each in self.memo.copy().values()]  # pyright: ignore[reportAttributeAccessIssue]


class _NanPickler(_Pickler):
    """A NaN equals nothing, so a dict or a list finds one only as the same object. Looking at each value is slow."""

    def __init__(self, stream: parts.Stream, reducer: Reducer) -> None:
        super().__init__(stream, reducer)
        self._nans: dict[int, tuple[object, str]] = {
            id(nan): (nan, name) for name in ("numpy", "math") if (nan := getattr(sys.modules.get(name), "nan", None))
        }

    def persistent_id(self, obj: object) -> str | None:
        if type(obj) is not float or obj == obj:
            return None
        sign = "-" if math.copysign(1, obj) < 0 else "+"
        return self._nans.setdefault(id(obj), (obj, f"{sign}{len(self._nans)}"))[1]
