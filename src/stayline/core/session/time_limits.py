"""When a session ends by itself."""

from stayline.core.journal.state import State
from stayline.core.session import hang_up, phone
from stayline.core.turns.reply import Reply


def due(state: State, reply: Reply | None, idle_since_ms: int | None) -> dict[str, int]:
    """Each reason to end that is counting down, and when it is up."""
    spec, limits = state.spec, {}
    if state.status == "paused":
        if at_ms := phone.dial_by_ms(state):
            limits["caller_lost"] = at_ms
        if spec.pause_timeout:
            limits["pause_timeout"] = state.status_at_ms + round(spec.pause_timeout * 1000)
    elif state.status != "running":
        return {}
    elif state.caller_lost_at_ms and spec.reconnect_timeout:
        since_ms = max(state.caller_lost_at_ms, state.status_at_ms)
        limits["caller_lost"] = since_ms + round(spec.reconnect_timeout * 1000)
    elif spec.idle_timeout and idle_since_ms is not None:
        limits["idle_timeout"] = idle_since_ms + round(spec.idle_timeout * 1000)

    if state.transfer and state.status == "paused":
        return limits
    if state.hang_up and (at_ms := hang_up.deadline_ms(state, reply)):
        limits[state.hang_up.reason] = at_ms
    elif spec.max_duration and state.started_at_ms is not None:
        limits["max_duration"] = state.started_at_ms + round(spec.max_duration * 1000)
    return limits
