"""Shell commands, waited for or in the background."""

from typing import Literal

from pydantic import Field

from stayline.protocol.base import Output
from stayline.protocol.operations.base import Done, Operation, Result, Timeout, Wait, operation
from stayline.protocol.workspace import ROOT, Argument, InnerPath, VariableName

MAX_OUTPUT_BYTES = 2**20


class CommandResult(Result):
    """`exit_code` is 128 and the number of the signal, if one killed it."""

    exit_code: int
    stdout: str
    stderr: str
    timed_out: bool
    truncated: bool = Field(description="The middle of a stream was left out.")
    duration_ms: int

    @property
    def success(self) -> bool:
        return self.exit_code == 0

    def _is_failure(self) -> bool:
        return not self.success

    def as_text(self) -> str:
        ending = (
            "It timed out, and was killed." if self.timed_out else f"Exit code {self.exit_code}."
        )
        parts = [self.stdout, self.stderr, "" if self.success else ending]
        if "\ufffd" in self.stdout:
            parts.append("[Some output was not UTF-8. Convert it, as with: iconv -f cp1252]")
        return "\n".join(part.rstrip() for part in parts if part.strip()) or "Done, with no output."


class Process(Output):
    id: str
    pid: int
    command: str
    exit_code: int | None = Field(description="None while it runs.")


class Started(Process, Result):
    pass


class Processes(Result):
    processes: list[Process]


class OutputChunk(Output):
    stream: Literal["stdout", "stderr"]
    text: str


class CommandOutput(Result):
    chunks: list[OutputChunk]
    cursor: int = Field(description="Give this as `after` to go on.")
    skipped: bool = Field(description="Some output was dropped before it was read.")
    exit_code: int | None = Field(description="None until it has ended and all has been read.")


class Ended(Result):
    result: CommandResult | None = Field(description="None while it runs.")


@operation("command.run", tool="shell")
class Run(Operation[CommandResult]):
    """Run a shell command on your own Linux computer, and get its output."""

    command: Argument
    cwd: InnerPath = ROOT
    env: dict[VariableName, Argument] = Field(default_factory=dict)
    stdin: str = ""
    timeout: Timeout = 60
    max_output: int = Field(default=MAX_OUTPUT_BYTES, ge=64, le=MAX_OUTPUT_BYTES)


@operation("command.start", tool="start_command")
class Start(Operation[Started]):
    """Start a shell command in the background, such as a server."""

    command: Argument
    cwd: InnerPath = ROOT
    env: dict[VariableName, Argument] = Field(default_factory=dict)
    stdin: str | None = Field(default=None, description="If left out, it stays open.")
    timeout: Timeout | None = None
    max_output: int = Field(default=MAX_OUTPUT_BYTES, ge=64, le=MAX_OUTPUT_BYTES)
    lossless: bool = Field(default=False, description="Hold it up rather than drop unread output.")
    binary: bool = Field(default=False, description="Stream each byte as one Latin-1 character.")


@operation("command.read", tool="read_command_output")
class Read(Operation[CommandOutput]):
    """Read what a background command has printed."""

    id: str
    after: int = Field(default=0, ge=0)
    wait: Wait = 0


@operation("command.wait")
class WaitFor(Operation[Ended]):
    id: str
    wait: Wait = 0


@operation("command.send_stdin")
class SendStdin(Operation[Done]):
    id: str
    data: bytes = b""
    close: bool = False


@operation("command.kill", tool="kill_command")
class Kill(Operation[Done]):
    """Kill a background command, and all that it started."""

    id: str
    signal: int = Field(default=9, ge=1, le=64)


@operation("command.list", tool="list_commands")
class List(Operation[Processes]):
    """List the background commands."""
