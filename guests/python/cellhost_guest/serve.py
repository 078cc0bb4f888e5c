"""The guest's main loop: one request at a time, and a new standby after each that changes the state.

After the standby's fork, each page that the guest touches is copied. That is most of a small cell's cost, so the code
that runs for every cell prefers plain calls to layers such as `open` and `signal`.
"""

from __future__ import annotations

import builtins
import os
import select
import sys
from contextlib import suppress
from importlib import import_module

from . import (
    bytecode_cache,
    calls,
    cell,
    checkpoint,
    children,
    descriptors,
    imports,
    maps,
    names,
    notices,
    recorded,
    registrations,
    stand_ins,
    standby,
    stirring,
    variables,
    working_folder,
)
from .channel import MAIN_FD, SIDE_FD, FrameTooLarge, channel
from .interrupts import interrupts
from .values.plain import to_json
from .variables import namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .channel import Frame

# If no request has come by then, there is time to copy the pages that the next cell will touch.
IDLE_SECONDS = 0.003
# Snapshots may take this part of the memory limit.
SNAPSHOT_SHARE = 4
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


def serve() -> None:
    for fd in (MAIN_FD, SIDE_FD):
        os.set_inheritable(fd, False)
        os.set_blocking(fd, fd == MAIN_FD)
    descriptors.mark_start()
    hello = channel.next_request()
    channel.prefix += hello["nonce"].encode()
    guest = Guest(hello)
    warnings = guest.prepare()
    channel.send({"t": "ready", "warnings": warnings})
    guest.renew_standby()
    while True:
        request = channel.next_request()
        if request["t"] != "run":  # A cell says so itself, once it can be interrupted.
            channel.send({"t": "started", "id": request["id"]})
        has_changed = guest.answer(request, MAIN_FD)
        if request.get("saving"):
            guest.prepare_saving()
        if has_changed:
            guest.renew_standby()


