"""pandas' frames, series, indexes and scalars as tagged values. A frame crosses column by column, with no pyarrow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy
import pandas
from pandas.tseries.frequencies import to_offset

from .plain import NotJson
from .tagged import listed


def take_apart(item: Any) -> tuple[str, object]:
    name, parts = _parts(item)
    return f"pandas.{name}", parts


def _parts(item: Any) -> tuple[str, object]:
    if item is pandas.NA or item is pandas.NaT:
        return "NA" if item is pandas.NA else "NaT", None
    if isinstance(item, pandas.DataFrame):
        data = [_values(column) for _, column in item.items()]
        return "DataFrame", {"columns": item.columns, "index": item.index, "data": data, "attrs": item.attrs}
    if isinstance(item, pandas.Series):
        return "Series", {"name": item.name, "index": item.index, "data": _values(item), "attrs": item.attrs}
    if isinstance(item, pandas.RangeIndex):
        return "RangeIndex", [item.start, item.stop, item.step, item.name]
    if isinstance(item, pandas.MultiIndex):
        return "MultiIndex", [list(item.levels), [numpy.asarray(codes) for codes in item.codes], list(item.names)]
    if isinstance(item, pandas.Index):
        freq = None if isinstance(item, pandas.PeriodIndex) else getattr(item, "freqstr", None)
        if freq and not _is_named(item):
            raise NotJson(f"an index with its own calendar cannot cross ({freq}). Set the index's freq to None")
        return "Index", {"name": item.name, "data": _values(item), "freq": freq}
    if isinstance(item, pandas.Categorical):
        return "Categorical", [item.codes, item.categories, item.ordered]
    if isinstance(item, pandas.api.extensions.ExtensionArray):
        return _extension(item)
    if isinstance(item, pandas.Timestamp):
        # The text is for schemas, which know no more of it.
        return "Timestamp", [item.isoformat(), item.asm8, item.to_pydatetime(warn=False) if item.tz else None]
    if isinstance(item, pandas.Timedelta):
        return "Timedelta", item.asm8
    if isinstance(item, pandas.Period):
        return "Period", [item.ordinal, item.freqstr]
    if isinstance(item, pandas.Interval):
        return "Interval", [item.left, item.right, item.closed]
    raise NotJson(f"a value of type {type(item).__name__} cannot cross. Convert it to a DataFrame or a Series")


def _is_named(index: Any) -> bool:
    """Whether the name of its frequency says all, which it does not of holidays, a week's days or opening hours."""
    try:
        return to_offset(index.freqstr) == index.freq
    except ValueError:
        return False


def _values(column: Any) -> object:
    return column.to_numpy() if isinstance(column.dtype, numpy.dtype) else column.array


def _extension(array: Any) -> tuple[str, object]:
    dtype = array.dtype
    if isinstance(dtype, pandas.DatetimeTZDtype):
        # A time in the zone stands for the zone.
        return "zoned", [array.tz_convert(None).to_numpy(), pandas.Timestamp("2000", tz=dtype.tz).to_pydatetime()]
    if isinstance(dtype, pandas.ArrowDtype) and dtype.name == "string[pyarrow]":
        return "arrowStrings", array.to_numpy(object, na_value=None).tolist()
    if isinstance(dtype, pandas.ArrowDtype) and dtype.name.startswith("decimal"):
        kind = dtype.pyarrow_dtype
        return "arrowDecimals", [kind.bit_width, kind.precision, kind.scale, array.__arrow_array__().to_pylist()]
    try:
        pandas.api.types.pandas_dtype(str(dtype))
    except (TypeError, NotImplementedError):
        raise NotJson(f"a column of {dtype} cannot cross. Convert it with astype(object)") from None
    if isinstance(dtype, pandas.StringDtype):
        return "array", [str(dtype), array.to_numpy(object, na_value=None).tolist()]
    if type(array).__name__ in ("IntegerArray", "FloatingArray", "BooleanArray"):
        return "masked", [array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0)), array.isna()]
    return "array", [str(dtype), list(array)]


def _series(data: Any, **options: Any) -> Any:
    """Without the dtype, pandas would infer another for a column of objects."""
    return pandas.Series(data, dtype=data.dtype, copy=False, **options)


def _with_attrs(made: Any, parts: dict[str, Any]) -> object:
    made.attrs = parts["attrs"]
    return made


def _frame(parts: dict[str, Any]) -> object:
    columns = dict(enumerate(map(_series, listed(parts["data"]))))
    frame = pandas.DataFrame(columns, copy=False) if columns else pandas.DataFrame(index=parts["index"])
    frame.index, frame.columns = parts["index"], parts["columns"]
    return _with_attrs(frame, parts)


def _index(parts: dict[str, Any]) -> object:
    index: Any = pandas.Index(parts["data"], dtype=parts["data"].dtype, name=parts["name"], tupleize_cols=False)
    try:
        return type(index)(index, freq=parts["freq"]) if parts["freq"] else index
    except ValueError:  # Another release of pandas names it otherwise.
        return index


def _masked(parts: list[Any]) -> object:
    name = {"b": "BooleanArray", "f": "FloatingArray"}.get(parts[0].dtype.kind, "IntegerArray")
    return getattr(pandas.arrays, name)(*parts)


def _array(parts: list[Any]) -> object:
    # Before pandas 3, "str" would make text of a missing value.
    is_unknown = isinstance(pandas.api.types.pandas_dtype(parts[0]), numpy.dtype) and parts[0] == "str"
    return numpy.array(listed(parts[1]), object) if is_unknown else pandas.array(listed(parts[1]), dtype=parts[0])


def _arrow_decimals(parts: list[Any]) -> object:
    bits, precision, scale, items = listed(parts)
    kind = getattr(__import__("pyarrow"), f"decimal{int(bits)}")(precision, scale)
    return pandas.array(listed(items), pandas.ArrowDtype(kind))


def _zoned(utc: Any, sample: Any) -> object:
    return utc if sample is None else utc.tz_localize("UTC").tz_convert(sample.tzinfo)


MAKERS: dict[str, Callable[[Any], object]] = {
    "NA": lambda _: pandas.NA,
    "NaT": lambda _: pandas.NaT,
    "DataFrame": _frame,
    "Series": lambda parts: _with_attrs(_series(parts["data"], index=parts["index"], name=parts["name"]), parts),
    "RangeIndex": lambda parts: pandas.RangeIndex(*listed(parts)[:3], name=parts[3]),
    "MultiIndex": lambda parts: pandas.MultiIndex(parts[0], parts[1], names=parts[2]),
    "Index": _index,
    "Categorical": lambda parts: pandas.Categorical.from_codes(*listed(parts)),
    "zoned": lambda parts: _zoned(pandas.array(parts[0]), parts[1]),
    "masked": _masked,
    "arrowStrings": lambda items: pandas.array(listed(items), pandas.ArrowDtype(__import__("pyarrow").string())),
    "arrowDecimals": _arrow_decimals,
    "array": _array,
    "Timestamp": lambda parts: _zoned(pandas.Timestamp(parts[1]), parts[2]),
    "Timedelta": pandas.Timedelta,
    "Period": lambda parts: pandas.Period(ordinal=parts[0], freq=parts[1]),
    "Interval": lambda parts: pandas.Interval(*listed(parts)),
}
