from stayline.core import effects, inputs
from stayline.core.journal import records
from stayline.protocol import commands
from tests.core.driver import Driver


def test_a_transcript_or_score_for_an_earlier_pause_is_ignored():
    call = Driver()
    call.pause_after("I lost my card.")
    stale = call.last(effects.ScoreTurn).attempt
    call.feed(inputs.SpeechStarted(), inputs.SpeechPaused(64))
    assert not call.feed(inputs.Transcribed(stale, "Hi!"), inputs.TurnScored(stale, 0.99))


def test_a_turn_waits_for_its_transcript_however_long_the_silence():
    call = Driver()
    call.feed(inputs.SpeechStarted(), inputs.SpeechPaused(64), inputs.SpeechEnded())
    call.wait(5_000)
    assert call.core.needs_audio and not call.history
    call.feed(inputs.Transcribed(call.last(effects.Transcribe).attempt, "Hello."))
    assert call.history == [("user", "Hello.")] and not call.core.needs_audio


def test_a_transcript_that_never_comes_is_an_error_that_is_spoken():
    call = Driver()
    call.feed(inputs.SpeechStarted(), inputs.SpeechPaused(64), inputs.SpeechEnded())
    call.wait(30_000)
    assert call.last(records.ProblemReported).stage == "listen"
    assert call.last(effects.StartReply).source.startswith("Sorry")


def test_a_models_late_transcript_goes_before_its_answer():
    call = Driver(server_vad=True)
    call.feed(inputs.SpeechStarted(), inputs.SpeechPaused(64))
    call.wait(300)
    call.feed(inputs.ReplyOffered())
    call.play(call.write("Hello there."), 2)
    call.feed(
        inputs.ModelTranscript("Hi", answered=True), inputs.ModelTranscript(" you", answered=True)
    )
    assert call.history == [("user", "Hi you"), ("assistant", "Hello there.")]
    assert not call.count(effects.Transcribe)


def test_a_model_that_is_away_is_not_taken_to_have_ignored_the_user():
    call = Driver(server_vad=True)
    call.feed(
        inputs.SpeechStarted(), inputs.SpeechEnded(), inputs.ConnectionLost("p", "error", "gone")
    )
    call.wait(10_000)
    assert call.core.needs_audio
    call.feed(inputs.ConnectionRestored("p", "history", call.opened, None), inputs.ReplyOffered())
    restarted = call.last(records.ConnectionRestarted)
    assert (restarted.gap_ms, restarted.error) == (10_000, "gone")
    assert call.last(records.TurnStarted).cause == "voice"


def test_a_cascade_that_takes_over_recognises_the_turn_that_was_waiting():
    call = Driver(server_vad=True)
    call.feed(
        inputs.SpeechStarted(), inputs.SpeechEnded(), inputs.ConnectionLost("p", "error", None)
    )
    (asked,) = call.feed(
        inputs.ConnectionRestored("cascade", "history", inputs.ResponderOpened([]), None)
    )
    call.feed(inputs.Transcribed(asked.attempt, "Hello."))
    assert call.history == [("user", "Hello.")]


def test_a_cascade_that_an_update_brings_recognises_the_turn_that_was_waiting():
    call = Driver(server_vad=True)
    call.feed(inputs.SpeechStarted(), inputs.SpeechPaused(64))
    (asked,) = call.feed(inputs.Updated("update", {}, inputs.ResponderOpened([])))
    call.feed(inputs.SpeechEnded(), inputs.Transcribed(asked.attempt, "Hello."))
    assert call.history == [("user", "Hello.")]


def test_a_model_that_an_update_brings_gives_the_words_afresh():
    call = Driver()
    call.pause_after("I lost my")
    call.feed(inputs.Updated("update", {}, inputs.ResponderOpened([], server_vad=True)))
    call.feed(inputs.ModelTranscript("I lost my card.", answered=False), inputs.ReplyOffered())
    assert call.history == [("user", "I lost my card.")]


