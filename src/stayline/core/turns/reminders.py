"""When a caller who has gone quiet is spoken to."""

from stayline.core.journal.state import State


class Reminders:
    def __init__(self) -> None:
        self._quiet_since_ms: int | None = None

    def note(self, now_ms: int, *, quiet: bool) -> None:
        """Any sound, with or without words, starts the wait again."""
        if not quiet:
            self._quiet_since_ms = None
        elif self._quiet_since_ms is None:
            self._quiet_since_ms = now_ms

    def due_at_ms(self, state: State) -> int | None:
        reminder = state.agent.reminder
        if not reminder or self._quiet_since_ms is None or (spent(state) and not reminder.hang_up):
            return None
        return self._quiet_since_ms + round(reminder.after * 1000)


def spent(state: State) -> bool:
    times = state.agent.reminder.times if state.agent.reminder else 0
    return times is not None and state.reminders_in_a_row >= times
