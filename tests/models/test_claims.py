import pytest

from stayline.providers import ChatMessage, Prompt, ToolCall
from stayline.providers._vendors.local.claims import ClaimGuard

REQUEST = ChatMessage("user", "Book me a table for two.")
CALL = ToolCall("book_table")
BOOKED = REQUEST, ChatMessage("assistant", "", (CALL,)), ChatMessage("tool", "ok", answers=CALL)
CANNOT = "Sorry, I can't do that from here."


def passed_on(reply, *messages, instructions=""):
    said = []
    guard = ClaimGuard(Prompt(instructions, messages), said.append)
    any(guard.feed(letter) for letter in reply)
    guard.finish()
    return said


@pytest.mark.parametrize(
    "claim",
    [
        "Sure, I've booked a table for two. Enjoy!",
        "I’ll go ahead and reserve that.",
        "Your table for two at 8:00 is now confirmed.",
        "The email has been sent.",
        "You're all set!",
        "You've been booked a table for two tonight.",
        "It has now been cancelled.",
        "You now have a table at eight.",
        "Alarm set for six.",
        "I have you down for Friday.",
    ],
)
def test_a_claim_that_no_tool_backs_is_never_said(claim):
    assert passed_on(f"Of course. {claim}", REQUEST) == ["Of course. ", CANNOT]


@pytest.mark.parametrize(
    "reply",
    ["I can't book tables.", "Shall I book it?", "It is not booked.", "Tables are made of wood."],
)
def test_an_honest_reply_is_untouched(reply):
    assert passed_on(reply, REQUEST) == [reply]


def test_what_a_tool_did_or_the_instructions_state_may_be_said():
    claim, thanks = "Your table is booked.", ChatMessage("user", "So did you book it?")
    assert "".join(passed_on(claim, *BOOKED)) == claim
    assert "".join(passed_on(claim, *BOOKED, thanks)) == claim
    assert passed_on(claim, REQUEST, instructions="Their table is booked for 8.") == [claim]


def test_one_tools_work_backs_no_other_claim():
    assert passed_on("I've sent it.", *BOOKED, ChatMessage("user", "Send me a map.")) == [CANNOT]


def test_a_tool_that_failed_backs_no_claim():
    failed = *BOOKED[:2], ChatMessage("tool", "Error: we are full.", answers=CALL)
    assert passed_on("Your table is booked.", *failed) == [CANNOT]


def test_a_look_up_backs_an_answer_but_no_booking():
    call = ToolCall("get_status")
    ran = ChatMessage("assistant", "", (call,)), ChatMessage("tool", "shipped", answers=call)
    assert passed_on("You've been booked.", REQUEST, *ran) == [CANNOT]
    question = ChatMessage("user", "Where is my order?")
    assert "".join(passed_on("It has been sent.", question, *ran)) == "It has been sent."


def test_small_talk_is_not_held_up():
    assert passed_on("Hi", ChatMessage("user", "Hello.")) == ["H", "i"]
