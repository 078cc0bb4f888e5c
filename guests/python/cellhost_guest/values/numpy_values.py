"""numpy's arrays and scalars as tagged values."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any

import numpy
from numpy.lib import format

from .plain import NotJson
from .tagged import listed

# Text stays text, so that the host can mask it.
NUMERIC_KINDS = "biufcmM"


def take_apart(item: Any) -> tuple[str, object]:
    if isinstance(item, numpy.generic):
        has_twin = item.dtype.kind in "biufcSU" and not isinstance(item.item(), numpy.generic)
        return ("", item.item()) if has_twin else ("numpy.scalar", numpy.asarray(item))
    if type(item) not in (numpy.ndarray, numpy.memmap):
        raise NotJson(f"a value of type {type(item).__name__} cannot cross. Convert it to a plain array")
    if item.dtype.kind in NUMERIC_KINDS:
        file = io.BytesIO()
        numpy.save(file, item, allow_pickle=False)
        return "numpy.npy", file.getvalue()
    dtype = "T" if item.dtype.kind == "T" else format.dtype_to_descr(item.dtype)
    return "numpy.array", {"dtype": dtype, "shape": list(item.shape), "items": item.ravel().tolist()}


def _array(parts: dict[str, Any]) -> object:
    items, dtype = listed(parts["items"]), format.descr_to_dtype(parts["dtype"])
    # `numpy.array` would take a list among the objects for a further dimension.
    flat = numpy.fromiter(items, dtype, len(items)) if dtype.kind == "O" else numpy.array(_flat(items), dtype)
    return flat.reshape(listed(parts["shape"]))


def _flat(items: list[Any]) -> list[Any]:
    if range in map(type, items):
        raise TypeError("an item was expected")
    return items


MAKERS: dict[str, Callable[[Any], object]] = {
    "npy": lambda data: numpy.load(io.BytesIO(data), allow_pickle=False),
    "array": _array,
    "scalar": lambda array: array[()],
}
