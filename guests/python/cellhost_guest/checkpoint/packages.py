"""Names the libraries in which calls may have set something that a checkpoint cannot see."""

import sys

from .. import imports, sources
from ..workspace_modules import current_editions, is_loaded
from . import places
from .modules import listed

# Those of Python's own modules that calls change, beyond what `settings` keeps.
_STATEFUL = frozenset(("atexit", "contextvars", "faulthandler", "mimetypes", "signal", "tracemalloc"))
_STATELESS = {"tools", "IPython", "cellhost_guest", "__main__", "typing_extensions"}
# `settings` keeps their usual options, or they have none.
_KNOWN = frozenset(
    (
        *("altair", "attr", "attrs", "bs4", "docx", "duckdb", "httpx", "jinja2", "lxml", "matplotlib", "mpmath"),
        *("networkx", "numba", "numpy", "openpyxl", "pandas", "PIL", "plotly", "polars", "pyarrow", "pydantic"),
        *("requests", "scipy", "seaborn", "sklearn", "sqlalchemy", "statsmodels", "sympy", "torch", "tqdm", "xarray"),
        *("xgboost", "yaml"),
    )
)


def imported() -> list[str]:
    """By cells and the workspace's modules themselves, and not by another library."""
    own = {name.partition(".")[0] for name in current_editions()} | _STATELESS
    loaded = (name for name in sources.IMPORTED if name not in own and getattr(sys.modules.get(name), "__spec__", None))
    # Such as one that `spec_from_file_location` loaded, which leaves no baseline.
    unseen = {name for name, file in places.own_files() if not is_loaded(name) and imports.is_users(file)}
    return sorted(unseen | {name for name in loaded if name in _STATEFUL or name not in sys.stdlib_module_names})


def notices(names: list[str], lead: str) -> list[str]:
    """`lead` says what became of state inside a library."""
    unknown = [name for name in names if name not in _KNOWN]
    insides = [listed(unknown)] if unknown else []
    if len(unknown) < len(names):
        insides.append(f"{'other ' * bool(unknown)}libraries, apart from their usual options and seeds")
    return [f"{lead} {', or inside '.join(insides)}."] if insides else []
