import pytest

from stayline.providers import ChatMessage, Prompt, ToolCall
from stayline.providers._local.chat import chat_request, shortened


def test_the_user_goes_first_and_the_sides_take_turns():
    said = [("assistant", "Hi!"), ("user", "I need"), ("user", "a taxi.")]
    messages = chat_request(Prompt("Help.", tuple(ChatMessage(*s) for s in said)))["messages"]
    assert [m["role"] for m in messages] == ["system", "user", "assistant", "user"]
    assert messages[-1]["content"] == "I need a taxi."


@pytest.mark.parametrize("excess", [0.01, 0.2, 0.5, 0.77, 0.99])
def test_shortening_keeps_calls_with_their_results_and_the_latest_exchange(excess):
    messages = []
    for number in range(10):
        call = ToolCall("look", id=str(number))
        messages += [
            ChatMessage("user", f"Question {number}"),
            ChatMessage("assistant", "", (call,)),
            ChatMessage("tool", "found", answers=call),
        ]
    kept = shortened(Prompt("", tuple(messages)), excess).messages
    assert 3 <= len(kept) < len(messages)
    assert kept[0].role == "user"
    assert list(kept) == messages[-len(kept) :]


def test_a_lone_long_message_is_clipped_until_nothing_more_can_go():
    prompt = Prompt("", (ChatMessage("user", f"start {'x' * 5000} end"),))
    while shorter := shortened(prompt, 0.3):
        prompt = shorter
    assert prompt.messages[0].content.split()[0].startswith("start")
    assert prompt.messages[0].content.endswith("end")
    assert len(prompt.messages[0].content) <= 200
