"""What the user's code assigned to attributes of libraries and their classes, as in `string.fee = 1` or a monkey patch.

An import brings such an object back as it was at first, and nothing in it tells a cell's change from the module's
own. So the text of cells and modules suggests where to look, and what is saved is the value that is there now.
"""

import sys
from collections.abc import Callable
from functools import partial, reduce

from .. import sources
from ..workspace_modules import current_editions
from . import baselines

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


def assign(root: object, target: str, value: object) -> None:
    holder, name = _place(root, target)
    if getattr(holder, name, assign) is not value:
        setattr(holder, name, value)
    _restored[target] = root


def _place(root: object, target: str) -> tuple[object, str]:
    _, *owners, name = target.split(".")
    return reduce(getattr, owners, root), name
