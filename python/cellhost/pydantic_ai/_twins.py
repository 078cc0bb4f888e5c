"""Finds tools that the agent has and the code has too, where the code's could get round a guard on the agent's.

A guard can be any code in a wrapper, a hook or a `prepare`, so none is looked for. Twins pass only if there is nothing
around the agent's, or the very same around both.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic_ai import RunContext, Tool, UserError
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, ToolsetTool

from .. import AsyncSession, CellhostError
from ._functions import function_of

IN_CODE = "cellhost"
"""Marks the toolset's own tools in their metadata, as a capability that wraps them may add others."""

Tools = dict[str, ToolsetTool[Any]]

# pydantic-ai's classes that are known to stop no call. A subclass of one is not.
_GROUPS = {"CombinedToolset", "OutputToolsFirstToolset", "DynamicToolset"}
_RENAMERS = {"PrefixedToolset", "RenamedToolset"}
_HOLDERS = {"FunctionToolset", "_AgentFunctionToolset", "Tool"}
_BYSTANDERS = {"ToolSearch", "PendingMessageDrainCapability", "HandleDeferredToolCalls", "Instrumentation", "Thinking"}


async def refuse_twins(
    session: AsyncSession, ctx: RunContext[Any], code: AbstractToolset[Any], in_code: Tools, asking: set[str]
) -> None:
    """`code` is the toolset that has `in_code`. `asking` are the names that a policy stops in any case."""
    manager, capabilities = ctx.tool_manager, []
    if not manager:
        return
    if ctx.root_capability:
        ctx.root_capability.apply(capabilities.append)
    is_watched = not all(_is_one_of(each, _BYSTANDERS) for each in capabilities)
    offered = {name: tool for name, tool in (manager.tools or {}).items() if tool.tool_def.kind != "output"}
    agents = _named(list(_routes(manager.toolset, skip=code)), offered, skip=code)
    codes = _named(list(_routes(code)), in_code)
    asking = asking | {name for name, tool in in_code.items() if tool.tool_def.kind == "unapproved"}
    functions = [*session._server.tools, *session._caller.tools]

    for own in agents:
        is_open = own.is_bare and not is_watched
        for twin in codes:
            if own.is_twin_of(twin) and not (is_open and own.has_no_check_beyond(twin.calls)) and not own.is_as(twin):
                for name in twin.offered - asking:
                    raise _refusal(own, name)
        # The runtime's tools do not go through pydantic-ai at all.
        if is_open and own.has_no_check_beyond([]):
            continue
        same = [each.dotted_name for each in functions if _overlap(own.calls, _chain_of(each.function))]
        for name in sorted({*same, *own.names, *(f"*.{each}" for each in own.names)} - asking - in_code.keys()):
            is_asked = name.startswith("*") and any(each.endswith(name[1:]) for each in asking)
            if not is_asked and await _has(session, name):
                raise _refusal(own, name)


@dataclass
class _Route:
    """The way to one function, or to all the tools of a toolset of another kind."""

    wrappers: tuple[AbstractToolset[Any], ...]
    holder: AbstractToolset[Any]
    tool: Tool[Any] | None = None

    def __post_init__(self) -> None:
        self.calls = _chain_of(self.tool.function) if self.tool else []
        self.offered: set[str] = set()
        """Its names after any renaming. A tool that is hidden has none."""

    @property
    def names(self) -> set[str]:
        return self.offered | ({self.tool.name} if self.tool else set())

    @property
    def is_bare(self) -> bool:
        plain = _is_one_of(self.holder, _HOLDERS) and _is_one_of(self.tool, _HOLDERS)
        return plain and not any(self._settings) and all(_is_one_of(each, _RENAMERS) for each in self.wrappers)

    def has_no_check_beyond(self, calls: list[Any]) -> bool:
        """A function needs its RunContext to learn of a yes, and so to ask for one."""
        return bool(self.tool) and (not self.tool.takes_ctx or self.calls[0] in calls)

    def is_twin_of(self, other: _Route) -> bool:
        is_same_holder = not self.tool and self.holder == other.holder
        return is_same_holder or _overlap(self.calls, other.calls) or bool(self.names & other.names)

    def is_as(self, other: _Route) -> bool:
        if list(map(_setup_of, self.wrappers)) != list(map(_setup_of, other.wrappers)):
            return False
        if not self.tool or not other.tool:
            return self.holder == other.holder
        is_held_alike = self.holder is other.holder or (
            _is_one_of(self.holder, _HOLDERS) and self.holder.id in (None, "<agent>", other.holder.id)
        )
        mine, theirs = ((type(each.tool), each.tool and each.tool.name, each._settings) for each in (self, other))
        return is_held_alike and mine == theirs and self.calls[0] in other.calls

    @property
    def _settings(self) -> list[Any]:
        return [getattr(self.tool, name, None) for name in ("requires_approval", "prepare", "args_validator")] + [
            getattr(self.tool, "metadata", None) or None
        ]


