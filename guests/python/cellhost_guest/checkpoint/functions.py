"""Functions by value, bound to the globals they had, and the wrappers that Python puts around them."""

import functools
import sys
from types import CellType, CodeType, FunctionType, MethodType

from .reduction import Reduction, Step
from .references import is_importable, is_installed, module_globals

_ATTRIBUTES = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__")


def reduce_function(function: FunctionType) -> Reduction:
    if is_importable(function):
        return NotImplemented
    # Python 3.14 computes annotations on demand, and asking for them would run the user's expressions.
    annotations = "__annotate__" if getattr(function, "__annotate__", None) else "__annotations__"
    names = (*_ATTRIBUTES, annotations, "__type_params__")
    state = {name: getattr(function, name) for name in names if hasattr(function, name)}
    arguments = (function.__code__, _globals_of(function), function.__closure__)
    return make_function, arguments, state, None, None, set_attributes


def _globals_of(function: FunctionType) -> object:
    name = function.__globals__.get("__name__")
    module = sys.modules.get(name) if isinstance(name, str) else None
    if name != "__main__" and getattr(module, "__dict__", None) is function.__globals__:
        return Step(module_globals, (module,))
    return function.__globals__


def make_function(code: CodeType, scope: dict[str, object], closure: tuple[CellType, ...] | None) -> FunctionType:
    return FunctionType(code, scope, None, None, closure)


def set_attributes(target: object, attributes: dict[str, object]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def reduce_cell(cell: CellType) -> Reduction:
    """A cell is filled after it is made, so that a closure can hold itself."""
    try:
        contents = cell.cell_contents
    except ValueError:
        return make_cell, ()
    return make_cell, (), {"cell_contents": contents}, None, None, set_attributes


def make_cell() -> CellType:
    return CellType()


def reduce_method(method: MethodType) -> Reduction:
    """Pickle would look the method up by name, and find another if the class has changed since."""
    owner, function = method.__self__, method.__func__
    kind = owner if isinstance(owner, type) else type(owner)
    of_library = is_importable(kind) and is_installed(kind.__module__)
    if of_library and getattr(owner, getattr(function, "__name__", ""), None) == method:
        return NotImplemented
    return MethodType, (function, owner)


def reduce_wrapper(wrapper: staticmethod | classmethod) -> Reduction:
    return make_descriptor, (type(wrapper), wrapper.__func__), _own_attributes(wrapper)


def reduce_property(value: property) -> Reduction:
    return make_descriptor, (type(value), value.fget, value.fset, value.fdel, value.__doc__), _own_attributes(value)


def make_descriptor(kind: type, *arguments: object) -> object:
    base = next(base for base in (property, staticmethod, classmethod) if issubclass(kind, base))
    descriptor = base.__new__(kind, *arguments)
    base.__init__(descriptor, *arguments)  # pyright: ignore[reportArgumentType]
    return descriptor


def reduce_cached_property(value: functools.cached_property) -> Reduction:
    """Before Python 3.12 it holds a lock."""
    return functools.cached_property, (value.func,), {"attrname": value.attrname}


def reduce_lru_cache(cached: functools._lru_cache_wrapper) -> Reduction:
    if is_importable(cached):
        return NotImplemented
    state = {name: value for name, value in vars(cached).items() if name != "cache_parameters"}
    return make_lru_cache, (cached.__wrapped__, cached.cache_parameters()), state


def make_lru_cache(function: FunctionType, parameters: dict) -> object:
    return functools.lru_cache(**parameters)(function)


def _own_attributes(value: object) -> dict[str, object] | None:
    return getattr(value, "__dict__", None) or None
