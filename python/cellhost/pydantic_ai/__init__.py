"""cellhost for pydantic-ai: an agent's tools as functions in code, and a sandboxed workspace."""

from ._toolset import CodeToolset
from ._workspace import Workspace

__all__ = ["CodeToolset", "Workspace"]
