"""Tells whether a value has changed, and which objects it shares with another, by the digest of its pickle."""

import hashlib
import pickle
from collections.abc import Callable, Collection, Hashable, Iterable
from enum import Enum
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, TypeVar

from . import sets, slots
from .instances import Layout
from .reducer import Reducer
from .reduction import ATOMS, PROTOCOL, Reduction, type_name
from .references import is_installed, is_installed_file
from .refusals import refusal

Key = TypeVar("Key", bound=Hashable)

# Values that hold one of these are not tied by it.
_IMMUTABLE = (
    *("builtins.tuple", "builtins.frozenset", "builtins.range", "builtins.complex", "builtins.code"),
    *("builtins.builtin_function_or_method", "builtins.method", "pickle.PickleBuffer", "re.Pattern", "logging.Logger"),
    *("datetime.", "decimal.Decimal", "fractions.", "pathlib.", "typing.", "types.GenericAlias", "numpy.dtype"),
)
_ATOM, _VALUE, _OBJECT, _PINNED = range(4)


class Fingerprint(NamedTuple):
    # Nothing if the value cannot be pickled.
    digest: bytes | None
    # The ids of the objects in it that can change.
    ids: list[int]
    # What it holds and a pickle cannot copy: code, and handles such as locks.
    pinned: list[object]


class Reader:
    """Reads several values, and each object once: where a later value holds one, only the tie counts.

    `is_known` says by its id that an object is read elsewhere. Unless it `uses_hooks`, a reader passes over the
    pickling hooks of the user's own classes, which may do anything. It takes a set to have the order that
    `orders` gives for its id, and passes over the `remade` attributes of classes.
    """

    def __init__(
        self,
        is_known: Callable[[int], bool] = lambda _: False,
        uses_hooks: bool = False,
        orders: dict[int, tuple] | None = None,
        remade: Collection[tuple[int, str]] = (),
    ) -> None:
        self._orders = dict(orders or {})
        self._remade = remade
        self._uses_hooks = uses_hooks
        self._is_known = is_known
        self._reducer = Reducer()
        self._roles = dict.fromkeys(map(id, ATOMS - {bytearray}), _ATOM)
        self._layouts: dict[int, Layout | None] = {}
        # Each object stays alive, so that its id stays its own.
        self._seen: dict[int, tuple[object, list[int], str, int]] = {}
        self._kept: list[object] = []

    def read(self, value: object, label: str) -> Fingerprint:
        """`label` stands for this value in the digests of later ones that it is tied to."""
        ids: list[int] = []
        pinned: list[object] = []
        roles, seen = self._roles, self._seen

        def refer(each: Any) -> object:
            role = roles.get(id(type(each)))
            if role == _ATOM:
                return None
            if role is None:
                role = roles[id(type(each))] = _role_of(type(each))
            if type(each) in (set, frozenset) and each and all(slots.is_code(type(member)) for member in each):
                pinned.extend(members := sorted(each, key=_name_of))  # Their order differs in each process.
                ids.append(id(each))
                return " ".join(map(_name_of, members))
            if role == _VALUE:
                return members_of(each)
            if role == _PINNED:
                pinned.append(each)
                return _name_of(each)
            ids.append(key := id(each))
            if self._is_known(key):
                return "known"
            _, first, where, place = seen.setdefault(key, (each, ids, label, len(ids)))
            return members_of(each) if first is ids else f"{where} {place}"

        def members_of(each: object) -> tuple | None:
            if not self._uses_hooks or type(each) not in (set, frozenset):
                return None
            if id(each) not in self._orders:
                self._orders[id(each)] = sets.in_order(each)
                self._kept.append(each)
            return type(each).__name__, self._orders[id(each)]

        digest = _Digest()
        pickler = _Pickler(digest, refer, self._reduce)
        try:
            pickler.dump(value)
        except MemoryError:
            raise
        except (Exception, SystemExit):
            return Fingerprint(None, [id(value), *ids], pinned)
        return Fingerprint(digest.hash.digest()[:12], ids, pinned)

    def _reduce(self, value: object) -> Reduction:
        kind = type(value)
        if id(kind) not in self._layouts:
            layout = Layout(kind)
            is_raw = not self._uses_hooks and not is_installed(kind.__module__) and layout.is_readable()
            self._layouts[id(kind)] = layout if is_raw else None
        layout = self._layouts[id(kind)]
        noted = self._reducer.dropped = {}
        reduction = layout.reduce(value) if layout else self._reducer.override(value)
        if not noted:
            return reduction
        # Without hooks, what a library leaves out may be its own machinery, which is at work all the time.
        dropped = [
            (key[1], item)
            for key, (_, _, (item,)) in sorted(noted.items())
            if key not in self._remade and key[1] != "__dict__" and (self._uses_hooks or type(item) in ATOMS)
        ]
        if not dropped or type(reduction) is not tuple:
            return reduction
        return *reduction[:2], (reduction[2:3], dropped), *reduction[3:]


