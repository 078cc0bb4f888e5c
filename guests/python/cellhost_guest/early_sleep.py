"""Puts a new standby to sleep before it runs the handlers that libraries gave to `os.register_at_fork`.

They would copy a few hundred pages after every cell, and most standbys are never woken. Handlers run in the order in
which they were registered, so this module is imported first.
"""

import _signal as signal  # pyright: ignore[reportMissingImports] - `signal` turns every mask into enums, slowly
import os
from _thread import get_ident

# The thread that is forking a standby. Another may fork for a cell at the same moment.
thread = 0


def _until_woken() -> None:
    if thread == get_ident():
        signal.raise_signal(signal.sigwait([signal.SIGRTMAX]))  # It is blocked, and stays for the standby's own wait.


os.register_at_fork(after_in_child=_until_woken)