def _routes(toolset: AbstractToolset[Any], around: tuple[Any, ...] = (), skip: object = None) -> Iterator[_Route]:
    """Leaves out the capabilities' wrappers, which are around the agent's tools and the code's alike."""
    if toolset is skip or _is_one_of(toolset, {"OutputToolset"}):
        return
    inner = [each for value in vars(toolset).values() for each in _listed(value) if isinstance(each, AbstractToolset)]
    if isinstance(toolset, FunctionToolset):
        yield from (_Route(around, toolset, tool) for tool in toolset.tools.values())
    elif not inner and not _is_one_of(toolset, _GROUPS):
        yield _Route(around, toolset)
    is_top = getattr(getattr(toolset, "prepare_func", None), "__name__", "") == "_dispatch_prepare_tools"
    if is_top or (_is_one_of(toolset, {"SetMetadataToolset"}) and IN_CODE in vars(toolset)["metadata"]):
        around = ()
    elif not _is_one_of(toolset, _GROUPS):
        around = (*around, toolset)
    for each in inner:
        if not any(each is outer for outer in around):
            yield from _routes(each, around, skip)


def _named(routes: list[_Route], tools: Tools, skip: object = None) -> list[_Route]:
    """Gives each route the names that may lead to it. A tool with no route gets one that is like no other."""
    for name, tool in tools.items():
        source: Any = tool
        while hasattr(source.__dict__.get("source_tool"), "source_tool"):
            source = source.source_tool
        function, toolset = function_of(tool), getattr(source, "source_toolset", tool.toolset)
        holders = {id(each.holder) for each in _routes(toolset, skip=skip)}
        found = [
            each for each in routes if id(each.holder) in holders and (each.tool and each.tool.function) == function
        ]
        if holders and not found:
            routes.append(_Route((), toolset))
            found = routes[-1:]
        for each in found:
            each.offered.add(name)
    return routes


def _chain_of(function: Any) -> list[Any]:
    """It, and what it wraps."""
    inner = function.func if isinstance(function, functools.partial) else getattr(function, "__wrapped__", None)
    return [function, *(_chain_of(inner) if inner else ())]


def _overlap(some: list[Any], others: list[Any]) -> bool:
    """A decorated method's `__wrapped__` is shared by all instances, which makes twins of them too."""
    return any(each in others for each in some)


def _setup_of(wrapper: AbstractToolset[Any]) -> object:
    """Each run may have a copy of its own."""
    return type(wrapper), {name: value for name, value in vars(wrapper).items() if name != "wrapped"}


def _listed(value: Any) -> Any:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]


def _is_one_of(value: object, classes: set[str]) -> bool:
    return type(value).__name__ in classes and type(value).__module__.startswith("pydantic_ai.")


async def _has(session: AsyncSession, name: str) -> bool:
    try:
        await session.check_tools([name])
    except CellhostError as error:
        if error.code != "not_found":
            raise
        return False
    return True


def _refusal(own: _Route, name: str) -> UserError:
    return UserError(
        f"The agent's {min(own.offered or own.names, default=own.holder.label)} requires approval or may be guarded "
        f"in another way, and the code has it as {name}, outside that guard. Give the CodeToolset the same Tool or "
        f'toolset that the agent has, with its wrappers, in place of its own, or policy={{"{name}": "ask"}}.'
    )
