"""Terminals. One runs on whether or not anyone is reading it."""

from typing import Annotated

from pydantic import Field

from stayline.protocol.operations.base import Done, Operation, Result, Wait, operation
from stayline.protocol.operations.command import Processes, Started
from stayline.protocol.workspace import ROOT, Argument, InnerPath, VariableName

Side = Annotated[int, Field(ge=1, le=1000)]


class TerminalOutput(Result):
    data: bytes
    cursor: int = Field(description="Give this as `after` to go on.")
    skipped: bool = Field(description="Some output was dropped before it was read.")
    exit_code: int | None = Field(description="None until it has ended and all has been read.")


@operation("pty.create")
class Create(Operation[Started]):
    command: Argument | None = Field(default=None, description="By default, a shell.")
    cols: Side = 80
    rows: Side = 24
    cwd: InnerPath = ROOT
    env: dict[VariableName, Argument] = Field(default_factory=dict)


@operation("pty.read")
class Read(Operation[TerminalOutput]):
    id: str
    after: int = Field(default=0, ge=0)
    wait: Wait = 0


@operation("pty.send")
class Send(Operation[Done]):
    id: str
    data: bytes


@operation("pty.resize")
class Resize(Operation[Done]):
    id: str
    cols: Side
    rows: Side


@operation("pty.kill")
class Kill(Operation[Done]):
    id: str


@operation("pty.list")
class List(Operation[Processes]):
    pass
