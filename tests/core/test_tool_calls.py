import pytest

from stayline.core import effects, inputs
from stayline.core.journal import records
from stayline.core.tools.calls import TRANSITIONS
from stayline.protocol import commands
from stayline.protocol.errors import WrongState
from stayline.protocol.prompt import ToolCall
from tests.core.driver import Driver

OUTCOMES = ("ok", "error", "unknown")


def call_in(phase):
    tool = {"name": "pay", "executor": "worker", "approval": phase == "waiting"}
    driver = Driver(tools=[tool])
    driver.say("Pay!")
    driver.write("", ToolCall("pay", "{}"))
    call = driver.core.state.unsettled[driver.last(records.ToolStarted).call_id]
    if phase in OUTCOMES:
        driver.feed(inputs.ToolReturned(call.request.id, phase, "first"))
    assert call.status == phase
    return driver, call


@pytest.mark.parametrize("trigger", ["approved", "refused", *OUTCOMES])
@pytest.mark.parametrize("phase", ["waiting", "running", *OUTCOMES])
def test_a_call_moves_as_its_table_says_and_in_no_other_way(phase, trigger):
    driver, call = call_in(phase)
    decision = {"call_id": call.request.id, "approved": trigger == "approved"}
    if trigger in OUTCOMES:
        driver.feed(inputs.ToolReturned(call.request.id, trigger, "second"))
    elif (phase, trigger) in TRANSITIONS:
        driver.command(commands.Approve, **decision)
    else:
        with pytest.raises(WrongState, match="not waiting"):
            driver.command(commands.Approve, **decision)
    assert call.status == TRANSITIONS.get((phase, trigger), phase)
    assert driver.count(effects.RunTool) == (phase != "waiting" or trigger == "approved")


def test_a_crash_makes_the_outcome_unknown_and_starts_nothing_again():
    driver, call = call_in("running")
    driver.crash()
    assert driver.core.state.unsettled[call.request.id].status == "unknown"
    assert driver.count(effects.RunTool) == 1


def test_a_result_that_is_only_kept_resumes_nothing():
    driver, call = call_in("running")
    assert not driver.feed(inputs.ResultKept(inputs.ToolReturned(call.request.id, "ok", "paid")))
    assert driver.journal[-1][0].result == "paid"
