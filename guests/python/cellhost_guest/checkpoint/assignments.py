"""What the user's code assigned to attributes of libraries and their classes, as in `string.fee = 1` or a monkey patch.

An import brings such an object back as it was at first, and nothing in it tells a cell's change from the module's
own. So the text of cells and modules suggests where to look, and what is saved is the value that is there now.
"""

import sys
from collections.abc import Callable
from functools import partial, reduce
from types import ModuleType
from typing import Any

from .. import sources
from ..workspace_modules import current_editions
from . import baselines

# A holder, the name of its attribute, and its value if it had one.
Original = tuple[object, str, tuple[object, ...]]

# The cells that made these are from before the restore, and the variable that they began with may be gone.
_restored: dict[str, object] = {}


def capture(variables: dict[str, object], is_imported: Callable[[object], bool]) -> dict[str, Callable[[], object]]:
    """The call that makes each assignment again, by its target."""
    roots = dict(_restored)
    scopes = [(vars(edition.module), edition.assigned) for edition in current_editions().values()]
    for scope, targets in (*scopes, (variables, sources.ASSIGNED)):
        for target in targets:
            name = target.partition(".")[0]
            # A function may import a module for itself.
            root = scope.get(name, sys.modules.get(name) if name in sources.IMPORTED else None)
            if root is not None and is_imported(root):
                roots[target] = root
    calls = {}
    for target, root in roots.items():
        try:
            holder, name = _place(root, target)
            value = vars(holder)[name] if isinstance(holder, type) else getattr(holder, name)
        except Exception:  # The assignment never ran, or has been taken back.
            continue
        if id(holder) not in baselines.addresses:  # Or it is among the slots of the workspace's modules.
            calls[target] = partial(assign, root, target, value)
    return calls


def before(target: str, variables: dict[str, object]) -> Original | None:
    """What a module or a class has at this target, before a cell that may assign to it."""
    first, *owners, name = target.split(".")
    holder = variables.get(first, sys.modules.get(first))
    for owner in owners:
        holder = vars(holder).get(owner) if issubclass(type(holder), ModuleType | type) else None
    if not issubclass(type(holder), ModuleType | type):
        return None
    return holder, name, (vars(holder)[name],) if name in vars(holder) else ()


def take_back(call: Any, holder: object, name: str, value: tuple[object, ...]) -> bool:
    """Puts back the original of what a call from `capture` assigns, and says whether that was all to it."""
    root, target, present = call.args
    try:
        if _place(root, target)[0] is not holder or (
            value and value[0] is present
        ):  # `+=` may have changed it in place.
            return False
        setattr(holder, name, *value) if value else delattr(holder, name)
    except (AttributeError, TypeError):
        return False
    return True


def assign(root: object, target: str, value: object) -> None:
    holder, name = _place(root, target)
    if getattr(holder, name, assign) is not value:
        setattr(holder, name, value)
    _restored[target] = root


def _place(root: object, target: str) -> tuple[object, str]:
    _, *owners, name = target.split(".")
    return reduce(getattr, owners, root), name
