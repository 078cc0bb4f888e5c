"""Options and values on their way to the host, and back."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from ._errors import CellhostError
from ._node import HOST
from ._values import plain, tagged


def params_of(method: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the options the protocol's names. The schema says which keys are the user's own, and those stay."""
    if not options:
        return {}
    return _renamed(options, _schema()["properties"]["requests"]["properties"][method]["properties"]["params"])


def to_tagged(value: object, what: str, *, records: bool = False) -> Any:
    return _converted(lambda: tagged.encode(value, records=records), f"{what} cannot be sent")


def to_plain(value: object, what: str) -> Any:
    """For what only takes JSON."""
    return _converted(lambda: plain.to_json(value, exact=True), f"{what} cannot be sent as JSON")


def from_tagged(value: Any, what: str) -> Any:
    return _converted(lambda: tagged.decode(value), f"{what} cannot be received")


def digest_of(encoded: Any) -> bytes:
    """Tells whether a value from `to_tagged` has changed."""
    import hashlib

    return hashlib.sha256(json.dumps(encoded).encode()).digest()


def arguments_from(args: Any) -> Any:
    if not isinstance(args, dict):
        return args
    return {name: from_tagged(value, f'The argument "{name}"') for name, value in args.items()}


def _converted(convert: Callable[[], object], failure: str) -> Any:
    try:
        return convert()
    except (plain.NotJson, RecursionError) as error:
        raise CellhostError("invalid_argument", f"{failure}: {error}.") from None


@cache
def _schema() -> dict[str, Any]:
    return json.loads((HOST / "protocol.schema.json").read_bytes())


def _renamed(value: Any, rule: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if "$ref" in rule:
        return _renamed(value, _schema()["definitions"][rule["$ref"].rpartition("/")[2]])
    kind = "object" if isinstance(value, Mapping) else "array" if isinstance(value, list | tuple) else None
    if kind and "anyOf" in rule:
        return _renamed(value, next((each for each in rule["anyOf"] if each.get("type", kind) == kind), {}))
    if kind == "array" and "items" in rule:
        return [_renamed(item, rule["items"]) for item in value]
    if isinstance(value, Mapping) and "properties" in rule:
        known = rule["properties"]
        named = {key if key in known else _camel_case(key): item for key, item in value.items() if item is not None}
        return {key: _renamed(item, known.get(key, {})) for key, item in named.items()}
    if isinstance(value, Mapping) and rule.get("additionalProperties"):
        return {key: _renamed(item, rule["additionalProperties"]) for key, item in value.items()}
    return to_plain(value, "An option") if not rule.get("type") or kind else value


def _camel_case(name: str) -> str:
    first, *rest = str(name).split("_")
    return first + "".join(map(str.capitalize, rest))
