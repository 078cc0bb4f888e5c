"""Goes back to a snapshot in the living guest. Only what differs is replaced, and what cannot go back is named."""

import re
import sys
from _thread import get_ident
from collections.abc import Collection, Iterator
from traceback import walk_stack
from types import CodeType, FunctionType
from typing import Any

from .. import stirring, takeover, workspace_modules
from ..variables import namespace
from . import assignments, extras, hierarchy, packages, process, sets, settings, slots
from .fingerprints import Fingerprint, Reader, are_alike, is_same, tied
from .instances import Layout
from .loading import make_calls
from .modules import listed
from .pickling import pickling
from .reducer import Reducer
from .reduction import live_objects
from .snapshots import LOCKS, Snapshot, held, read_options, read_slots, trace_of

_ANY_NAME = {"globals", "locals", "vars", "eval", "exec", "repl_get"}
# The last step whose code had each word.
_mentioned: dict[str, int] = {}


def note_code(step: int, code: str) -> None:
    _mentioned.update(dict.fromkeys(re.findall(r"[^\W\d]\w*", code), step))


def rewind(step: int) -> list[str]:
    return _Rewind(held[step], {word for word, last in _mentioned.items() if last > step}).run()


class _Rewind:
    def __init__(self, snapshot: Snapshot, words: set[str]) -> None:
        self._snapshot = snapshot
        self._now = {key: read_slots(owner) for key, (owner, *_) in snapshot.owners.items()}
        self._present = {(id(value), type(value)): value for now in self._now.values() for value in now.values()}
        self._words = self._reach(words)
        self._lost: list[str] = []
        self._unpatched: set[str] = set()
        # What is known to have changed and cannot go back: held locks, used caches and lists of subclasses.
        self._stuck = [
            hierarchy.subclasses_label(owner) if isinstance(owner, type) else label
            for key, (owner, label, _) in snapshot.owners.items()
            if snapshot.traces.get(key) != trace_of(owner)
        ]
        # The values that stay as they are, by label, and the ids of those that were used or have been replaced.
        self._staying: list[tuple[str, object]] = []
        self._used: set[int] = set()
        # The ids of the copies that other copies hold.
        self._nested: set[int] = set()
        # The ids of objects that are known to stay in their places.
        self._unmoved: set[int] = set(snapshot.referred)
        self._inexact: dict[str, list[str]] = {}

    def run(self) -> list[str]:
        snapshot = self._snapshot
        worked = stirring.have_run(snapshot.working)
        # First, so that nothing which is dropped below can flush into a file that has gone back.
        notices = takeover.close_changed(snapshot.files)
        options, _ = read_options(Reducer())
        self._take_back_patches(options)
        workspace_modules.go_back(snapshot.editions)
        process.reset(snapshot.process)
        hierarchy.reset_registrations(snapshot.registrations)
        with pickling():
            copies, self._differences = snapshot.load()
            self._put_slots(copies)
        self._order_variables()
        unsettled = self._put_options(copies, options)
        sentences = {
            "These could not be kept and must be made again: {}.": self._lost,
            **self._inexact,
            "These threads were at work then, and what they did to variables since is lost: {}.": worked,
            "These cannot go back, and may have changed: {}.": [*self._touched(), *self._stuck, *unsettled],
        }
        notices += (sentence.format(listed(names)) for sentence, names in sentences.items() if names)
        if sys._current_frames().keys() - snapshot.threads:
            notices.append("Threads that were started since are still running.")
        used = [name for name in packages.imported() if self._uses(name)]
        return notices + packages.notices(used, "An undo leaves what calls have set inside")

    def _places(self) -> Iterator[tuple[Any, str, str, tuple[object] | str, dict[str, object]]]:
        for key, (owner, label, then) in self._snapshot.owners.items():
            for name, slot in then.items():
                yield owner, slots.label_of(owner, label, name), name, slot, self._now[key]

    def _put_slots(self, copies: dict[str, Any]) -> None:
        changed = self._changed(copies)
        refilled = self._refill(copies, changed)
        self._name_inexact(copies, changed, refilled)
        copies = refilled
        for key, (owner, _, then) in self._snapshot.owners.items():
            for name in self._now[key].keys() - then.keys():
                slots.put(owner, name)
        for owner, label, name, slot, now in self._places():
            if not isinstance(slot, str):
                value = slot
            elif slot not in copies:
                value = self._survivor(slot, label)
            elif slot in changed:
                value = (copies[slot],)
                self._lost += self._shortfalls(slot, label)
            else:
                value = (now[name],)
            if value and _is_locked(value[0]):
                self._stuck.append(label)
            if not value or name not in now or now[name] is not value[0]:
                slots.put(owner, name, *value)

    def _name_inexact(self, copies: dict[str, Any], changed: set[str], refilled: dict[str, Any]) -> None:
        """What the copies lack matters where they are used, or where the undone cells may have changed that part."""
        labels = {slot: label for _, label, _, slot, _ in self._places() if isinstance(slot, str) and slot in copies}
        used = {slot for slot, label in labels.items() if self._words & {*_ANY_NAME, label.rpartition(".")[2]}}

        def holders(among: Collection[str], objects: Collection[int], numbers: Collection[int] = ()) -> list[str]:
            values = {slot: copies[slot] for slot in labels if slot in among}
            return [labels[slot] for slot in extras.holders(values, live_objects(namespace), objects, numbers)]

        found = self._differences
        lacking = set().union(*found.lacking.values())
        unmoved = self._unmoved | {id(refilled[slot]) for slot in changed}
        unmoved.update(self._snapshot.ids[slot][0] for slot in labels.keys() - changed)
        self._stuck += holders(used - changed, lacking)
        self._inexact = {
            "These lack an attribute that could not be copied: {}.": holders(changed, lacking),
            extras.REORDERED: holders(changed, found.orders),
            extras.STALE: holders(labels, (), found.ids - unmoved if changed else ()),
        }

    def _survivor(self, record: str, label: str) -> tuple[object, ...]:
        """The value of a record that has no copy, if any slot still holds it."""
        if self._snapshot.ids[record] not in self._present:
            self._lost.append(label)
            return ()
        value = self._present[self._snapshot.ids[record]]
        self._staying.append((label, value))
        if self._words & {*_ANY_NAME, label.rpartition(".")[2]}:
            self._used.add(id(value))
        return (value,)

    def _shortfalls(self, record: str, label: str) -> list[str]:
        """What the record's copy lacks, such as "the autograd graph of loss"."""
        parts = (part.rpartition(" of ") for part in self._snapshot.shortfalls)
        return [f"{what} of {label}" for what, _, whose in parts if whose == record]

    def _order_variables(self) -> None:
        """As cells made them."""
        for name in self._snapshot.owners[id(sys.modules["__main__"])][2]:
            if name in namespace:
                namespace[name] = namespace.pop(name)

    def _changed(self, copies: dict[str, Any]) -> set[str]:
        """The records whose copies must take the place of the present values."""
        # They keep alive what the ids stand for.
        orders, remade = self._differences.orders, self._differences.remade
        before, after = self._readers = [Reader(uses_hooks=True, orders=orders, remade=remade) for _ in range(2)]
        old_ids, new_ids, changed = {}, {}, set()
        for _, label, name, slot, now in self._places():
            if not (isinstance(slot, str) and slot in copies):
                continue
            old = before.read(copies[slot], slot)
            new = after.read(now[name], slot) if name in now else Fingerprint(None, [], [])
            old_ids[slot], new_ids[slot] = old.ids, new.ids
            self._stuck += (label for each in old.pinned if _is_locked(each))
            if not is_same(old, new) or id(now[name]) != self._snapshot.ids[slot][0]:
                changed.add(slot)
        changed |= tied(old_ids, (each for slot in changed for each in old_ids[slot]))
        self._used.update(each for slot in changed for each in new_ids[slot])
        self._unmoved.update(each for slot in new_ids.keys() - changed for each in new_ids[slot])
        for slot in changed:
            ids = old_ids[slot]
            self._nested.update(ids[1:] if ids and ids[0] == id(copies[slot]) else ids)
        return changed

    def _refill(self, copies: dict[str, Any], changed: set[str]) -> dict[str, Any]:
        """Gives a value its old contents where it can, for the threads and generators that have it too."""
        refilled = {}
        for _, _, name, slot, now in self._places():
            if (
                isinstance(slot, str)
                and slot in changed
                and (id(now.get(name)), type(now.get(name))) == self._snapshot.ids[slot]
            ):
                copy = copies[slot]
                if id(copy) not in self._nested and id(copy) not in refilled and _take_contents(now[name], copy):
                    refilled[id(copy)] = now[name]
                    self._used.discard(id(now[name]))
        return {slot: refilled.get(id(copy), copy) for slot, copy in copies.items()}

    def _take_back_patches(self, present: dict[str, Any]) -> None:
        """Those that were first made since. They leave `present`."""
        snapshot = self._snapshot
        for target, original in reversed(snapshot.originals.items()):
            is_new = target in present and target not in snapshot.options
            if is_new and original and assignments.take_back(present[target], *original):
                self._unpatched.add(target)
                del present[target]

    def _resets(self, labels: Iterator[str]) -> dict[str, settings.Call]:
        """A package that was imported since stays so, and must keep the loggers and filters that it set up."""
        if any(map(_is_package, sys.modules.keys() - self._snapshot.modules)):
            return {}
        return {label: reset for label in labels if (reset := settings.usual(label))}

    def _put_options(self, copies: dict[str, Any], present: dict[str, Any]) -> list[str]:
        """Gives the labels of those that are still not as they were."""
        snapshot = self._snapshot
        then = {label: copies[label] for label in snapshot.options if label in copies}

        def differing(now: dict[str, Any]) -> list[str]:
            return [label for label in then | now if not are_alike(then.get(label), now.get(label))]

        make_calls({label: then[label] for label in differing(present) if label in then})
        resets = self._resets(label for label in present if label not in snapshot.options)
        make_calls(resets)
        now, unread = read_options(Reducer())
        now = {label: call for label, call in now.items() if label not in self._unpatched}
        then |= {label: reset for label, reset in resets.items() if label in now}
        # An assignment into a module is known by the variable that it began with, which may have gone.
        now |= {label: present[label] for label in present if not (label in then or label in resets)}
        unreadable = [label for label in snapshot.unread | unread if snapshot.unread.get(label) != unread.get(label)]
        return [*filter(self._may_have_set, differing(now)), *unreadable]

    def _may_have_set(self, label: str) -> bool:
        """Importing a library gives it settings, which is no change."""
        module = settings.module_of(label)
        return module is None or self._uses(module.partition(".")[0])

    def _uses(self, package: str) -> bool:
        values = (value for now in self._now.values() for name, value in now.items() if name in self._words)
        return package in self._words or any(_package_of(value) == package for value in values)

    def _touched(self) -> list[str]:
        used = [value for _, value in self._staying if id(value) in self._used]
        self._staying += (("a running thread", values) for values in _locals_of_threads())
        return [
            label
            for label, value in self._staying
            if takeover.reaches(value, lambda each: id(each) in self._used)
            or any(takeover.reaches(other, lambda each, value=value: each is value) for other in used)
        ]

    def _reach(self, words: set[str]) -> set[str]:
        """With the names that the functions use which these words may call."""
        by_name: dict[str, list[CodeType]] = {}
        for owner, label, _ in self._snapshot.owners.values():
            if type(owner) is FunctionType:
                name = label.rpartition(".")[2]
                for word in {"" if name.startswith("__") else name, owner.__name__}:  # Any code may call an operator.
                    by_name.setdefault(word, []).append(owner.__code__)
        pending = [code for word in ("", *words) for code in by_name.pop(word, ())]
        for code in pending:
            pending += (each for each in code.co_consts if isinstance(each, CodeType))
            pending += (each for word in code.co_names for each in by_name.pop(word, ()))
            words.update(code.co_names)
        return words


