"""What cells set inside modules by calling them: seeds, options, styles and registrations.

A reader is given its module, if that is loaded, and returns the call that makes the setting again, or None if there is
nothing to make. The call is saved with the variables, so it may hold a cell's functions.
"""

import operator
import os
import sys
import warnings
from _locale import LC_ALL
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from .. import sources
from . import logs, process
from .reduction import Unsaveable, describe_error
from .references import is_from_cell, is_installed

Call = Callable[[], object]


def capture() -> tuple[dict[str, Call], dict[str, str]]:
    """The calls by label, in the order in which to make them, and the reason for each setting that cannot be kept."""
    calls: dict[str, Call] = logs.capture() if "logging" in sys.modules else {}
    skipped = {}
    for label, name, read in _READERS:
        module = sys.modules.get(name)
        if module is None or not is_installed(name):
            continue
        try:
            with warnings.catch_warnings():
                # This reader alone must see the filters as they are.
                if read is not _warning_filters:
                    warnings.simplefilter("ignore")
                if call := read(module):
                    calls[label] = call
        except Unsaveable as error:
            skipped[label] = str(error)
        except Exception as error:
            skipped[label] = f"reading it raised {describe_error(error)}"
    return calls, skipped


def usual(label: str) -> Call | None:
    """The call that takes back a setting which `capture` gives only once it has been made."""
    if "logging" in sys.modules and (reset := logs.usual(label)):
        return reset
    return {
        "the locale": partial(call, "_locale", "setlocale", LC_ALL, process.start_locale),
        "the timeout of sockets": partial(call, "socket", "setdefaulttimeout", None),
        "the gradient mode of torch": partial(call, "torch", "set_grad_enabled", True),
        "the warning filters": partial(put_filters, process.start_filters),
    }.get(label)


def module_of(label: str) -> str | None:
    return "logging" if "logg" in label and " " in label else next((it[1] for it in _READERS if it[0] == label), None)


def call(module: str, path: str, /, *arguments: object, **options: object) -> None:
    operator.attrgetter(path)(import_module(module))(*arguments, **options)


def _pair(getter: str, setter: str, usual: object = None) -> Callable[[Any], Call | None]:
    def read(module: Any) -> Call | None:
        value = operator.attrgetter(getter)(module)()
        return None if type(value) is type(usual) and value == usual else partial(call, module.__name__, setter, value)

    return read


def _keywords(getter: str, setter: str) -> Callable[[Any], Call]:
    def read(module: Any) -> Call:
        options = {name: value for name, value in getattr(module, getter)().items() if value is not None}
        return partial(call, module.__name__, setter, **options)

    return read


def _registry(*paths: str) -> Callable[[Any], Call | None]:
    """The entries that cells added to a module's tables."""

    def read(module: Any) -> Call | None:
        tables = {path: operator.attrgetter(path)(module) for path in paths}
        added = {
            path: {key: value for key, value in table.items() if is_from_cell(key) or is_from_cell(value)}
            for path, table in tables.items()
        }
        return partial(register, module.__name__, added) if any(added.values()) else None

    return read


def register(module: str, added: dict[str, dict]) -> None:
    for path, entries in added.items():
        holder = import_module(module)
        *owners, name = path.split(".")
        for owner in owners:
            holder = getattr(holder, owner)
        if isinstance(holder, type) and entries and name not in vars(holder):  # Its base's table is not ours to change.
            setattr(holder, name, dict(getattr(holder, name)))
        getattr(holder, name).update(entries)


def _locale(locale: Any) -> Call | None:
    name = locale.setlocale(locale.LC_ALL)
    return None if name == process.start_locale else partial(call, "locale", "setlocale", locale.LC_ALL, name)


def _csv(csv: Any) -> Call | None:
    fields = ("delimiter", "doublequote", "escapechar", "lineterminator", "quotechar", "quoting", "skipinitialspace")
    added = set(csv.list_dialects()) - {"excel", "excel-tab", "unix"}
    dialects = {name: {key: getattr(csv.get_dialect(name), key) for key in (*fields, "strict")} for name in added}
    limit = csv.field_size_limit()
    return partial(put_csv, limit, dialects) if dialects or limit != 128 << 10 else None


def put_csv(limit: int, dialects: dict[str, dict]) -> None:
    call("csv", "field_size_limit", limit)
    for name, fields in dialects.items():
        call("csv", "register_dialect", name, **fields)


def _pandas(pandas: Any) -> Call | None:
    registered = pandas._config.config._registered_options
    options = ((name, pandas.get_option(name), option.defval) for name, option in registered.items())
    changed = [item for name, value, usual in options if value != usual for item in (name, value)]
    return partial(call, "pandas", "set_option", *changed) if changed else None


def _matplotlib(matplotlib: Any) -> Call | None:
    style = {
        name: value
        for name, value in dict.items(matplotlib.rcParams)
        if name != "backend" and value != dict.get(matplotlib.rcParamsOrig, name)
    }
    # seaborn's theme changes what the letters mean.
    named = matplotlib.colors.get_named_colors_mapping()
    letters = {
        letter: named[letter] for letter, usual in matplotlib.colors.BASE_COLORS.items() if named[letter] != usual
    }
    registry = matplotlib.colormaps
    maps = {name: colours for name, colours in registry._cmaps.items() if name not in registry._builtin_cmaps}
    if theirs := sys.modules.get("seaborn.cm"):  # Importing seaborn registers these.
        maps = {name: colours for name, colours in maps.items() if not hasattr(theirs, name)}
    manager = getattr(sys.modules.get("matplotlib.font_manager"), "fontManager", None)
    paths = {process.portable(font.fname) for font in (manager.ttflist if manager else ())}
    fonts = sorted(path for path in paths if not os.path.isabs(path))
    return partial(put_style, style, letters, maps, fonts) if style or letters or maps or fonts else None


