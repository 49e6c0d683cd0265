"""Keys that the caller presses. Each is stored at once, and they are answered together."""

from stayline.core.journal import records
from stayline.core.journal.state import State
from stayline.core.step import Step
from stayline.protocol import commands
from stayline.protocol.errors import InvalidRequest

_MOST_WAITING = 512


def press(step: Step, command: commands.Press) -> None:
    if len(step.state.keys) >= _MOST_WAITING:
        raise InvalidRequest("Too many keys are waiting. Let the agent answer them.")
    step.record(records.KeysPressed(command.id, command.keys))


def due_at_ms(state: State) -> int | None:
    return state.keys_at_ms + state.agent.keypad.timeout_ms if state.keys else None


def gathered(state: State, now_ms: int) -> str:
    """The next whole input, or "" while more may come."""
    settings = state.agent.keypad
    keys = state.keys[: settings.max_keys]
    if settings.end_key and settings.end_key in keys:
        return keys[: keys.index(settings.end_key) + 1]
    return keys if len(keys) == settings.max_keys or now_ms >= (due_at_ms(state) or 0) else ""