def are_alike(first: object, second: object) -> bool:
    if type(first) is type(second) and type(first) in ATOMS and first == second:
        return True
    return is_same(*(Reader(uses_hooks=True).read(each, "") for each in (first, second)))


def is_same(old: Fingerprint, new: Fingerprint) -> bool:
    return new.digest is not None and old.digest == new.digest and [*map(id, old.pinned)] == [*map(id, new.pinned)]


def tied(ids: dict[Key, list[int]], start: Iterable[int]) -> set[Key]:
    """The keys whose values hold one of these objects, or are tied to another that does."""
    holders: dict[int, list[Key]] = {}
    for key, held in ids.items():
        for each in held:
            holders.setdefault(each, []).append(key)
    found: set[Key] = set()
    pending = list(holders.keys() & start)
    while pending:
        for key in holders.pop(pending.pop(), ()):
            if key not in found:
                found.add(key)
                pending += ids[key]
    return found


def _role_of(kind: type) -> int:
    # Asking a proxy such as Django's lazy settings for anything would set it to work.
    is_proxy = any("__class__" in vars(base) for base in kind.__mro__[:-1])
    if slots.is_code(kind) or is_proxy or refusal(kind):
        return _PINNED
    return _VALUE if type_name(kind).startswith(_IMMUTABLE) else _OBJECT


def choice_of(value: object) -> bytes:
    """Tells a class or function from another that an import might have put in its place."""
    names = []
    for each in slots.code_in(value):
        # A library's function is the same after an upgrade has moved it.
        is_library = type(each) is FunctionType and is_installed_file(each.__code__.co_filename)
        bases = each.__bases__ if isinstance(each, type) and slots.has_slots(each) else ()
        names += (_name_of(each).partition(":")[0] if is_library else _name_of(each), *map(_name_of, bases))
    return " ".join([type(value).__name__, *names]).encode(errors="replace")


def _name_of(value: Any) -> str:
    """The same in every process."""
    kind = type(value)
    if kind is FunctionType:
        code = value.__code__
        name = f"{value.__module__}.{value.__qualname__}:{code.co_firstlineno}"
        if code.co_name != "<lambda>":
            return name
        constants = [each for each in code.co_consts if type(each) in ATOMS]
        return f"{name} {code.co_code.hex()} {code.co_names} {constants}"  # One line may have several.
    if issubclass(kind, (type, ModuleType)):
        return vars(value).get("__name__", "?") if issubclass(kind, ModuleType) else type_name(value)
    return f"{kind.__name__} {value._name_}" if issubclass(kind, Enum) else kind.__name__


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()

    def write(self, data: bytes | bytearray | pickle.PickleBuffer) -> None:
        self.hash.update(pickle.PickleBuffer(data).raw())


class _Pickler(pickle.Pickler):
    def __init__(self, file: _Digest, refer: Callable, reduce: Callable) -> None:
        self.persistent_id, self.reducer_override = refer, reduce  # pyright: ignore[reportAttributeAccessIssue]
        super().__init__(file, PROTOCOL)
