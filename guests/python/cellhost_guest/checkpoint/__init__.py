"""Saves a session's variables as one pickled object graph, and restores them in a fresh guest.

A checkpoint names the functions that rebuild its values, in this package. Their names and parameters are part of the
stored format.
"""

import sys

from . import process


def mark_start() -> None:
    """Notes the folder, path and environment before any cell, so that checkpoints hold only what cells changed."""
    process.mark_start()


def preload() -> None:
    """Imports the rest of the package, out of reach of a `pickle.py` or `struct.py` in the workspace."""
    if f"{__name__}.rewinding" in sys.modules:
        return
    path = sys.path
    sys.path = process.standard_path()
    try:
        from . import loading, rewinding, saving  # noqa: F401
    finally:
        sys.path = path


def save(namespace: dict[str, object], spool: str, known: set[str]) -> dict[str, object]:
    """Gives `root`, `parts` and `skipped`, and writes to `spool` each part that is not `known`."""
    preload()
    from . import saving

    return saving.save(namespace, spool, known)


def restore(namespace: dict[str, object], spool: str, root: object) -> dict[str, object]:
    """Fills `namespace`, and gives what is `lost` and the `notices`. Raises if none of it can be used."""
    preload()
    from . import loading

    return loading.restore(namespace, spool, root)


def hold(steps: list[int], present: int, code: str, max_bytes: int) -> list[int]:
    """Keeps snapshots of these steps, and says of which. `code` is that of the `present` one."""
    preload()
    from . import rewinding, snapshots

    rewinding.note_code(present, code)
    return snapshots.hold(steps, present, max_bytes)


def before_cell(code: str) -> None:
    """Notes what the cell's patches will replace, if there are snapshots to go back to."""
    if snapshots := sys.modules.get(f"{__name__}.snapshots"):
        snapshots.note_originals(code)


def rewind(step: int) -> list[str]:
    """Goes back to a snapshot, and gives the notices."""
    from . import rewinding

    return rewinding.rewind(step)
