"""The Python guest. It speaks docs/protocol.md and uses the standard library only."""

from . import early_sleep  # noqa: F401 - before any library
