"""Classes by value. They are rebuilt attribute by attribute, so no metaclass or `__init_subclass__` runs again."""

import _abc  # pyright: ignore[reportMissingImports]
import abc
import gc
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType

from .reduction import PYTHON, Reduction, Step, Unloadable, Unsaveable
from .references import is_importable

_HEAP_TYPE = 1 << 9
_IMMUTABLE_TYPE = 1 << 8
_REMADE = ("_abc_impl", "__slotnames__")
_CODE = (FunctionType, staticmethod, classmethod, property)


def is_native(kind: type) -> bool:
    """Whether a class is written in C, so that its instances may hold more than their attributes."""
    if not kind.__flags__ & _HEAP_TYPE or kind.__flags__ & _IMMUTABLE_TYPE:
        return True
    new, init = vars(kind).get("__new__"), vars(kind).get("__init__")
    return getattr(new, "__self__", None) is kind or getattr(init, "__objclass__", None) is kind


def reduce_class(kind: type, last: Step | None) -> Reduction:
    """`last` runs once the class is filled."""
    meta = type(kind)
    if is_native(kind) or any(is_native(base) for base in type.mro(meta) if base not in (type, object)):
        raise Unsaveable(f"the class {kind.__qualname__}, which compiled code made")
    layout = {name: value for name, value in vars(kind).items() if _is_layout(value, kind)}
    attributes = {name: value for name, value in vars(kind).items() if name not in layout and name not in _REMADE}
    # Methods come first, because an instance among the other attributes may need its `__hash__` or `__setstate__`.
    code = {name: attributes.pop(name) for name, value in list(attributes.items()) if isinstance(value, _CODE)}
    order = [name for name in vars(kind) if name in code or name in attributes]
    virtual = [ref() for ref in _abc._get_dump(kind)[0]] if "_abc_impl" in vars(kind) else []
    python = None if _is_portable(meta) else PYTHON
    arguments = ([], meta, kind.__name__, kind.__qualname__, kind.__bases__, tuple(layout), order, python)
    steps = (Step(fill_class, (kind, code)), Step(fill_class, (kind, attributes)), virtual, last)
    return make_class, arguments, steps, None, None, finish_class


def _is_layout(value: object, kind: type) -> bool:
    """Slots, `__dict__` and `__weakref__`: what only the making of a class can give it."""
    if not isinstance(value, MemberDescriptorType | GetSetDescriptorType):
        return False
    # Since Python 3.15 all classes share the last two, which claim to be `object`'s.
    is_shared = value.__objclass__ is object and value.__name__ in ("__dict__", "__weakref__")
    return is_shared or value.__objclass__ is kind


def _is_portable(meta: type) -> bool:
    """The attributes that a library's metaclass leaves on a class mean something to that version of it only."""
    return all(base in (abc.ABCMeta, type, object) or not is_importable(base) for base in meta.__mro__)


def make_class(
    made: list[type],
    meta: type[type],
    name: str,
    qualname: str,
    bases: tuple[type, ...],
    slots: tuple[str, ...],
    order: list[str],
    python: tuple[str, bytes] | None,
) -> type:
    # Pickle makes an object twice when its arguments lead back to it, as a base's list of subclasses does.
    if made:
        return made[0]
    if python not in (None, PYTHON):
        raise Unloadable(f"the class {name} was built by {meta.__name__} of Python {python[0]}, not {PYTHON[0]}")
    # Placeholders keep the order of the attributes, and hide nothing that loading may need from a base.
    body: dict[str, object] = {key: None for key in order if not key.startswith("_") and not _inherited(key, bases)}
    body["__qualname__"] = qualname
    if slots not in (("__dict__",), ("__dict__", "__weakref__")):
        body["__slots__"] = slots
    kind = _without_init_subclass(meta, name, bases, body)
    if "__slots__" in body:
        type.__delattr__(kind, "__slots__")
    if isinstance(kind, abc.ABCMeta):
        _abc._abc_init(kind)
    made.append(kind)
    return kind


def _inherited(name: str, bases: tuple[type, ...]) -> bool:
    return any(name in vars(ancestor) for base in bases for ancestor in base.__mro__)


def _without_init_subclass(meta: type[type], name: str, bases: tuple[type, ...], body: dict[str, object]) -> type:
    ancestors = {ancestor for base in bases for ancestor in base.__mro__ if not is_native(ancestor)}
    hooks = {base: vars(base)["__init_subclass__"] for base in ancestors if "__init_subclass__" in vars(base)}
    for base in hooks:
        type.__setattr__(base, "__init_subclass__", classmethod(lambda _: None))
    try:
        return type.__new__(meta, name, bases, body)
    finally:
        for base, hook in hooks.items():
            type.__setattr__(base, "__init_subclass__", hook)


def fill_class(kind: type, attributes: dict[str, object]) -> type:
    for name, value in attributes.items():
        type.__setattr__(kind, name, value)
    return kind


def finish_class(kind: type, steps: tuple) -> None:
    for virtual in steps[2]:
        _abc._abc_register(kind, virtual)


def reduce_getset(descriptor: GetSetDescriptorType) -> Reduction:
    return class_attribute, (descriptor.__objclass__, descriptor.__name__)


def class_attribute(kind: type, name: str) -> object:
    if kind is object and name not in vars(object):  # One that all classes share.
        kind = type("Plain", (), {})
    return vars(kind)[name]


def mapping_behind(view: object) -> dict:
    """The mapping that a `mappingproxy` or a dict's view shows."""
    return gc.get_referents(view)[0]


def class_dict(kind: type) -> dict:
    return mapping_behind(vars(kind))
