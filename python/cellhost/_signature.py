"""A function's schema and the check of its arguments, from its hints and its docstring."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Annotated, Any, get_origin, get_type_hints

import docstring_parser
from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import NotRequired, TypedDict

from ._errors import CellhostError

Parameter = inspect.Parameter


class Signature:
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        try:
            signature = inspect.signature(function)
        except ValueError:
            raise CellhostError("invalid_option", f"{name} has no signature. Wrap it in a function.") from None
        self._name, self._source = name, _source_of(function)
        self._returns = self._resolve(signature.return_annotation)
        # What a partial has bound is not the cell's to choose.
        bound = getattr(inspect.unwrap(function), "keywords", {})
        every = [each for each in signature.parameters.values() if each.name not in bound]
        self._bound = bound
        self._parameters = [each for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        takes_more = any(each.kind is each.VAR_KEYWORD for each in every)
        self._adapter = _adapter({each.name: self._field(each) for each in self._parameters}, takes_more)

    def describe(self) -> dict[str, Any]:
        doc = docstring_parser.parse(inspect.getdoc(self._source) or "")
        schema = self._adapter.json_schema(schema_generator=_Schema)
        properties = schema.setdefault("properties", {})
        for each in doc.params:
            if each.description and each.arg_name in properties:
                properties[each.arg_name].setdefault("description", each.description)
        for each in self._parameters:
            if type(each.default) in (str, int, bool, type(None)) or (
                type(each.default) is float and each.default < 1e308
            ):
                properties[each.name]["default"] = each.default
        returns = doc.returns and doc.returns.description and f"Returns: {doc.returns.description}"
        description = "\n".join(filter(None, [(doc.description or "").strip(), returns]))
        return {"description": description, "input_schema": schema, "output_schema": self._output_schema()}

    def bind(self, args: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The arguments as the hints want them: by position, and by name."""
        try:
            checked = self._adapter.validate_python(args, by_name=True)
        except ValidationError as error:
            problems = (f'"{".".join(map(str, each["loc"]))}": {each["msg"]}' for each in error.errors()[:5])
            message = f"{self._name} was given invalid arguments: {'; '.join(problems)}."
            raise CellhostError("invalid_argument", message) from None
        named = {name: value for name, value in checked.items() if name not in self._bound}
        positional = [each for each in self._parameters if each.kind is each.POSITIONAL_ONLY]
        return [named.pop(each.name, each.default) for each in positional], named

    def _field(self, parameter: Parameter) -> Any:
        hint, default = self._resolve(parameter.annotation), parameter.default
        if isinstance(default, FieldInfo):
            return Annotated[hint, default] if default.is_required() else NotRequired[Annotated[hint, default]]
        return hint if default is parameter.empty else NotRequired[hint if default is not None else hint | None]

    def _resolve(self, annotation: Any) -> Any:
        """A hint that is text may name a class of an enclosing function, or one that only a type checker imports."""
        holder = SimpleNamespace(__annotations__={"it": Any if annotation is Parameter.empty else annotation})
        scope = getattr(self._source, "__globals__", None) or vars(sys.modules.get(self._source.__module__, sys))
        for local in (dict, _classes_on_stack):
            with suppress(NameError, AttributeError):
                return get_type_hints(holder, scope, local(), include_extras=True)["it"]
        return Any

    def _output_schema(self) -> dict[str, Any] | None:
        adapter = _adapter({"it": self._returns}, False)
        whole = adapter.json_schema(mode="serialization", schema_generator=_Schema)
        return {**whole["properties"]["it"], **({"$defs": whole["$defs"]} if "$defs" in whole else {})} or None


class _Schema(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012 - pydantic's own attribute

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def _get_alias_name(self, field: Any, name: str) -> str:
        """A result has the names that its models validate."""
        return super()._get_alias_name({**field, "serialization_alias": field.get("validation_alias", name)}, name)  # pyright: ignore[reportArgumentType]

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {"description": f"A {schema['cls'].__name__}."} if "cls" in schema else {}


def _adapter(fields: dict[str, Any], takes_more: bool) -> TypeAdapter[dict[str, Any]]:
    arguments: Any = TypedDict("arguments", fields)  # pyright: ignore
    arguments.__pydantic_config__ = ConfigDict(arbitrary_types_allowed=True, extra="allow" if takes_more else "forbid")
    return TypeAdapter(arguments)


def _source_of(function: Any) -> Any:
    inner = inspect.unwrap(function)
    if isinstance(inner, functools.partial):
        return _source_of(inner.func)
    return inner if inspect.isroutine(inner) or inspect.isclass(inner) or not inner.__call__.__doc__ else inner.__call__


def _classes_on_stack() -> dict[str, Any]:
    scopes = (each.frame.f_locals for each in reversed(inspect.stack(0)))
    return {name: it for scope in scopes for name, it in scope.items() if inspect.isclass(it) or get_origin(it)}
