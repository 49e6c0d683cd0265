"""The output of one call to the core."""

from dataclasses import dataclass, field

from stayline.core.effects import Effect
from stayline.core.records import Record
from stayline.core.state import State, apply


@dataclass(slots=True)
class Step:
    """Collects records and effects. A record is applied at once, so later rules see it."""

    state: State
    now_ms: int
    records: list[Record] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)

    def record(self, record: Record) -> None:
        apply(self.state, record, self.now_ms)
        self.records.append(record)

    def do(self, effect: Effect) -> None:
        self.effects.append(effect)
