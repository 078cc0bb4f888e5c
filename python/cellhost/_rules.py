"""The approval settings that an adapter is given, by the names of tools."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ._errors import CellhostError
from ._session import AsyncSession


def policies_of(given: Any) -> list[Mapping[str, Any]]:
    """The option is one policy or a list of them."""
    return [given] if isinstance(given, Mapping) else list(given or ())


async def refuse_stray_rules(session: AsyncSession, setting: str, rules: Any) -> None:
    """A rule with a misspelt name would let its tool run unasked. The session must have all its tools by now."""
    if not (exact := [name for each in policies_of(rules) for name in each if "*" not in name]):
        return
    try:
        await session.check_tools(exact)
    except CellhostError as error:
        if error.code != "not_found":
            raise
        advice = 'For a tool that is not always there, end its name with "*".'
        raise CellhostError("invalid_option", f"A rule in {setting} has no effect. {error.message} {advice}") from None
