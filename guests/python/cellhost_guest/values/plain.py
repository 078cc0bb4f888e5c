"""A value as the nearest plain JSON."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, MappingView, Sequence, Set
from enum import Enum

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_SAFE_INTEGER = 2**53 - 1
MAX_DEPTH = 200
INFINITY = float("inf")


class NotJson(ValueError):
    pass


def to_json(
    value: object, *, exact: bool = False, max_size: float = INFINITY, notify: Callable[[str], object] = lambda _: None
) -> Any:
    """With `exact`, refuses what would otherwise become a string: large integers and objects with no JSON form.

    `max_size` is roughly in bytes, and is checked on the way so that a huge value is refused quickly. `notify` hears
    of what is left out.
    """
    room = max_size

    def spend(size: int) -> None:
        nonlocal room
        room -= size
        if room < 0:
            raise NotJson(f"it is larger than {max_size / 2**20:.0f} MiB")

    def convert(item: Any, depth: int) -> Any:
        spend(16)
        if item is None or item is True or item is False:
            return item
        if depth > MAX_DEPTH:
            raise NotJson(f"it holds itself, or is nested more than {MAX_DEPTH} deep")
        if isinstance(item, Enum):
            return convert(item.value, depth + 1)
        if isinstance(item, str):
            spend(len(item))
            return item
        if isinstance(item, int):
            if abs(item) <= MAX_SAFE_INTEGER:
                return item
            text = str(item) if item.bit_length() < 14_000 else hex(item)  # Python refuses very long decimals.
            if exact:
                raise NotJson(f"the integer {text[:40]} would lose digits past 2**53; pass it as a string")
            return convert(text, depth)
        if isinstance(item, float):
            return item if -INFINITY < item < INFINITY else None
        if isinstance(item, Mapping):
            pairs = {key(name): convert(entry, depth + 1) for name, entry in item.items()}
            if len(pairs) == len(item):
                return pairs
            return convert(_as_pairs(list(item.items()), "keys are the same as strings", exact, notify), depth)
        if isinstance(item, (Sequence, Set, MappingView)) and not isinstance(item, (bytes, bytearray)):
            return [convert(entry, depth + 1) for entry in item]  # pyright: ignore[reportGeneralTypeIssues]
        cells = getattr(item, "size", 0) if type(item).__module__.startswith(("numpy", "pandas")) else 0
        if cells * 16 > room:
            spend(cells * 16)
        return convert(simplify(item, exact, notify), depth + 1)

    def key(name: object) -> str:
        simple = name if isinstance(name, tuple) else convert(name, 0)
        return simple if isinstance(simple, str) else str(simple)

    return convert(value, 0)


def simplify(item: Any, exact: bool, notify: Callable[[str], object]) -> object:
    """One step from a well-known type toward JSON."""
    kind = type(item)
    pandas = sys.modules.get("pandas")
    if pandas and (item is pandas.NA or item is pandas.NaT):
        return None
    if pandas and isinstance(item, pandas.DataFrame):
        return _records(item, exact, notify)
    if pandas and isinstance(item, pandas.Series):
        if isinstance(item.index, pandas.RangeIndex) and item.index.name is None:
            return item.tolist()
        return item.to_dict() if item.index.is_unique else list(item.items())
    # `tolist` would make integers of dates in nanoseconds.
    if kind.__name__ == "ndarray" and (item.dtype.kind in "mM" or item.dtype.names):
        return list(item) if item.ndim else item[()]
    if kind.__name__ == "void" and item.dtype.names:
        return list(item)
    if is_record(item):
        return record_of(item)
    if is_text(item):
        return str(item)
    if kind.__name__ in ("datetime64", "timedelta64"):
        return None if item != item else str(item)
    if kind.__name__ in ("longdouble", "clongdouble"):  # `tolist` would give it back as it is.
        return float(item) if item.dtype.kind == "f" else complex(item)
    if kind.__name__ in ("Decimal", "UUID", "Period", "Interval"):
        return str(item)
    if isinstance(item, os.PathLike):
        return os.fsdecode(item)
    for method in ("isoformat", "tolist", "to_dicts", "model_dump"):
        if hasattr(kind, method):
            return getattr(item, method)()
    if exact:
        raise NotJson(f"{kind.__name__} has no JSON form; convert it to a string, list or dict")
    return repr(item)


def is_record(item: object) -> bool:
    return hasattr(type(item), "__dataclass_fields__") or hasattr(type(item), "__pydantic_fields__")


def is_text(item: object) -> bool:
    """Whether it is a value that pydantic reads from text, such as a URL. The text of a secret is its mask."""
    modules = ("pydantic.types", "pydantic.networks", "pydantic_core._pydantic_core", "ipaddress")
    return any(base.__module__ in modules and "__str__" in vars(base) for base in type(item).__mro__)


def record_of(item: Any) -> Any:
    """A dataclass or a pydantic model as a dict."""
    if hasattr(type(item), "__dataclass_fields__"):
        fields = sys.modules["dataclasses"].fields(item)
        return with_input_names(item, {field.name: getattr(item, field.name) for field in fields})
    return with_input_names(item, item.model_dump(by_alias=False))


def with_input_names(item: Any, dump: Any) -> Any:
    """Renames the fields in a dump of `item` to what their models validate, which `by_alias` need not give.

    A framework that gets the dict back would ignore any other name, and give the field its default.
    """
    if item is dump or not isinstance(dump, (dict, list, tuple)):
        return dump
    if getattr(type(item), "__pydantic_root_model__", False):
        return with_input_names(item.root, dump)
    if not isinstance(dump, dict):
        is_alike = type(dump) in (list, tuple) and isinstance(item, (Sequence, Set)) and len(item) == len(dump)
        return type(dump)(map(with_input_names, item, dump)) if is_alike else dump
    if isinstance(item, Mapping) and len(item) == len(dump):
        dump.update(list(zip(dump, map(with_input_names, item.values(), dump.values()), strict=True)))
    if not is_record(item):
        return dump
    config = getattr(item, "model_config", None) or getattr(item, "__pydantic_config__", {})
    fields = getattr(type(item), "__pydantic_fields__", {}) if config.get("validate_by_alias", True) else {}
    named: dict[Any, Any] = {}
    for name, entry in dump.items():
        alias = getattr(fields.get(name), "validation_alias", None) or name
        alias = getattr(alias, "choices", [alias])[0]
        *outer, last = getattr(alias, "path", [alias])
        holder = named
        for key in outer:
            holder = holder.setdefault(key, {})
        holder[last] = with_input_names(getattr(item, str(name), None), entry)
    return named


def _as_pairs(pairs: object, clash: str, exact: bool, notify: Callable[[str], object]) -> object:
    if exact:
        raise NotJson(f"two of its {clash}")
    notify(f"Two {clash}, so the JSON has [name, value] pairs in place of an object.")
    return pairs


def _records(frame: Any, exact: bool, notify: Callable[[str], object]) -> object:
    """Row labels become the first columns. Integers with no name are taken for what is left of row numbers."""
    index = frame.index
    if not frame.columns.is_unique:
        flat = frame if type(index).__name__ == "RangeIndex" else frame.reset_index(allow_duplicates=True)
        pairs = [list(zip(flat.columns, row, strict=True)) for row in flat.itertuples(index=False)]
        return _as_pairs(pairs, "columns have the same name", exact, notify)
    rows = frame.to_dict("records") if len(frame.columns) else [{} for _ in index]
    if index.names == [None] and index.dtype.kind in "iu":
        if len(index) and index.max() >= len(index):
            notify("A frame's row numbers are not in its JSON. reset_index() makes a column of them.")
        return rows
    labels = {}
    for level, name in enumerate(index.names):
        values = index.get_level_values(level).tolist()
        name = name if name is not None else "index" if index.nlevels == 1 else f"level_{level}"
        while name in labels or (rows and name in rows[0] and frame[name].tolist() != values):
            name = f"{name}_"
        labels[name] = values
    return [{name: values[at] for name, values in labels.items()} | row for at, row in enumerate(rows)]
