"""What every socket that carries a call leaves to its leg."""

import asyncio

import pytest

from stayline.engine.base.task_group import BackgroundTasks
from stayline.protocol import events
from stayline.protocol.errors import InvalidRequest, NotFound
from stayline.protocol.specs import AudioFormat
from stayline.server.transports.caller_leg import CallerLeg
from stayline.server.transports.ordered_output import OrderedOutput

PHONE = AudioFormat(encoding="mulaw", sample_rate=8_000)


class Call:
    """Both ends of a leg. `seen` has what reached either of them, in order."""

    def __init__(self, start_s=60):
        self.seen, self.answer = [], asyncio.get_running_loop().create_future()
        self.leg = CallerLeg(BackgroundTasks(), start_s, lambda: self.seen.append("late"))
        self.receive_audio = self.send_event = self.send_audio = self.seen.append

    def start(self):
        self.leg.start(self, lambda _: self.answer, PHONE, then=self.step("then"))
        return self

    async def connect(self):
        self.answer.set_result(self)
        await settled()
        return self

    def step(self, name):
        return lambda: self.seen.append(name)

    def disconnect(self, *, dropped):
        self.seen.append("dropped" if dropped else "hung up")

    def fail(self, error):
        self.seen.append(f"failed: {error.code}")

    def audio_dropped(self, error):
        self.seen.append("audio dropped")


async def settled():
    for _ in range(5):
        await asyncio.sleep(0)


async def test_only_a_leg_that_has_neither_started_nor_ended_is_late():
    waiting, started, ended = Call(0), Call(0).start(), Call(0)
    ended.leg.end()
    await started.connect()
    assert (waiting.seen, started.seen, ended.seen) == (["late"], ["then"], [])


async def test_early_input_goes_in_in_order_and_later_audio_at_once():
    call = Call().start()
    call.leg.receive_audio(b"1")
    call.leg.enqueue(call.step("message"), 1)
    call.leg.receive_audio(b"2")
    await settled()
    assert not call.seen
    await call.connect()
    call.leg.receive_audio(b"3")
    assert call.seen == [b"1", "message", b"2", "then", b"3"]


async def test_a_client_that_leaves_early_is_heard_out_and_then_disconnected_once():
    call = Call().start()
    call.leg.enqueue(call.step("message"), 1)
    call.leg.end(dropped=False)
    call.leg.end(dropped=True)
    await call.connect()
    call.leg.end()
    assert call.seen == ["message", "hung up"]


@pytest.mark.parametrize("holds_audio", [False, True])
async def test_steps_run_one_at_a_time_and_audio_waits_only_if_asked_to(holds_audio):
    call, slow = await Call().start().connect(), asyncio.Event()
    call.leg.enqueue(slow.wait, 1)
    call.leg.enqueue(call.step("second"), 1, holds_audio=holds_audio)
    await settled()
    call.leg.receive_audio(b"1")
    slow.set()
    await settled()
    assert call.seen[1:] == (["second", b"1"] if holds_audio else [b"1", "second"])


@pytest.mark.parametrize(("frame", "kept"), [(bytes(8_000), 60), (b"1", 12_000)])
async def test_early_audio_is_bounded_however_it_is_cut(frame, kept):
    call = Call().start()
    for _ in range(kept + 1):
        call.leg.receive_audio(frame)
    await call.connect()
    assert call.seen == ["audio dropped", *[frame] * kept, "then"]


async def test_waiting_messages_are_bounded_until_they_have_run():
    call = Call().start()
    with pytest.raises(InvalidRequest, match="Too many messages"):
        for _ in range(2_000):
            call.leg.enqueue(lambda: None, 0)
    await call.connect()
    call.leg.enqueue(call.step("more"), 0)
    await settled()
    assert call.seen == ["then", "more"]


@pytest.mark.parametrize(("error", "code"), [(NotFound(), "not_found"), (KeyError(), "internal")])
async def test_the_client_is_told_of_any_failure_to_connect(error, code):
    call = Call().start()
    call.answer.set_exception(error)
    await settled()
    call.leg.end()
    assert call.seen == [f"failed: {code}"]


async def test_ordered_output_follows_the_start_of_its_reply_without_what_was_cleared():
    def reply(n):
        started = events.ReplyStarted.model_construct(reply=n)
        text = events.ReplyText(reply=n, text="Hello.", start_ms=0)
        return started, text, events.AudioChunk(1, n, 0, b"")

    output = OrderedOutput(call := Call())
    (start_1, text_1, audio_1), (start_2, text_2, audio_2) = reply(1), reply(2)
    output.send_audio(audio_1)
    output.send_event(text_1)
    output.send_event(text_2)
    output.send_audio(audio_2)
    output.send_event(clear := events.AudioClear(reply=2))
    output.send_event(start_1)
    output.send_audio(audio_1)
    output.send_event(start_2)
    assert call.seen == [clear, start_1, text_1, audio_1, audio_1, start_2, text_2]
