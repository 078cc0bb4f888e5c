"""polars' frames and series as tagged values, in Arrow's format."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any

import polars

from .plain import NotJson


def take_apart(item: Any) -> tuple[str, object]:
    if isinstance(item, polars.Series):
        return "polars.Series", item.to_frame()
    if not isinstance(item, polars.DataFrame):
        raise NotJson(f"a value of type {type(item).__name__} cannot cross. Collect it into a DataFrame")
    if polars.Object in item.dtypes:
        raise NotJson("a polars column of objects cannot cross")
    file = io.BytesIO()
    item.write_ipc(file)
    return "polars.DataFrame", file.getvalue()


MAKERS: dict[str, Callable[[Any], object]] = {
    "DataFrame": lambda data: polars.read_ipc(io.BytesIO(data)),
    "Series": lambda frame: frame.to_series(),
}
