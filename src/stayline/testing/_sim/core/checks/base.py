"""What a check is shown."""

from collections.abc import Iterator
from typing import TypeVar

from stayline.core import Conversation, State, Step, inputs, records

Journal = list[tuple[records.Record, int]]
T = TypeVar("T")


class Check:
    """Each method may raise AssertionError. A message starts with its promise's number, if any."""

    def new_owner(self, state: State, now_ms: int) -> None:
        """What the last owner had not stored is gone."""

    def handled(self, event: inputs.Input, step: Step) -> None:
        """The core has taken this input."""

    def waiting(self, core: Conversation, now_ms: int) -> None:
        """Time is about to pass."""

    def settled(self, state: State, journal: Journal) -> None:
        """The faults have stopped, and there has been time."""


def stored(kind: type[T], journal: Journal) -> Iterator[T]:
    return (record for record, _ in journal if isinstance(record, kind))


def made(kind: type[T], step: Step) -> list[T]:
    """Its records or effects of this kind."""
    return [each for each in (*step.records, *step.effects) if isinstance(each, kind)]