class Guest:
    def __init__(self, hello: Frame) -> None:
        self.hello = hello
        self.step = 0
        self.code = ""

    def prepare(self) -> list[str]:
        namespace.clear()
        namespace.update(__name__="__main__", __doc__=None, __package__=None, __spec__=None, __builtins__=builtins)
        sys.argv[:] = [""]
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # pyright: ignore[reportAttributeAccessIssue]
        interrupts.install()
        if self.hello["standby"]:
            children.install(self.hello["exits"])
        bytecode_cache.install()
        imports.install(self.hello["packages"])
        imports.after_import("random", lambda random: random.seed(self.hello["seed"]))
        if sys.platform == "linux" and sys.version_info >= (3, 14):
            imports.after_import("multiprocessing.context", _prefer_fork)
        stand_ins.install()
        maps.install()
        registrations.install()
        names.install(self.hello["functions"])

        warnings = []
        for module in self.hello["preload"]:
            try:
                import_module(module)
            except Exception as error:
                warnings.append(f"The module {module} could not be preloaded: {error}")
        if self.hello["toolbox"]:
            from . import user_toolbox

            warnings += user_toolbox.load(self.hello["toolbox"])
        checkpoint.mark_start()
        working_folder.note()  # A toolbox file may have gone elsewhere.
        return warnings

    def prepare_saving(self) -> None:
        """Each writer is a fork, and would import the same modules again."""
        with suppress(Exception):  # The writer meets the same failure, and reports it.
            checkpoint.preload()

    def renew_standby(self) -> None:
        if self.hello["standby"]:
            self.step = standby.renew(self.step, self.answer)
            if not channel.requests and not select.select([MAIN_FD], [], [], IDLE_SECONDS)[0]:
                with suppress(Exception):  # A cell may have broken what it uses, which the next one will show.
                    self.rehearse()
        else:
            stirring.watch()

    def rehearse(self) -> None:
        """Touches the memory that a small cell will, to no effect. After a fork, it is then copied while idle."""
        channel.rehearse({"t": "done", "id": _last_pid(), "value": cell.rehearse()})
        _holds_more_than(self.hello["memoryMb"] * 2**20)

    def answer(self, request: Frame, fd: int) -> bool:
        """Says whether the state has changed."""
        self.step = request.get("step", self.step)
        done = {"t": "done", "id": request["id"]}
        try:
            done["value"] = getattr(self, request["t"])(request)
        except Exception as error:
            done["refused"] = str(error) or type(error).__name__
        try:
            channel.send(done, fd)
        except FrameTooLarge as error:
            channel.send({"t": "done", "id": request["id"], "refused": str(error)}, fd)
        return done.get("value") is True if request["t"] == "renew" else "step" in request

    def run(self, request: Frame) -> Frame:
        started = {"t": "started", "id": request["id"], "lastPid": _last_pid()}
        self.code = request["code"]
        checkpoint.before_cell(self.code)
        working_folder.enter()
        names.set_global_tools(request.get("globals"))
        calls.tagged_tools = request.get("tagged")
        recorded.begin(request.get("recorded"))
        try:
            report = cell.run(self.step, request["code"], lambda: channel.send(started))
        finally:
            recorded.end()
            working_folder.note()
        if maps.by_inode:
            report["mapped"] = maps.take()
        interrupts.install()  # The cell may have put its own handler there.
        if _holds_more_than(self.hello["memoryMb"] * 2**20):
            # The cell outran the supervisor's polling. A standby made now would be over the limit for good.
            channel.send({"t": "limit"})
            os._exit(1)
        return report

    def set(self, request: Frame) -> None:
        if "file" in request:
            from .rlm import take_file

            value: Any = take_file(request["file"], request.get("text", False))
        else:
            value = request.pop("value")
        if request.get("encoding") == "base64":
            from binascii import a2b_base64

            value = a2b_base64(value)
        elif request.get("encoding") == "tagged":
            from .values.tagged import decode

            value = decode(value)
        namespace[request["name"]] = value

    def get(self, request: Frame) -> Frame:
        if request["name"] not in namespace:
            return {}
        if request.get("encoding") == "tagged":
            from .values.tagged import encode

            return {"value": encode(namespace[request["name"]])}
        return {"value": to_json(namespace[request["name"]], notify=notices.add)}

    def variables(self, _: Frame) -> list[dict[str, str]]:
        return variables.describe()

    def complete(self, request: Frame) -> list[str]:
        return variables.complete(request["code"])

    def toolbox(self, _: Frame) -> list[dict[str, str]]:
        from . import user_toolbox

        return user_toolbox.describe()

    def save(self, request: Frame) -> Frame:
        return {**checkpoint.save(namespace, self.hello["spool"], set(request["known"])), "step": self.step}

    def renew(self, _: Frame) -> bool:
        return stirring.has_stirred()

    def hold(self, request: Frame) -> list[int]:
        code, self.code = self.code, ""
        return checkpoint.hold(request["steps"], self.step, code, self.hello["memoryMb"] * 2**20 // SNAPSHOT_SHARE)

    def rewind(self, request: Frame) -> list[str]:
        return checkpoint.rewind(request["from"])

    def restore(self, request: Frame) -> Frame:
        return checkpoint.restore(namespace, self.hello["spool"], request["root"])


def _prefer_fork(context: Any) -> None:
    """Workers that start afresh could not see the functions that cells define."""
    context._default_context._default_context = context._concrete_contexts["fork"]


def _last_pid() -> int:
    """The newest pid tells the supervisor which processes a cell did not start."""
    return int(_read(b"/proc/loadavg").rpartition(b" ")[2] or 0)


def _holds_more_than(limit: int) -> bool:
    """Counts memory that no file on a disk backs. The first look is cheaper, and nearly always enough."""
    pages = _read(b"/proc/self/statm").split()
    if not limit or not pages or int(pages[1]) * PAGE_BYTES <= limit:
        return False
    status = _read(b"/proc/self/status")
    return sum(int((status.partition(row)[2] or b"0").split()[0]) for row in (b"RssAnon:", b"RssShmem:")) * 1024 > limit


def _read(path: bytes) -> bytes:
    try:
        fd = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    data = os.read(fd, 4096)
    os.close(fd)
    return data