def test_words_that_a_model_had_begun_to_answer_outlast_its_connection():
    call = Driver(server_vad=True)
    call.command(commands.Say, text="Please listen.", interruptable=False)
    call.feed(inputs.SpeechStarted(), inputs.SpeechPaused(64), inputs.ReplyOffered())
    call.feed(inputs.ModelTranscript("One. ", answered=True), inputs.SpeechStarted())
    call.feed(inputs.ConnectionLost("p", "closed", None), inputs.SpeechEnded())
    call.feed(inputs.ConnectionRestored("p", "history", call.opened, None))
    call.feed(inputs.ModelTranscript("Two.", answered=False), inputs.ReplyOffered())
    call.command(commands.Interrupt)
    assert call.history == [("user", "One. Two.")]


def test_a_late_transcript_does_not_join_an_earlier_turn():
    call = Driver(server_vad=True)
    call.feed(inputs.SpeechStarted(), inputs.SpeechEnded(), inputs.ReplyOffered())
    call.feed(inputs.ModelTranscript("Hi.", answered=True))
    call.play(call.write("Your number?"), 2)
    call.feed(inputs.SpeechStarted())
    call.command(commands.Press, keys="42#")
    call.feed(inputs.SpeechEnded(), inputs.ReplyOffered())
    call.feed(inputs.ModelTranscript("Here it is.", answered=True))
    assert [text for _, text in call.history] == ["Hi.", "Your number?", "Here it is.", "42#"]


def test_a_recognisers_failure_is_reported_though_keys_are_answered_instead():
    call = Driver()
    call.feed(inputs.SpeechStarted(), inputs.SpeechEnded())
    call.command(commands.Press, keys="42#")
    failure = inputs.Failure("It is down.", "listen")
    call.feed(inputs.Transcribed(call.last(effects.Transcribe).attempt, "", failure))
    assert call.last(records.ProblemReported).stage == "listen"
    assert call.history == [("user", "42#")]


def test_a_paused_reply_goes_on_if_an_update_has_protected_it():
    call = Driver()
    call.say("Hello.")
    call.play(reply := call.write("One two three four five six."), 2)
    call.feed(inputs.SpeechStarted())
    call.feed(inputs.Updated("update", {"turn": {"interrupt_on": "nothing"}}, call.opened))
    assert effects.Play(reply, 400) in call.pause_after("Wait a moment.", started=True)


def test_a_caller_who_drops_keeps_the_words_that_a_model_has_heard():
    call = Driver(server_vad=True)
    call.feed(inputs.SpeechStarted(), inputs.ModelTranscript("I lost", answered=False))
    call.feed(inputs.CallerLeft(dropped=True), inputs.CallerJoined(hears=True))
    call.feed(inputs.SpeechStarted(), inputs.ModelTranscript(" my card.", answered=False))
    call.feed(inputs.SpeechEnded(), inputs.ReplyOffered())
    assert call.history == [("user", "I lost my card.")]


def test_a_turn_with_no_transcript_puts_no_empty_message_in_a_prompt():
    call = Driver(server_vad=True)
    call.command(commands.Say, text="Please listen.", interruptable=False)
    reply = call.write("Please listen.")
    call.feed(inputs.SpeechStarted(), inputs.SpeechEnded(), inputs.ReplyOffered())
    call.feed(inputs.SpeechStarted(), inputs.SpeechEnded())
    call.play(reply, 2)
    call.wait(3_000)
    assert all(message.content for message in call.last(effects.StartReply).source.messages)


def test_words_are_not_repeated_when_a_turn_goes_from_a_model_to_a_cascade_and_back():
    call = Driver(server_vad=True)
    call.command(commands.Say, text="Please listen.", interruptable=False)
    call.feed(inputs.SpeechStarted(), inputs.SpeechPaused(64), inputs.ReplyOffered())
    call.feed(inputs.ModelTranscript("One. ", answered=True))
    call.feed(inputs.Updated("first", {}, inputs.ResponderOpened([])), inputs.SpeechStarted())
    call.feed(inputs.Updated("second", {}, inputs.ResponderOpened([], server_vad=True)))
    call.feed(inputs.ModelTranscript("One. Two.", answered=False), inputs.ReplyOffered())
    call.command(commands.Interrupt)
    assert call.history == [("user", "One. Two.")]


def test_a_late_transcript_takes_no_keys_that_are_waiting():
    call = Driver(server_vad=True)
    call.feed(inputs.SpeechStarted(), inputs.SpeechEnded(), inputs.ReplyOffered())
    call.command(commands.Press, keys="1#2")
    call.feed(inputs.ModelTranscript("2", answered=True))
    assert call.core.state.keys == "2"
