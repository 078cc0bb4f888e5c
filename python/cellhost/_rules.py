"""The approval settings that an adapter is given, by the names of tools."""

from __future__ import annotations

from collections.abc import Iterable

from ._errors import CellhostError
from ._session import AsyncSession


async def refuse_stray_rules(session: AsyncSession, setting: str, names: Iterable[str] | None) -> None:
    """A rule with a misspelt name would let its tool run unasked. The session must have all its tools by now."""
    if not (exact := [name for name in names or () if "*" not in name]):
        return
    try:
        await session.check_tools(exact)
    except CellhostError as error:
        if error.code != "not_found":
            raise
        advice = 'For a tool that is not always there, end its name with "*".'
        raise CellhostError("invalid_option", f"A rule in {setting} has no effect. {error.message} {advice}") from None
