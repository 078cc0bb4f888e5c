"""Values of the standard library that pickle cannot save, or saves by a name that a fresh session lacks."""

import ast
import gc
import sys
import weakref
from collections import deque
from collections.abc import Callable
from itertools import islice
from types import MappingProxyType
from typing import Any

from .classes import mapping_behind
from .reduction import Reduction, Unloadable, Unsaveable, type_name
from .references import is_importable


def _is_named_in_library(value: Any) -> bool:
    return value.__module__ != "__main__" and getattr(sys.modules.get(value.__module__), value.__name__, None) is value


def _type_parameter(value: Any) -> Reduction:
    if _is_named_in_library(value):
        return NotImplemented
    options = {name: getattr(value, f"__{name}__", None) for name in ("bound", "covariant", "contravariant")}
    options["infer_variance"] = getattr(value, "__infer_variance__", None)
    options = {name: option for name, option in options.items() if option}
    if hasattr(value, "has_default") and value.has_default():
        options["default"] = value.__default__
    return construct, (type(value), (value.__name__, *getattr(value, "__constraints__", ())), options)


def _type_alias(value: Any) -> Reduction:
    if _is_named_in_library(value):
        return NotImplemented
    return construct, (type(value), (value.__name__, value.__value__), {"type_params": value.__type_params__})


def _new_type(value: Any) -> Reduction:
    return NotImplemented if is_importable(value) else (type(value), (value.__name__, value.__supertype__), vars(value))


def _forward_reference(value: Any) -> Reduction:
    """Its text is compiled again, which any version of Python can do."""
    return construct, (type(value), (value.__forward_arg__,), {"module": value.__forward_module__})


def construct(kind: type, arguments: tuple, options: dict[str, object]) -> object:
    return kind(*arguments, **options)


def _weak_reference(reference: weakref.ref) -> Reduction:
    target = reference()
    if reference.__callback__ is not None:
        raise Unsaveable("a weak reference with a callback")
    return (dead_reference, ()) if target is None else (weakref.ref, (target,))


def dead_reference() -> weakref.ref:
    return weakref.ref(set())


class _Unwrapper:
    def __add__(self, target: object) -> object:
        return target


def _weak_proxy(proxy: Any) -> Reduction:
    """A proxy passes every question on, and its target shows only as the operand that it hands to an operator."""
    if gc.get_referents(proxy):
        raise Unsaveable("a weak reference with a callback")
    try:
        return weakref.proxy, (type(proxy).__radd__(proxy, _Unwrapper()),)
    except ReferenceError:
        return dead_proxy, ()


def dead_proxy() -> object:
    return weakref.proxy(set())


def _dict_iterator(method: Callable, start: Callable) -> Callable[[Any], Reduction]:
    """Pickle would make a list of what is left, which no longer follows the dict."""

    def reduce(iterator: Any) -> Reduction:
        left = iterator.__length_hint__()
        mapping = mapping_behind(iterator) if left else None
        return (resume_iterator, (start, method, mapping, len(mapping), left)) if mapping else NotImplemented

    return reduce


def resume_iterator(start: Callable, method: Callable, mapping: dict, length: int, left: int) -> object:
    if len(mapping) != length:
        raise Unloadable("it is an iterator over a dict that holds it")
    iterator = start(method(mapping))
    deque(islice(iterator, length - left), 0)
    return iterator


def _weak_mapping(mapping: Any) -> Reduction:
    return type(mapping), (), None, None, iter(list(mapping.items()))


def _count(counter: Any) -> Reduction:
    """Python 3.14 no longer pickles one, and only its text tells where it is."""
    if sys.version_info < (3, 14):
        return NotImplemented
    return type(counter), ast.literal_eval(f"{repr(counter).removeprefix('count')[:-1]},)")


def _sentinel(value: Any) -> Reduction:
    if _is_named_in_library(value):
        return NotImplemented
    return construct, (type(value), (value.__name__,), {"repr": repr(value)})


def _lazy_import(value: object) -> Reduction:
    """Saving it must not run the import. One that takes a name from another refers to that one."""
    base, attribute = value, None
    while type((parts := gc.get_referents(base))[0]) is type(value):
        base, attribute = parts[0], attribute or parts[1]
    module, *names = (part for part in parts if type(part) in (str, tuple))
    if names:
        return import_lazily, (f"from {module} import {attribute} as found", "found")
    return import_lazily, (f"import {module} as found", "found") if attribute else (
        f"import {module}",
        module.split(".")[0],
    )


def import_lazily(statement: str, name: str) -> object:
    scope: dict[str, object] = {"__name__": "__main__"}
    exec(f"lazy {statement}" if sys.version_info >= (3, 15) else statement, scope)
    return scope[name]


def _mapping_proxy(proxy: MappingProxyType) -> Reduction:
    return MappingProxyType, (mapping_behind(proxy),)


def _view(method: Callable) -> Callable[[object], Reduction]:
    return lambda view: (method, (mapping_behind(view),))


RULES: dict[str, Callable[[Any], Reduction]] = {
    "typing.TypeVar": _type_parameter,
    "typing.TypeVarTuple": _type_parameter,
    "typing.ParamSpec": _type_parameter,
    "typing.TypeAliasType": _type_alias,
    "typing.NewType": _new_type,
    "typing.ForwardRef": _forward_reference,
    "annotationlib.ForwardRef": _forward_reference,
    "weakref.ReferenceType": _weak_reference,
    "builtins.weakref": _weak_reference,
    "weakref.ProxyType": _weak_proxy,
    "weakref.CallableProxyType": _weak_proxy,
    "weakref.WeakKeyDictionary": _weak_mapping,
    "weakref.WeakValueDictionary": _weak_mapping,
    "builtins.sentinel": _sentinel,
    "builtins.lazy_import": _lazy_import,
    "itertools.count": _count,
    "builtins.mappingproxy": _mapping_proxy,
    "builtins.dict_keys": _view(dict.keys),
    "builtins.dict_values": _view(dict.values),
    "builtins.dict_items": _view(dict.items),
    **{
        type_name(type(start(method({})))): _dict_iterator(method, start)
        for method in (dict.keys, dict.values, dict.items)
        for start in (iter, reversed)
    },
}
