import pytest

from stayline.core import inputs
from stayline.core.session.allowed_commands import ALLOWED
from stayline.protocol import commands
from stayline.protocol.errors import WrongState
from tests.core.driver import Driver

FIELDS = {
    commands.Say: {"text": "Hi"},
    commands.Think: {"text": "Hi"},
    commands.Press: {"keys": "1"},
    commands.Transfer: {"destination": "desk"},
    commands.Approve: {"call_id": "call_1", "approved": True},
}
STATUSES = ("idle", "starting", "running", "paused", "stopping", "stopped", "error")


def session_in(status):
    call = Driver(started=status not in ("idle", "starting"))
    if status == "starting":
        call.command(commands.Start)
    elif status == "paused":
        call.command(commands.Pause)
    elif status in ("stopping", "stopped"):
        call.command(commands.Stop)
        call.feed(*[inputs.ResponderClosed()] * (status == "stopped"))
    elif status == "error":
        call.feed(inputs.ResponderFailed(inputs.Failure("It broke.")))
    assert call.core.state.status == status
    return call


@pytest.mark.parametrize(
    ("kind", "status"), [(k, s) for k in ALLOWED for s in STATUSES if s not in ALLOWED[k]]
)
def test_a_command_at_the_wrong_time_is_refused_and_changes_nothing(kind, status):
    call = session_in(status)
    seq = call.core.state.seq
    with pytest.raises(WrongState, match=f"in {status} state"):
        call.command(kind, **FIELDS.get(kind, {}))
    assert call.core.state.seq == seq


def test_a_command_that_is_sent_again_is_obeyed_once_even_by_a_new_owner():
    call, say = Driver(), commands.Say(id="same", text="Hello.")
    call.feed(say, say)
    call.crash()
    call.feed(say)
    assert len(call.core.state.turns) == 1 and not call.core.state.requests
