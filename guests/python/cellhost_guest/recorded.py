"""The clock readings and UUIDs of the running cell, which the host records and gives back in a resume or a replay.

They are kept by call site, so a loop or a thread that asks more often the second time takes none of another line's.
Only the user's own code has sites. A library's deadlines and signatures need the live clock.
"""

from __future__ import annotations

import os
from _thread import allocate_lock
from collections import deque
from time import monotonic_ns, time_ns
from types import CodeType, FrameType

from .channel import channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .channel import Frame

MAX_PER_CELL = 100_000
# A site that asks more often than this between two calls is not recorded for the rest of the cell.
MAX_PER_SITE = 10_000
# How long the clock may run on from a recorded reading. A deadline from elsewhere must still come.
MAX_LAG_NS = 30 * 10**9
MAX_PLACES = 1000

# A prime, by which a place is cut down to a number. Records and cassettes hold these numbers.
_SITES = 3_141_592_661
_INSTALLED = (os.path.dirname(os.__file__) + os.sep, os.path.dirname(__file__) + os.sep, "<frozen")
_PACKAGE_FOLDERS = ("/site-packages/", "/dist-packages/", "/.cellhost/packages/")
# Before Python 3.12 these have frames of their own.
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>")
_LIBRARY, _PASSES_ON = "library", "passes on"


class _Site:
    def __init__(self, earlier: list[str]) -> None:
        self.earlier = deque(earlier)
        self.unsent: deque[str] = deque()
        self.is_full = False


class Journal:
    """One attempt at a cell. Taking a value needs no lock, as a signal handler may ask in the middle of it."""

    def __init__(self, recorded: Frame | None) -> None:
        self._earlier: dict[str, list[str]] = recorded["values"] if recorded else {}
        self._calls_behind: int = recorded["calls"] if recorded else 0
        # The last reading that was given back, and when.
        self._anchor: tuple[int, int] | None = None
        self._room = MAX_PER_CELL
        self._sites: dict[str, _Site] = {}
        self._by_place: dict[tuple[str, str], _Site] = {}
        # Holding the code keeps its id from being used again.
        self._places: dict[tuple[int, int], tuple[str, CodeType]] = {}
        self._has_news = False
        self._sending = allocate_lock()

    def site(self, kind: str, caller: FrameType | None) -> _Site | None:
        """The line that asks and the one that called it, since a helper such as `now()` serves many."""
        place, outer = self._locate(caller)
        if place is _LIBRARY:
            return None
        key = (kind, place + self._locate(outer)[0])
        site = self._by_place.get(key)
        if site is None:
            name = f"{kind}{int.from_bytes(key[1].encode(errors='replace'), 'big') % _SITES}"
            site = self._by_place[key] = self.named_site(name)
        return site

    def named_site(self, name: str) -> _Site:
        return self._sites.get(name) or self._sites.setdefault(name, _Site(self._earlier.get(name, [])))

    def time_ns(self, site: _Site) -> int:
        if given := _next(site.earlier):
            now = int(given)
            self._anchor = now, monotonic_ns()
        elif self._calls_behind > 0 and (anchor := self._anchor) and (lag := monotonic_ns() - anchor[1]) < MAX_LAG_NS:
            # A wait that takes one more round than before must not find its deadline long past.
            now = anchor[0] + lag
        else:
            now = time_ns()
        if not site.is_full:
            self._note(site, str(now))
        return now

    def uuid(self, site: _Site, fresh: str) -> str:
        value = _next(site.earlier) or fresh
        if not site.is_full:
            self._note(site, value)
        return value

    def send(self) -> None:
        """Once this returns, the host has all values so far, even those that another thread was sending."""
        with self._sending:
            if self._has_news:
                self._has_news = False
                sites = [(name, site.unsent) for name, site in self._sites.copy().items() if site.unsent]
                values = {name: [unsent.popleft() for _ in range(len(unsent))] for name, unsent in sites}
                channel.send({"t": "values", "values": values})

    def before_call(self) -> None:
        self._calls_behind -= 1
        if self._sites:
            self.send()

    def _note(self, site: _Site, value: str) -> None:
        if self._room <= 0 or (len(site.unsent) >= MAX_PER_SITE and not site.earlier):
            site.is_full = True
        else:
            self._room -= 1
            site.unsent.append(value)
            self._has_news = True

    def _locate(self, frame: FrameType | None) -> tuple[str, FrameType | None]:
        while frame:
            key = (id(frame.f_code), frame.f_lasti)
            known = self._places.get(key)
            if known is None:
                if len(self._places) > MAX_PLACES:  # `eval` in a loop makes new code without end.
                    self._places.clear()
                known = self._places[key] = (_place_of(frame), frame.f_code)
            frame = frame.f_back
            if known[0] is not _PASSES_ON:
                return known[0], frame
        return _LIBRARY, None


# There is none between cells, or in a child, which would repeat its parent's UUIDs.
journal: Journal | None = None
# Most cells ask for nothing, and pass this one on.
_blank = Journal(None)


def begin(recorded: Frame | None) -> None:
    global journal
    journal = Journal(recorded) if recorded else _blank


def end() -> None:
    global journal, _blank
    ended, journal = journal, None
    if ended and ended._sites:
        ended.send()
    if _blank._places or _blank._sites:
        _blank = Journal(None)


def leave() -> None:
    global journal
    journal = None


def clock(caller: FrameType | None) -> int | None:
    """The time in nanoseconds, or nothing if the caller is to have the live clock."""
    current = journal
    site = current and current.site("t", caller)
    return current.time_ns(site) if current and site else None


def git_clock() -> int | None:
    """The time for a command that commits. All share one site, as their caller may not be on the stack."""
    current = journal
    return current.time_ns(current.named_site("t0")) if current else None


def uuid(caller: FrameType | None, fresh: str) -> str:
    current = journal
    site = current and current.site("u", caller)
    return current.uuid(site, fresh) if current and site else fresh


def _place_of(frame: FrameType) -> str:
    """Leaves out what differs between attempts: a cell's number, a file's folder, and edits above a function."""
    code = frame.f_code
    file = code.co_filename
    if code.co_name in _COMPREHENSIONS:
        return _PASSES_ON
    if file.startswith(("<cell ", "<skill ")):
        return f"{code.co_name}:{frame.f_lineno} "
    # A model's `default_factory` is called by pydantic, or by code that `dataclasses` or attrs has generated.
    if "/pydantic/" in file or (file.startswith("<") and not file.startswith("<frozen")):
        return _PASSES_ON
    if file.startswith(_INSTALLED) or any(folder in file for folder in _PACKAGE_FOLDERS):
        return _LIBRARY
    return f"{os.path.basename(file)}:{code.co_name}:{(frame.f_lineno or 0) - code.co_firstlineno} "


def _next(values: deque[str]) -> str | None:
    try:
        return values.popleft() if values else None
    except IndexError:  # Another thread took the last.
        return None
