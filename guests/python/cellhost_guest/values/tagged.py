"""Python's values as JSON, with a tag such as {"py/date": "2027-01-03"} wherever JSON alone would lose something.

What is decoded may come from a sandbox, so a tag only ever makes one of the types that are listed here.
"""

from __future__ import annotations

import binascii
import os
import re
from collections.abc import Callable, Iterable, Mapping, MappingView
from enum import Enum
from importlib import import_module

from .plain import MAX_DEPTH, MAX_SAFE_INTEGER, NotJson, is_record, is_text, record_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PREFIX = "py/"
LIBRARIES = ("numpy", "pandas", "polars")
_AS_THEY_ARE = {str, bool, type(None)}
# The form of the host's token for personal data, which can stand in place of a number or a date.
_TOKEN = r"\[[A-Z]\w*_[0-9a-f]{16}\]"


def encode(value: object, *, records: bool = False) -> Any:
    """Raises NotJson for what cannot cross. With `records`, a dataclass or a model is a dict, and an enum its value."""

    def convert(item: Any, depth: int) -> Any:
        kind = type(item)
        if kind in _AS_THEY_ARE or (kind is int and abs(item) <= MAX_SAFE_INTEGER):
            return item
        if kind is float and item % 1 > 0:
            return item
        if depth > MAX_DEPTH:
            raise NotJson(f"it holds itself, or is nested more than {MAX_DEPTH} deep")
        if kind is list:
            return each(item, depth + 1)
        if kind is dict and all(type(key) is str and not _needs_pairs(key) for key in item):
            return {key: convert(entry, depth + 1) for key, entry in item.items()}
        tag, parts = _take_apart(item, records)
        inner = convert(parts, depth + 1)
        return {PREFIX + tag: inner} if tag else inner

    def each(items: list[Any], depth: int) -> list[Any]:
        return items[:] if _AS_THEY_ARE.issuperset(map(type, items)) else [convert(item, depth) for item in items]

    return convert(value, 0)


def decode(value: Any) -> Any:
    if type(value) is list:
        return value if {list, dict}.isdisjoint(map(type, value)) else [decode(item) for item in value]
    if type(value) is not dict:
        return value
    if len(value) == 1:
        [(key, parts)] = value.items()
        if key.startswith(PREFIX):
            return _put_together(key[len(PREFIX) :], decode(parts))
    return {key: decode(item) for key, item in value.items()}


def _needs_pairs(key: str) -> bool:
    """JavaScript moves keys that look like numbers to the front."""
    return key.isdigit() or key.startswith(PREFIX)


def _take_apart(item: Any, records: bool) -> tuple[str, object]:
    """A tag, and the simpler value that it holds. Another subclass of a built-in type crosses as that type."""
    kind = type(item)
    bases = [f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__]
    if library := next((name for name in LIBRARIES if bases[0].startswith(f"{name}.")), None):
        return import_module(f"{__package__}.{library}_values").take_apart(item)
    if records and isinstance(item, Enum):
        return "", item.value
    if records and is_record(item):
        return "", record_of(item)
    if kind is int:
        return "int", str(item) if item.bit_length() < 2000 else hex(item)  # Python refuses very long decimals.
    if kind is float:
        return "float", repr(item)
    for base in bases:
        if base in _STANDARD:
            return _STANDARD[base](item)
    if isinstance(item, Mapping):
        return "", dict(item)
    if isinstance(item, MappingView):
        return "", list(item)  # pyright: ignore[reportArgumentType]
    if records and is_text(item):
        return "", str(item)
    raise NotJson(
        f"a value of type {kind.__name__} cannot cross. Convert it to built-in types, such as a dict, or pass a file"
    )


def _pairs(item: Any) -> list[list[object]]:
    return [[key, entry] for key, entry in item.items()]


def _dict(item: Any) -> tuple[str, object]:
    return ("dict", _pairs(item)) if type(item) is dict else ("", dict(item))


def _members(items: Iterable[object]) -> list[object]:
    """In an order that a resumed cell repeats."""
    try:
        return sorted(items)  # pyright: ignore[reportArgumentType]
    except TypeError:
        return sorted(items, key=repr)


def _base64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def _with_zone(item: Any) -> str:
    """Ends with a zone's key, as zoneinfo, pytz or dateutil has it, or with "=" and the name of a fixed offset."""
    zone, text, offset = item.tzinfo, item.isoformat(), item.utcoffset()
    key = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if key := key or getattr(zone, "_filename", "").partition("/zoneinfo/")[2]:
        return f"{text}[{key}]"
    is_named = offset is not None and item.tzname() not in (None, str(_standard("datetime", "timezone")(offset)))
    return f"{text}[={item.tzname()}]" if is_named else text


