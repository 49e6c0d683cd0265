"""The statuses in which each command may be given."""

from stayline.core import inputs
from stayline.core.journal.state import State
from stayline.protocol import commands
from stayline.protocol.errors import WrongState
from stayline.protocol.specs import Status

_TALK = (
    commands.Say,
    commands.Think,
    commands.Interrupt,
    commands.StartTurn,
    commands.Press,
    commands.Transfer,
)

# One that is not listed is always taken, or is checked by the part that carries it out.
ALLOWED: dict[type[inputs.ClientCommand], tuple[Status, ...]] = {
    commands.Approve: ("running", "paused"),
    commands.Pause: ("running", "paused"),
    commands.Resume: ("starting", "running", "paused"),
    commands.KeepAlive: ("starting", "running", "paused"),
    **dict.fromkeys(_TALK, ("starting", "running")),
}


def check(state: State, command: inputs.ClientCommand) -> None:
    if state.status not in ALLOWED.get(type(command), (state.status,)):
        raise WrongState(f"Cannot {command.type} in {state.status} state")
    if isinstance(command, _TALK) and not state.spec.conversation:
        raise WrongState(f"Cannot {command.type}: this session has only a workspace")
    if isinstance(command, commands.Resume) and state.transferring:
        raise WrongState("The call is being transferred. It resumes if nobody answers.")
    if isinstance(command, commands.HangUp) and state.status == "running" and state.transfer:
        raise WrongState("The call is being transferred. To end it anyway, stop it.")