def put_style(style: dict[str, object], letters: dict[str, object], maps: dict[str, object], fonts: list[str]) -> None:
    matplotlib = import_module("matplotlib")
    matplotlib.rcParams.update(style)
    for letter, colour in letters.items():  # `update` would leave the colours that it has cached.
        matplotlib.colors.get_named_colors_mapping()[letter] = colour
    for name, colours in maps.items():
        if name not in matplotlib.colormaps:
            matplotlib.colormaps.register(colours, name=name)
    for font in fonts:
        call("matplotlib.font_manager", "fontManager.addfont", process.located(font))


def _altair(altair: Any) -> Call:
    transformers = altair.data_transformers
    return partial(call, "altair", "data_transformers.enable", transformers.active, **transformers.options)


def _xml_prefixes(tree: Any) -> Call:
    return partial(register, tree.__name__, {"_namespace_map": tree._namespace_map.copy()})


def _duckdb(_: Any) -> None:
    """Asking whether it has tables would open it, or end a query that a cell has yet to read."""
    raise Unsaveable("it is in memory, with any tables that duckdb.sql made")


def _mock(mock: Any) -> None:
    if names := [str(patch.attribute) for patch in mock._patch._active_patches if hasattr(patch, "attribute")]:
        raise Unsaveable(f"they were started for {', '.join(names)}")


def _stubs(_: Any) -> None:
    """Putting one back would come too late for the modules that a restore imports."""
    stubs = ((name, sys.modules[name]) for name in sorted(sources.STUBBED) if name in sys.modules)
    if names := [name for name, stub in stubs if getattr(getattr(stub, "__spec__", None), "name", None) != name]:
        raise Unsaveable(f"no import gives what it had for {', '.join(names)}")


def _tracing(_: Any) -> None:
    if sys.gettrace() or sys.getprofile():
        raise Unsaveable("it was given to sys.settrace or sys.setprofile")


def _warning_filters(_: Any) -> Call | None:
    return None if warnings.filters == process.start_filters else partial(put_filters, list(warnings.filters))


def put_filters(filters: list) -> None:
    warnings.resetwarnings()
    warnings.filters.extend(filters)  # pyright: ignore[reportAttributeAccessIssue]


_YAML_TABLES = (
    *(f"{dumper}.yaml_{kind}representers" for dumper in ("SafeDumper", "Dumper") for kind in ("", "multi_")),
    *(
        f"{loader}.yaml_{kind}constructors"
        for loader in ("SafeLoader", "FullLoader", "Loader", "UnsafeLoader")
        for kind in ("", "multi_")
    ),
)

_READERS: tuple[tuple[str, str, Callable[[Any], Call | None]], ...] = (
    ("the locale", "locale", _locale),
    ("the context of decimal", "decimal", _pair("getcontext", "setcontext")),
    ("the settings of csv", "csv", _csv),
    ("the timeout of sockets", "socket", _pair("getdefaulttimeout", "setdefaulttimeout")),
    ("the adapters of sqlite3", "sqlite3", _registry("adapters", "converters")),
    ("the reducers of copyreg", "copyreg", _registry("dispatch_table")),
    ("the prefixes of ElementTree", "xml.etree.ElementTree", _xml_prefixes),
    ("the patches of mock", "unittest.mock", _mock),
    ("the stubs in sys.modules", "sys", _stubs),
    ("the tracing function", "sys", _tracing),
    ("the tags of yaml", "yaml", _registry(*_YAML_TABLES)),
    ("the print options of numpy", "numpy", _keywords("get_printoptions", "set_printoptions")),
    ("the error handling of numpy", "numpy", _keywords("geterr", "seterr")),
    ("the options of pandas", "pandas", _pandas),
    ("the options of polars", "polars", _pair("Config.save", "Config.load")),
    ("the options of xarray", "xarray", _keywords("get_options", "set_options")),
    ("the options of scikit-learn", "sklearn", _keywords("get_config", "set_config")),
    ("the style of matplotlib", "matplotlib", _matplotlib),
    ("the data transformer of altair", "altair", _altair),
    ("the default database of duckdb", "duckdb", _duckdb),
    ("the default dtype of torch", "torch", _pair("get_default_dtype", "set_default_dtype")),
    ("the gradient mode of torch", "torch", _pair("is_grad_enabled", "set_grad_enabled", True)),
    (
        "the print options of torch",
        "torch",
        lambda torch: partial(call, "torch", "set_printoptions", **vars(torch._tensor_str.PRINT_OPTS)),
    ),
    # An import may draw random numbers and add warning filters, so these come last.
    ("the random state of torch", "torch", _pair("get_rng_state", "set_rng_state")),
    (
        "the state of numpy.random",
        "numpy.random",
        lambda random: partial(call, "numpy.random", "set_state", random.get_state(legacy=False)),
    ),
    ("the state of random", "random", _pair("getstate", "setstate")),
    ("the warning filters", "warnings", _warning_filters),
)
