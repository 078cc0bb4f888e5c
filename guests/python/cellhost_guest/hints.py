"""The next move after errors that models often meet. The host adds those that depend on the sandbox or the project."""

from __future__ import annotations

import re
import sys

INSTALLS = re.compile(r"\bpip[\d.]*\W+install\b")


def for_error(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name:
        if error.name in sys.stdlib_module_names:
            return "This Python was built without it."
        # A library may use words of its own, and the host goes by Python's.
        return "" if "No module named" in str(error) else f"No module named {error.name!r}."
    if isinstance(error, SyntaxError) and INSTALLS.match((error.text or "").strip().removeprefix("python -m ")):
        return 'To install a package, use install_packages(["name"]).'
    if isinstance(error, EOFError) and "reading a line" in str(error):
        return "Nobody can type into a cell."
    return ""
