"""Placeholder."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stayline.workspace.keeper import Keeper


class Links:
    def __init__(self, keeper: "Keeper") -> None: ...
    async def reopen(self) -> None: ...
    async def close(self) -> None: ...
