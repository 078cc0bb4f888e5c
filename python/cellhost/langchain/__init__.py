"""A tool that runs code, for LangChain and LangGraph, and a sandbox backend for deepagents."""

from typing import TYPE_CHECKING, Any

from ._code_tool import CodeTool, code_tool

if TYPE_CHECKING:
    from ._sandbox import Sandbox

__all__ = ["CodeTool", "Sandbox", "code_tool"]


def __getattr__(name: str) -> Any:
    """Only `Sandbox` needs deepagents."""
    if name != "Sandbox":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ._sandbox import Sandbox

    return Sandbox
