from stayline.providers import ChatMessage, Prompt
from stayline.providers._vendors.local.chat import chat_request


def test_the_user_goes_first_and_the_sides_take_turns():
    said = [("assistant", "Hi!"), ("user", "I need"), ("user", "a taxi.")]
    messages = chat_request(Prompt("Help.", tuple(ChatMessage(*s) for s in said)))["messages"]
    assert [m["role"] for m in messages] == ["system", "user", "assistant", "user"]
    assert messages[-1]["content"] == "I need a taxi."