_STANDARD: dict[str, Callable[[Any], tuple[str, object]]] = {
    "builtins.str": lambda item: ("", str.__str__(item)),
    "builtins.int": lambda item: ("", int.__int__(item)),
    "builtins.float": lambda item: ("", float.__float__(item)),
    "builtins.list": lambda item: ("", list(item)),
    "builtins.dict": _dict,
    "builtins.tuple": lambda item: ("tuple", list(item)),
    "builtins.set": lambda item: ("set", _members(item)),
    "builtins.frozenset": lambda item: ("frozenset", _members(item)),
    "builtins.bytes": lambda item: ("bytes", _base64(item)),
    "builtins.memoryview": lambda item: ("bytes", _base64(item.tobytes())),
    "builtins.bytearray": lambda item: ("bytearray", bytes(item)),
    "builtins.complex": lambda item: ("complex", repr(complex(item))),
    "builtins.range": lambda item: ("range", [item.start, item.stop, item.step]),
    "collections.OrderedDict": lambda item: ("OrderedDict", dict(item)),
    "collections.Counter": lambda item: ("Counter", dict(item)),
    "collections.deque": lambda item: ("deque", [list(item), item.maxlen]),
    "datetime.datetime": lambda item: ("datetime", _with_zone(item)),
    "datetime.date": lambda item: ("date", item.isoformat()),
    "datetime.time": lambda item: ("time", _with_zone(item)),
    "datetime.timedelta": lambda item: ("timedelta", f"P{item.days}DT{item.seconds}.{item.microseconds:06}S"),
    "decimal.Decimal": lambda item: ("Decimal", str(item)),
    "fractions.Fraction": lambda item: ("Fraction", str(item)),
    "uuid.UUID": lambda item: ("UUID", str(item)),
    "pathlib.PurePosixPath": lambda item: ("Path", os.fspath(item)),
}


def _put_together(tag: str, parts: Any) -> object:
    library, _, name = tag.rpartition(".")
    if tag == "error":
        raise NotJson(parts)
    try:
        if library in LIBRARIES:
            return import_module(f"{__package__}.{library}_values").MAKERS[name](parts)
        return _MAKERS[tag](parts)
    except ImportError as error:
        raise NotJson(f"it needs {error.name}, which is not installed on the side that receives it") from None
    except Exception as error:
        if type(parts) is str and re.search(_TOKEN, parts):
            return parts
        raise NotJson(f"its {tag[:40]} cannot be read: {type(error).__name__}: {str(error)[:200]}") from None


def listed(items: object) -> list[Any]:
    """Refuses a range in place of a list, with which a few bytes could fill the memory."""
    if type(items) is not list:
        raise TypeError("a list was expected")
    return items


def _standard(module: str, name: str) -> Any:
    return getattr(import_module(module), name)


def _moment(kind: str, text: str) -> object:
    plain, _, zone = text.removesuffix("]").partition("[")
    moment = _standard("datetime", kind).fromisoformat(plain)
    if not zone:
        return moment
    if zone.startswith("="):
        return moment.replace(tzinfo=_standard("datetime", "timezone")(moment.utcoffset(), zone[1:]))
    zoned = moment.replace(tzinfo=_standard("zoneinfo", "ZoneInfo")(zone))
    return zoned if zoned.utcoffset() == moment.utcoffset() else zoned.replace(fold=1)


def _timedelta(text: str) -> object:
    return _standard("datetime", "timedelta")(*map(int, re.findall(r"-?\d+", text)))


_MAKERS: dict[str, Callable[[Any], object]] = {
    "int": lambda text: int(text, 0),
    "float": float,
    "dict": lambda pairs: {key: item for key, item in listed(pairs)},
    "tuple": lambda items: tuple(listed(items)),
    "set": lambda items: set(listed(items)),
    "frozenset": lambda items: frozenset(listed(items)),
    "bytes": binascii.a2b_base64,
    "bytearray": lambda data: bytearray(memoryview(data)),
    "complex": complex,
    "range": lambda parts: range(*listed(parts)),
    "OrderedDict": lambda items: _standard("collections", "OrderedDict")(items.items()),
    "Counter": lambda items: _standard("collections", "Counter")(dict(items.items())),
    "deque": lambda parts: _standard("collections", "deque")(listed(parts[0]), parts[1]),
    "datetime": lambda text: _moment("datetime", text),
    "date": lambda text: _moment("date", text),
    "time": lambda text: _moment("time", text),
    "timedelta": _timedelta,
    "Decimal": lambda text: _standard("decimal", "Decimal")(text),
    "Fraction": lambda text: _standard("fractions", "Fraction")(*map(int, text.split("/"))),
    "UUID": lambda text: _standard("uuid", "UUID")(text),
    "Path": lambda text: _standard("pathlib", "Path")(text),
}
