import pytest

from stayline.core import effects, inputs
from stayline.core.journal import records
from stayline.protocol import commands
from stayline.protocol.prompt import ToolCall
from tests.core.driver import Driver

LONG = "one two six ten red tan ash elm cat dog owl bee"


def speaking(heard_words=6, **agent):
    call = Driver(**agent)
    call.say("Count!")
    call.play(reply := call.write(LONG), heard_words)
    return call, reply


def test_a_draft_makes_no_sound_record_or_tool_call_until_the_turn_ends():
    call = Driver(tools=[{"name": "book"}])
    stored = len(call.journal)
    call.pause_after("Book it!")
    reply = call.write("Booking.", ToolCall("book", "{}"))
    assert len(call.journal) == stored and not call.count(effects.Play | effects.RunTool)
    play, run = call.feed(inputs.SpeechEnded())[-2:]
    assert (play, run.name) == (effects.Play(reply, 0), "book")


def test_a_draft_is_discarded_when_the_user_goes_on():
    call = Driver()
    call.pause_after("I want")
    reply = call.write("Want what?")
    assert effects.EndReply(reply, cut=True) in call.feed(inputs.SpeechStarted())
    assert not call.count(records.ReplyStarted)


@pytest.mark.parametrize("noise", ["", "Mm-hmm."])
def test_a_sound_pauses_a_reply_and_noise_resumes_it_where_it_was(noise):
    call, reply = speaking()
    assert effects.Pause(reply) in call.feed(inputs.SpeechStarted())
    assert call.say(noise, started=True)[-1] == effects.Play(reply, 1_200)
    call.play(reply, 12)
    assert call.history == [("user", "Count!"), ("assistant", LONG)]


def test_words_cut_a_reply_at_the_last_word_heard():
    call, _ = speaking()
    call.say("Stop that!")
    assert call.history[1:] == [("assistant", "one two six ten red tan"), ("user", "Stop that!")]


def test_a_paused_reply_holds_its_tool_calls():
    call = Driver(tools=[{"name": "book"}])
    call.say("Book it!")
    reply = call.write(LONG, whole=False)
    call.play(reply, 6)
    call.feed(inputs.SpeechStarted(), inputs.ReplyGenerated(reply, 0, (ToolCall("book", "{}"),)))
    call.say("No, wait!", started=True)
    assert not call.count(records.ToolStarted)


def test_a_new_owner_says_the_rest_of_an_orphan():
    call, reply = speaking()
    call.crash()
    at = commands.Playback(reply=reply, played_ms=1_600)
    call.feed(inputs.CallerJoined(hears=True, playback=at))
    rest = call.last(effects.StartReply)
    assert rest.source == " cat dog owl bee" and rest.reply > reply + 100
    call.play(call.write(rest.source), 4)
    assert call.history[-1] == ("assistant", LONG) and call.core.at_rest


def test_a_reply_that_stalls_is_followed_by_an_apology():
    call = Driver()
    call.say("Hello!")
    call.wait(30_000)
    assert call.last(records.ReplyEnded).outcome == "failed"
    assert call.last(effects.StartReply).source.startswith("Sorry")


def test_a_new_owner_answers_a_turn_that_went_on_as_one():
    call, _ = speaking(heard_words=2)
    call.say("In French!")
    before = call.last(effects.StartReply).source
    call.crash()
    call.feed(inputs.CallerJoined(hears=True))
    assert call.history == [("assistant", "one two"), ("user", "Count! In French!")]
    assert call.last(effects.StartReply).source.messages[:2] == before.messages


@pytest.mark.parametrize(("instance", "reason"), [(None, "caller_left"), ("cli_1", "speech")])
def test_a_caller_who_drops_while_going_on_leaves_no_turn_open(instance, reason):
    call = Driver()
    call.feed(inputs.CallerJoined(hears=True, instance=instance))
    call.say("Count!")
    call.play(call.write(LONG), 2)
    call.pause_after("And also")
    call.feed(inputs.CallerLeft(dropped=True))
    assert call.last(records.TurnEnded).reason == reason and call.core.at_rest
