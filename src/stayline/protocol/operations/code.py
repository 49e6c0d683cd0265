"""Cells of code: Python, R and Java, which keep their state, and JavaScript."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, JsonValue

from stayline.protocol.base import Output
from stayline.protocol.operations.base import (
    Done,
    Exhibit,
    Operation,
    Result,
    Timeout,
    Wait,
    operation,
)
from stayline.protocol.operations.command import OutputChunk

_TEXT_CHARS = 5_000
_TRACEBACK_CHARS = 2_000
_ALIASES = {
    **dict.fromkeys(("py", "python3", "ipython"), "python"),
    **dict.fromkeys(("js", "node", "nodejs"), "javascript"),
    "rscript": "r",
}


def _unaliased(name: Any) -> Any:
    return _ALIASES.get(name.lower(), name.lower()) if isinstance(name, str) else name


Language = Annotated[Literal["python", "javascript", "r", "java"], BeforeValidator(_unaliased)]
Source = Annotated[str, Field(max_length=1_000_000)]


class RichResult(Output):
    """One thing that a cell displayed, in each form that it has."""

    model_config = ConfigDict(
        ser_json_bytes="base64", val_json_bytes="base64", serialize_by_alias=True
    )

    text: str | None = None
    html: str | None = None
    markdown: str | None = None
    latex: str | None = None
    json_value: JsonValue = Field(default=None, alias="json")
    chart: JsonValue = Field(default=None, description="A Vega-Lite specification.")
    png: bytes | None = Field(default=None, repr=False)
    jpeg: bytes | None = Field(default=None, repr=False)
    svg: str | None = Field(default=None, repr=False)
    is_main_result: bool = Field(default=False, description="The value of the last expression.")

    @property
    def json(self) -> JsonValue:  # type: ignore[override]  # A field cannot have this name.
        return self.json_value

    def _picture(self, name: str) -> Exhibit | None:
        if self.png:
            return Exhibit(f"{name}.png", "image/png", self.png)
        if self.jpeg:
            return Exhibit(f"{name}.jpg", "image/jpeg", self.jpeg)
        return Exhibit(f"{name}.svg", "image/svg+xml", self.svg.encode()) if self.svg else None


class CodeError(Output):
    name: str
    value: str
    traceback: str


class CodeResult(Result):
    stdout: str
    stderr: str
    results: list[RichResult]
    error: CodeError | None
    execution_count: int | None = Field(description="Counts the cells of one Python kernel.")
    duration_ms: int
    timed_out: bool
    truncated: bool = Field(description="Some output, or some result, was left out.")
    state_lost: bool = Field(description="The kernel ended, in this cell or since the last one.")

    @property
    def success(self) -> bool:
        return self.error is None

    @property
    def text(self) -> str | None:
        """The value of the last expression."""
        return next((result.text for result in self.results if result.is_main_result), None)

    def _is_failure(self) -> bool:
        return not self.success

    def _exhibits(self) -> list[Exhibit]:
        found: list[Exhibit] = []
        for result in self.results:
            if picture := result._picture(f"plot-{len(found) + 1}"):
                found.append(picture)
        return found

    def as_text(self) -> str:
        values = [r.markdown or r.text or "" for r in self.results if not r._picture("")]
        parts = [_ends(_lines(self.stdout, self.stderr, *values), _TEXT_CHARS)]
        if plots := len(self._exhibits()):
            parts.append(f"[{'A plot was' if plots == 1 else f'{plots} plots were'} shown.]")
        elif self.truncated:
            parts.append("[Some output was too large, and was left out.]")
        if error := self.error:
            trace = "" if error.traceback in self.stderr else error.traceback
            headline = f"{error.name}: {error.value}".removesuffix(": ")
            parts.append(
                _ends(_lines(trace, "" if headline in trace else headline), _TRACEBACK_CHARS)
            )
        if self.state_lost:
            parts.append("[The kernel was restarted, so earlier variables and imports are lost.]")
        return _lines(*parts) or "Done, with no output."


def _lines(*parts: str) -> str:
    return "\n".join(part.rstrip() for part in parts if part.strip())


def _ends(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]}\n[...]\n{text[-limit // 2 :]}"


class Queued(Result):
    id: str


class CodeOutput(Result):
    chunks: list[OutputChunk]
    results: list[RichResult]
    cursor: int = Field(description="Give this as `after` to go on.")
    result: CodeResult | None = Field(description="None until it has ended.")


@operation("code.run", tool="run_code")
class Run(Operation[CodeResult]):
    """Run code, and get what it prints and the value of its last expression.

    Python, R and Java keep their variables between calls. Plots are shown to the user.
    """

    code: Source
    language: Language = "python"
    timeout: Timeout = 60


@operation("code.start")
class Start(Operation[Queued]):
    """Queues a cell, and does not wait for it."""

    code: Source
    language: Language = "python"
    timeout: Timeout = 60
    stream: bool = Field(default=False, description="Give output as it comes. It must be read.")


@operation("code.read")
class Read(Operation[CodeOutput]):
    id: str
    after: int = Field(default=0, ge=0)
    wait: Wait = 0


@operation("code.interrupt", tool="interrupt_code")
class Interrupt(Operation[Done]):
    """Interrupt the code that is running. Variables are kept."""

    id: str | None = Field(default=None, description="By default, the cell that is running.")


@operation("code.restart", tool="restart_code")
class Restart(Operation[Done]):
    """Restart Python, R and Java, which forget their variables and imports. Files stay."""
