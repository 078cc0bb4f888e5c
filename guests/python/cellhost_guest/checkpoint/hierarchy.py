"""What a class knows of others, outside its attributes: its subclasses, and what is registered with an ABC."""

import _abc  # pyright: ignore[reportMissingImports]
from abc import ABCMeta
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from weakref import ref

from .. import registrations
from .reduction import type_name
from .references import is_importable

Registration = tuple[ref[type], ref[type]]
subclasses_of: Callable[[type], list[type]] = type.__subclasses__


def capture_registrations() -> dict[str, Callable[[], object]]:
    """An ABC that is saved by value has its own with it."""
    by_kind: dict[type, list[type]] = {}
    for kind, virtual in _alive(registrations.noted):
        if is_importable(kind):
            by_kind.setdefault(kind, []).append(virtual)
    return {
        f"what was registered with {type_name(kind)}": partial(register, kind, virtuals)
        for kind, virtuals in by_kind.items()
    }


def register(kind: type, virtuals: list[type]) -> None:
    registrations.register(kind, *virtuals)


def reset_registrations(wanted: list[Registration]) -> None:
    """Makes these the user's only ones. An ABC can forget only all that it has, and others have cached its answers."""
    if registrations.noted == wanted:
        return
    unwanted = _alive(pair for pair in registrations.noted if pair not in wanted)
    registered = [(kind, each()) for kind in dict(unwanted) for each in _abc._get_dump(kind)[0]]
    for kind in dict(unwanted):
        _abc._reset_registry(kind)
    for kind in _all_classes():
        if isinstance(kind, ABCMeta) and "_abc_impl" in vars(kind):
            _abc._reset_caches(kind)
    for kind, virtual in (*registered, *_alive(wanted)):
        if virtual is not None and (kind, virtual) not in unwanted:
            _abc._abc_register(kind, virtual)
    registrations.noted[:] = wanted


def capture_subclasses(kinds: Iterable[type]) -> dict[str, list[str]]:
    """By name, so that a class which only awaits collection is not saved."""
    return {type_name(kind): list(map(type_name, found)) for kind in kinds if (found := subclasses_of(kind))}


def order_subclasses(saved: dict[str, list[str]]) -> list[str]:
    """A restore makes classes as it meets them. Gives the labels of the lists that are still not as they were."""
    different = []
    for kind in _all_classes() if saved else ():
        if not (names := saved.get(type_name(kind))):
            continue
        places = {name: place for place, name in enumerate(names)}  # Of a redefined class, the last counts.
        wanted = sorted(subclasses_of(kind), key=lambda each, places=places: places.get(type_name(each), -1))
        for each in wanted if wanted != subclasses_of(kind) else ():
            with suppress(TypeError):
                type.__setattr__(each, "__bases__", each.__bases__)  # This moves it to the end.
    for kind in _all_classes() if saved else ():
        names = saved.get(type_name(kind))
        if names and _last_of_each(names) != _last_of_each(map(type_name, subclasses_of(kind))):
            different.append(subclasses_label(kind))
    return different


def subclasses_label(kind: type) -> str:
    return f"{type_name(kind).removeprefix('__main__.')}.__subclasses__()"


def _last_of_each(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(reversed(list(names))))


def _alive(pairs: Iterable[Registration]) -> list[tuple[type, type]]:
    found = ((kind(), virtual()) for kind, virtual in pairs)
    return [(kind, virtual) for kind, virtual in found if kind is not None and virtual is not None]


def _all_classes() -> list[type]:
    found: dict[int, type] = {}
    pending: list[type] = [object]
    for kind in pending:
        if id(kind) not in found:
            found[id(kind)] = kind
            pending += subclasses_of(kind)
    return list(found.values())
