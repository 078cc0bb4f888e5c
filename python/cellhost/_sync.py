"""The classes whose methods block. Each method is its async twin, run to the end in the caller's thread."""

from __future__ import annotations

import functools
from collections.abc import Callable, Coroutine, Generator
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar

from . import types
from ._calls import Approve
from ._files import AsyncFiles
from ._runtime import AsyncRuntime
from ._session import AsyncExecution, AsyncSession
from ._tool import Tools
from ._waiting import run_blocking
from .types import StrPath

if TYPE_CHECKING:
    from typing_extensions import Unpack

P = ParamSpec("P")
T = TypeVar("T", covariant=True)


class _HasTwin(Protocol[T]):
    @property
    def sync(self) -> T: ...


def _blocking(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(method)
    def call(self: Any, /, *positional: P.args, **named: P.kwargs) -> T:
        return run_blocking(method(self.aio, *positional, **named))

    return call


def _plain(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], T]:
    """For a method that does not wait. It must still know that its caller may block the loop."""

    async def call(*positional: Any, **named: Any) -> T:
        return method(*positional, **named)

    return _blocking(functools.wraps(method)(call))  # pyright: ignore[reportReturnType]


def _twin(method: Callable[Concatenate[Any, P], _HasTwin[T]]) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(method)
    def call(self: Any, /, *positional: P.args, **named: P.kwargs) -> T:
        return method(self, *positional, **named).sync

    return call


class Files:
    __doc__ = AsyncFiles.__doc__

    def __init__(self, aio: AsyncFiles) -> None:
        self.aio = aio

    def stream(self, path: StrPath) -> Generator[bytes]:
        """A large file, piece by piece."""
        pieces = self.aio.stream(path)

        async def take() -> bytes | None:
            return await anext(pieces, None)

        try:
            yield from iter(lambda: run_blocking(take()), None)
        finally:
            run_blocking(pieces.aclose())

    read = _blocking(AsyncFiles.read)
    write = _blocking(AsyncFiles.write)
    list = _blocking(AsyncFiles.list)
    remove = _blocking(AsyncFiles.remove)


class Execution:
    __doc__ = AsyncExecution.__doc__

    def __init__(self, aio: AsyncExecution) -> None:
        self.aio = aio

    @property
    def done(self) -> bool:
        return self.aio.done

    events = _plain(AsyncExecution.events)
    result = _blocking(AsyncExecution.result)
    interrupt = _blocking(AsyncExecution.interrupt)


class Session:
    __doc__ = AsyncSession.__doc__

    def __init__(self, aio: AsyncSession) -> None:
        self.aio = aio
        """The same session, with methods to await."""
        self.id, self.run_id, self.name, self.language = aio.id, aio.run_id, aio.name, aio.language
        self.files = Files(aio.files)

    @property
    def sync(self) -> Session:
        return self

    @property
    def unfinished(self) -> types.Unfinished | None:
        return self.aio.unfinished

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    run = _blocking(AsyncSession.run)
    start = _twin(_plain(AsyncSession.start))
    resume = _blocking(AsyncSession.resume)
    exec = _blocking(AsyncSession.exec)
    get = _blocking(AsyncSession.get)
    set = _blocking(AsyncSession.set)
    variables = _blocking(AsyncSession.variables)
    names = _blocking(AsyncSession.names)
    complete = _blocking(AsyncSession.complete)
    instructions = _blocking(AsyncSession.instructions)
    add_tools = _blocking(AsyncSession.add_tools)
    remove_tools = _blocking(AsyncSession.remove_tools)
    check_tools = _blocking(AsyncSession.check_tools)
    history = _blocking(AsyncSession.history)
    diff = _blocking(AsyncSession.diff)
    mark = _blocking(AsyncSession.mark)
    undo = _blocking(AsyncSession.undo)
    redo = _blocking(AsyncSession.redo)
    restore = _blocking(AsyncSession.restore)
    versions = _blocking(AsyncSession.versions)
    take_notices = _blocking(AsyncSession.take_notices)
    interrupt = _blocking(AsyncSession.interrupt)
    reset = _blocking(AsyncSession.reset)
    checkpoint = _blocking(AsyncSession.checkpoint)
    fork = _twin(_blocking(AsyncSession.fork))
    close = _blocking(AsyncSession.close)


class Runtime:
    __doc__ = AsyncRuntime.__doc__

    def __init__(
        self,
        *,
        tools: Tools = (),
        approve: Approve | Literal["wait", "suspend"] | None = None,
        config: bool | StrPath = False,
        **options: Unpack[types.RuntimeOptions],
    ) -> None:
        self.aio = AsyncRuntime(tools=tools, approve=approve, config=config, **options)
        """The same runtime, with methods to await."""
        run_blocking(self.aio.__aenter__())

    @classmethod
    def over(cls, aio: AsyncRuntime) -> Runtime:
        runtime = cls.__new__(cls)
        runtime.aio = aio
        return runtime

    @property
    def sync(self) -> Runtime:
        return self

    @property
    def info(self) -> types.RuntimeInfo:
        return self.aio.info

    def __enter__(self) -> Runtime:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    open = _twin(_blocking(AsyncRuntime.open))
    ask = _blocking(AsyncRuntime.ask)
    resume = _blocking(AsyncRuntime.resume)
    instructions = _blocking(AsyncRuntime.instructions)
    add_tools = _blocking(AsyncRuntime.add_tools)
    remove_tools = _blocking(AsyncRuntime.remove_tools)
    on_tools_changed = _plain(AsyncRuntime.on_tools_changed)
    servers = _blocking(AsyncRuntime.servers)
    ready = _blocking(AsyncRuntime.ready)
    gates = _blocking(AsyncRuntime.gates)
    all_gates = _blocking(AsyncRuntime.all_gates)
    answer = _blocking(AsyncRuntime.answer)
    sessions = _blocking(AsyncRuntime.sessions)
    forget = _blocking(AsyncRuntime.forget)
    replay = _blocking(AsyncRuntime.replay)
    events = _plain(AsyncRuntime.events)
    mask = _blocking(AsyncRuntime.mask)
    unmask = _blocking(AsyncRuntime.unmask)
    close = _blocking(AsyncRuntime.close)
