"""What the classes in types.py are made of."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, ClassVar


class Record:
    """An object from the host. A field that the host left out is None. It can be pickled."""

    # The field and the value by which it is told from the others in a union.
    _kind: ClassVar[tuple[str, str] | None] = None

    def __init__(self, json: dict[str, Any]) -> None:
        self._json = json

    def to_json(self) -> dict[str, Any]:
        """As the protocol has it. The class takes that back."""
        return self._json

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and type(other) is type(self) and other._json == self._json

    def __repr__(self) -> str:
        fields = {
            name: each
            for kind in reversed(type(self).__mro__)
            for name, each in vars(kind).items()
            if type(each) is _Field
        }
        shown = (f"{name}={each.shown(self)!r}" for name, each in fields.items() if each.key in self._json)
        return f"{type(self).__name__}({', '.join(shown)})"


def field(key: str, *classes: str, read: Callable[[Any], object] | None = None) -> Any:
    """`classes` name those in types.py that the value, or each of its items, may be."""
    return _Field(key, classes, read)


def one_of(classes: tuple[Any, ...], json: Any) -> Any:
    """A kind that a later host has added is a bare Record."""
    fitting = (each for each in classes if not each._kind or json.get(each._kind[0]) == each._kind[1])
    return next(fitting, Record)(json)


class _Field:
    def __init__(self, key: str, classes: tuple[str, ...], read: Callable[[Any], object] | None) -> None:
        self.key, self._classes, self._read = key, classes, read

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, record: Record | None, owner: type) -> Any:
        if record is None:
            return self
        value = record._json.get(self.key)
        if value is not None and self._read:
            value = self._read(value)
        elif value is not None and self._classes:
            classes = tuple(getattr(sys.modules[f"{__package__}.types"], name) for name in self._classes)
            value = [one_of(classes, item) for item in value] if type(value) is list else one_of(classes, value)
        vars(record)[self._name] = value
        return value

    def shown(self, record: Record) -> object:
        return record._json[self.key] if self._read else getattr(record, self._name)
