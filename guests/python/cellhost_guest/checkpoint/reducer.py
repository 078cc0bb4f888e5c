"""Chooses how each value is taken apart. The C pickler handles plain data without ever asking."""

import copyreg
import re
import sys
from collections.abc import Callable
from enum import Enum
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from .. import sources
from . import arrays, classes, functions, libraries, logs, standard
from .bytecode import reduce_code
from .extras import Attributes, of_exception
from .instances import Layout
from .reduction import PROTOCOL, Reduction, Step, Unsaveable, same, type_name
from .references import Exports, is_importable, is_installed, reduce_module
from .refusals import has_hooks, refusal
from .tensors import Tensors

Rule = Callable[[Any], Reduction]


class Reducer:
    """Serves one checkpoint. A rule returns `NotImplemented` to leave a value to pickle."""

    def __init__(self, by_reference: Callable[[Any], Reduction | None] = lambda _: None) -> None:
        self._by_reference = by_reference
        # The cells that saved functions and classes came from.
        self.filenames: set[str] = set()
        # The classes that are saved by value.
        self.classes: list[type] = []
        # The names of the saved functions whose caches will be empty again.
        self.caches: dict[str, None] = {}
        # Whether loading will run pickling hooks that the user wrote.
        self.runs_user_hooks = False
        # When a list, instances are made empty and the steps that fill them are put here, which flattens deep graphs.
        self.deferred: list[Step] | None = None
        # What the values reduced so far will come back without, and why.
        self.shortfalls: dict[str, str] = {}
        # By class and name, the attributes that the reductions so far have left out: a policy, owners and values.
        self.dropped: dict[tuple[int, str], tuple[str, list[object], list[object]]] = {}
        # The user's subclasses of sets among the values.
        self.set_kinds: list[type] = []
        self._exports = Exports()
        self._exports.index("types")
        self._rules: dict[int, tuple[Rule | None, Attributes | None]] = {}
        self._classes: dict[int, Reduction] = {}
        self._class_dicts: dict[int, type] = {}
        self._exact: dict[str, Rule] = {
            "builtins.object": self._sentinel,
            "builtins.code": self._code,
            "builtins.cell": self._cell,
            "builtins.getset_descriptor": classes.reduce_getset,
            "builtins.function": functions.reduce_function,
            "builtins.method": functions.reduce_method,
            "functools.cached_property": functions.reduce_cached_property,
            "functools._lru_cache_wrapper": self._cached,
            **standard.RULES,
        }
        self._inherited: dict[str, Rule] = {
            "builtins.type": self._class,
            "builtins.property": functions.reduce_property,
            "builtins.staticmethod": functions.reduce_wrapper,
            "builtins.classmethod": functions.reduce_wrapper,
            "logging.Handler": logs.reduce_handler,
            **arrays.RULES,
            **libraries.RULES,
            **(Tensors(self.shortfalls.__setitem__).rules if "torch" in sys.modules else {}),
        }

    def is_imported(self, value: object) -> bool:
        """Whether a value is saved as the way to import it, with none of its attributes."""
        kind = type(value)
        if issubclass(kind, type):
            return is_importable(value)
        self._exports.index(kind.__module__)
        return issubclass(kind, ModuleType) or id(value) in self._exports.names

    def override(self, value: object) -> Reduction:
        kind = type(value)
        if kind is not object and (reference := self._by_reference(value)):
            return reference
        try:
            rule, attributes = self._rules[id(kind)]
        except KeyError:
            self._exports.index(kind.__module__)
            rule, attributes = self._choose(kind), Attributes(kind)
            rule, attributes = self._rules[id(kind)] = rule, attributes if attributes.has_any else None
        if id(value) in self._exports.names:
            return self._exports.reduce(value)
        if attributes is None:
            return NotImplemented if rule is None else rule(value)
        # Beyond the instance and this call, something holds its dict, as after `options = vars(arguments)`.
        if attributes.dict_of and sys.getrefcount(attributes.dict_of(value)) > 2:
            self._note(value, attributes, {"__dict__": attributes.dict_of(value)})
        if attributes.is_exception:
            self._note(value, attributes, of_exception(value))
        reduction = NotImplemented if rule is None else rule(value)
        if reduction is NotImplemented and attributes.may_drop:
            reduction = _own_reduction(value)
            if type(reduction) is tuple and not isinstance(value, Enum):
                self._note(value, attributes, attributes.dropped(value, reduction))
        return reduction

    def _note(self, value: object, attributes: Attributes, dropped: dict[str, object]) -> None:
        for name, item in dropped.items():
            _, owners, items = self.dropped.setdefault((id(type(value)), name), (attributes.policy, [], []))
            owners.append(value)
            items.append(item)

    def reduce(self, value: Any) -> Reduction:
        """The reduction that the pickler would use. It is empty for what is saved by name."""
        reduction = self.override(value)
        if reduction is NotImplemented:
            if type(value) not in copyreg.dispatch_table and (isinstance(value, type) or type(value) is FunctionType):
                return ()
            reduction = _own_reduction(value)
        return () if isinstance(reduction, str) else reduction

    def _choose(self, kind: type) -> Rule | None:
        if phrase := refusal(kind):
            raise Unsaveable(phrase)
        if issubclass(kind, ModuleType):
            return reduce_module
        names = [type_name(base) for base in kind.__mro__]
        if names[0] in self._exact:
            return self._exact[names[0]]
        if rule := next((self._inherited[name] for name in names if name in self._inherited), None):
            return rule
        layout = Layout(kind)
        self.runs_user_hooks |= any(has_hooks(base) and not is_installed(base.__module__) for base in layout.written)
        if kind in copyreg.dispatch_table:
            return None
        if "enum.Enum" in names:
            return None if is_importable(kind) else layout.reduce
        # A library's instances are left to pickle, for which they were written, unless pickle is known to spoil them.
        left = is_installed(kind.__module__) and not layout.is_spoiled_by_pickle()
        if (left or not layout.is_known()) and libraries.PLAIN.isdisjoint(names):
            return None
        if layout.base in (set, frozenset):
            self.set_kinds.append(kind)
        if layout.base is not object:
            return layout.reduce
        careful = layout.misleads_pickle() or not layout.is_known()
        return lambda value: self._instance(layout, value) if careful or self.deferred is not None else NotImplemented

    def _instance(self, layout: Layout, value: object) -> Reduction:
        reduction = layout.reduce(value)
        if self.deferred is None:
            return reduction
        self.deferred.append(Step(same, (value,), *reduction[2:]))
        return reduction[:2]

    def _class(self, kind: type) -> Reduction:
        if is_importable(kind) or (type(kind) in copyreg.dispatch_table and kind.__module__ != "__main__"):
            return NotImplemented
        if id(kind) not in self._classes:
            self._classes[id(kind)] = classes.reduce_class(kind, libraries.registration(kind))
            self._class_dicts[id(classes.class_dict(kind))] = kind
            self.classes.append(kind)
            self._keep_source_of(kind)
        return self._classes[id(kind)]

    def _keep_source_of(self, kind: type) -> None:
        """A class may have no method to name its cell, and a skill that uses it needs the text."""
        if kind.__module__ == "__main__":
            statement = re.compile(rf"\bclass\s+{re.escape(kind.__name__)}\b")
            texts = reversed(sources.SOURCES.items())
            self.filenames.add(next((name for name, text in texts if statement.search(text)), ""))

    def _cached(self, cached: Any) -> Reduction:
        if cached.cache_info().currsize and not is_importable(cached):
            self.caches[getattr(cached, "__qualname__", "a function")] = None
        return functions.reduce_lru_cache(cached)

    def _code(self, code: CodeType) -> Reduction:
        self.filenames.add(code.co_filename)
        return reduce_code(code)

    def _cell(self, cell: CellType) -> Reduction:
        """Annotations in a class body close over the class's own dict."""
        reduction = functions.reduce_cell(cell)
        if len(reduction) > 2 and (kind := self._class_dicts.get(id(cell.cell_contents))):
            reduction[2]["cell_contents"] = Step(classes.class_dict, (kind,))
        return reduction

    def _sentinel(self, value: object) -> Reduction:
        self._exports.index_all()
        if id(value) in self._exports.names:
            return self._exports.reduce(value)
        return self._by_reference(value) or NotImplemented


def _own_reduction(value: Any) -> Reduction:
    registered: Any = copyreg.dispatch_table.get(type(value))
    return registered(value) if registered else value.__reduce_ex__(PROTOCOL)
