"""Sentences for the model, which go out with the running cell's result."""

MAX_NOTICES = 20

_pending: list[str] = []
_failures: list[dict[str, str]] = []


def add(notice: str) -> None:
    if notice not in _pending and len(_pending) < MAX_NOTICES:
        _pending.append(notice)


def add_failure(command: str, output: str) -> None:
    """The host looks at a command that failed, and says if the sandbox was the cause."""
    _failures[:] = [*_failures[-4:], {"command": command[:2000], "output": output}]


def take_failures() -> list[dict[str, str]]:
    taken = _failures[:]
    _failures.clear()
    return taken


def take() -> list[str]:
    taken = _pending[:]
    _pending.clear()
    return taken
