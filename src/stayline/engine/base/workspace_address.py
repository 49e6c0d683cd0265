"""Which workspace is meant, and what it is to do next, as one worker tells another."""

from dataclasses import dataclass
from typing import Literal

from stayline.protocol.workspace import Workspace

Step = Literal["run", "pause", "stop", "sync"]


@dataclass(frozen=True, slots=True)
class Address:
    """`spec` is needed for all but `launched`, `erase`, shown files and replays. It has secrets."""

    project: str
    session_id: str
    node: str
    spec: Workspace | None = None
    key_id: str = ""  # Of the key that asks. Any link that is made falls with it.
