"""A transfer's edges, in the core alone."""

import pytest

from stayline.core import inputs
from stayline.core.conversation import Conversation
from stayline.core.journal import records
from stayline.core.journal.fold import apply
from stayline.core.journal.state import State
from stayline.protocol import commands
from stayline.protocol.errors import WrongState

TRANSFER = commands.Transfer(destination="desk")


def call(direction="inbound"):
    phone = {"direction": direction, "caller_number": "+1", "own_number": "+2"}
    spec = {"phone": phone, "agent": {"transfers": {"desk": "+14155550111"}}}
    apply(state := State("ses_1"), records.SessionCreated(spec), 0)
    core = Conversation(state)
    for fact in (commands.Start(), inputs.ResponderOpened([]), inputs.CallerJoined(True)):
        core.handle(fact, 0)
    return core


def stepped_aside():
    core = call()
    core.handle(TRANSFER, 0)
    core.handle(inputs.CallerLeft(dropped=True), 0)
    assert core.state.transferring
    return core


def test_a_transfer_that_is_never_dialled_ends_the_session():
    core = stepped_aside()
    core.handle(inputs.Tick(), core.deadline_ms)
    assert (core.state.reason, core.state.status_at_ms) == ("caller_lost", 30_000)


def test_one_that_is_dialled_lasts_until_the_call_ends():
    core = stepped_aside()
    core.handle(commands.LineStatus(leg="transfer", status="dialling"), 1)
    core.handle(inputs.Tick(), 3_600_000)
    assert core.state.transferring
    core.handle(commands.LineStatus(status="completed"), 3_600_000)
    assert core.state.reason == "hang_up"


def test_a_transfer_is_neither_begun_too_early_nor_overtaken_in_silence():
    with pytest.raises(WrongState, match="not been answered"):
        call("outbound").handle(TRANSFER, 0)
    (core := call()).handle(TRANSFER, 0)
    with pytest.raises(WrongState, match="being transferred"):
        core.handle(commands.HangUp(), 0)