def _take_contents(value: Any, copy: Any) -> bool:
    kind = type(value)
    if kind is set:
        value.clear()
        value.update(copy)
        return sets.Arranger().arrange(value, tuple(copy), copy.__sizeof__() - set.__basicsize__)
    if kind in (list, dict):
        value.clear()
        value.extend(copy) if kind is list else value.update(copy)
        return True
    layout = Layout(kind)
    if not layout.is_known() or layout.base is not object or layout.slots or not kind.__dictoffset__:
        return False
    object.__setattr__(value, "__dict__", vars(copy))
    return True


def _locals_of_threads() -> Iterator[list[object]]:
    for ident, innermost in sys._current_frames().items():
        if ident != get_ident():
            yield [value for frame, _ in walk_stack(innermost) for value in frame.f_locals.values()]


def _is_package(module: str) -> bool:
    top = module.partition(".")[0]
    return top not in sys.stdlib_module_names and top != __name__.partition(".")[0] and not top.startswith("_")


def _is_locked(value: object) -> bool:
    return type(value) in LOCKS and "unlocked" not in repr(value)


def _package_of(value: Any) -> str:
    kind = type(value)
    if kind is type(sys):
        return vars(value).get("__name__", "").partition(".")[0]
    return str((value if kind is FunctionType or issubclass(kind, type) else kind).__module__).partition(".")[0]
