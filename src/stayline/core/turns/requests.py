"""What becomes of a client's `say` or `think`, by what is going on just then."""

from typing import Literal

from stayline.core.journal import records
from stayline.core.step import Step
from stayline.protocol import commands
from stayline.protocol.errors import InvalidRequest

MAX_QUEUED = 100


def queue(
    step: Step,
    command: commands.Say | commands.Think,
    agent: Literal["listening", "thinking", "speaking"],
    *,
    user_speaking: bool,
) -> bool:
    """Queues or drops it. Returns whether it is to interrupt."""
    state = step.state
    if len(state.requests) >= MAX_QUEUED:
        raise InvalidRequest(f"{MAX_QUEUED} requests are queued already. Wait for them to end.")
    if isinstance(command, commands.Say):
        action, gives_way = command.priority.lower(), command.unless_user_speaking
    else:
        action, gives_way = str(getattr(command, f"on_{agent}")), False
    busy = agent != "listening" or user_speaking or state.requests
    if gives_way and user_speaking:
        step.record(records.RequestDropped(command.id, "user_speaking"))
    elif action == "ignore" and busy:
        step.record(records.RequestDropped(command.id, "busy"))
    else:
        step.record(
            records.RequestQueued(
                command=command.id,
                kind="inject" if action == "inject" else command.type,
                text=command.text,
                interruptable=command.interruptable,
                urgent=action == "interrupt",
                metadata=command.metadata if isinstance(command, commands.Think) else {},
            )
        )
        return action == "interrupt"
    return False
