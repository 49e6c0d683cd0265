"""What the checks found, and its table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from stayline.text.terminal import one_line

_HEADINGS = ("", "AGENT", "STAGE", "PROVIDER", "START", "FIRST OUTPUT")
_SHORTEST_SECRET = 6  # Anything shorter would also match ordinary words.


@dataclass(slots=True)
class Row:
    """One provider. It holds no key."""

    agents: list[str]
    stage: str
    provider: str
    start_ms: int | None = None
    first_output_ms: int | None = None
    seen: str = ""
    warnings: list[str] = field(default_factory=list)
    failure: str = ""

    @property
    def verdict(self) -> Literal["ok", "warn", "FAIL"]:
        return "FAIL" if self.failure else "warn" if self.warnings else "ok"

    def hide(self, secrets: Iterable[str]) -> None:
        """An adapter of ours hides its key in what it quotes. A user's own class may not."""
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                texts = (self.seen, self.failure, *self.warnings)
                self.seen, self.failure, *self.warnings = (
                    text.replace(secret, "[hidden]") for text in texts
                )


def table(rows: Sequence[Row]) -> str:
    cells = [_HEADINGS, *map(_cells, rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    heading, *lines = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)
    printed, margin = [heading], " " * (widths[0] + 4)
    for row, line in zip(rows, lines, strict=True):
        notes = filter(None, dict.fromkeys([row.seen, *row.warnings, row.failure]))
        printed += [line, *(margin + one_line(note) for note in notes)]
    return "\n".join(printed)


def _cells(row: Row) -> tuple[str, ...]:
    times = ("-" if ms is None else f"{ms} ms" for ms in (row.start_ms, row.first_output_ms))
    names = map(one_line, (", ".join(row.agents), row.stage, row.provider))
    return (row.verdict.ljust(4), *names, *times)
