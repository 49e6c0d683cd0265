"""The output of one call to the core."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from stayline.core.effects import Effect
from stayline.core.journal.fold import apply
from stayline.core.journal.records import Record
from stayline.core.journal.state import State
from stayline.protocol.specs import Executor

RunnerFor = Callable[[str, Executor], str]
"""Who would run this tool just now: a worker's name, a client's instance, or "" if unknown."""


def nobody(tool: str, executor: Executor) -> str:
    return ""


@dataclass(slots=True)
class Step:
    """Collects records and effects. A record is applied at once, so later rules see it."""

    state: State
    now_ms: int
    runner_for: RunnerFor = nobody
    used: Counter[str] = field(default_factory=Counter)  # Not yet recorded. It outlives the step.
    records: list[Record] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)

    def record(self, record: Record) -> None:
        apply(self.state, record, self.now_ms)
        self.records.append(record)

    def count(self, unit: str, amount: int) -> None:
        self.used[unit] += amount

    def take_usage(self) -> dict[str, int]:
        """It rides on records that are written anyway."""
        taken = dict(+self.used)
        self.used.clear()
        return taken

    def do(self, effect: Effect) -> None:
        self.effects.append(effect)
