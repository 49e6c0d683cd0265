"""Never silent: whatever fails, the caller hears of it and it is reported."""

import asyncio

import pytest

from stayline.core.turns.reply import Reply
from stayline.protocol import commands
from stayline.protocol.errors import ProviderError, Unavailable
from stayline.protocol.specs import AudioFormat
from stayline.providers import Listen, Think
from stayline.sdk._channel import Inbox
from stayline.testing import ScriptedListen, ScriptedSpeak, ScriptedThink

SORRY = "Sorry, something went wrong on my side. Could you say that again?"


class Deaf(Listen):
    async def transcribe(self, audio, language):
        raise KeyError("oops")


class BrownOut(Think):
    timeout = 1

    async def think(self, prompt):
        while True:
            yield ""
            await asyncio.sleep(0.2)


class Endless(Think):
    async def think(self, prompt):
        while True:
            yield "*" * 1_000


@pytest.mark.parametrize(
    ("stages", "said", "reported"),
    [
        ({"listen": Deaf()}, SORRY, "KeyError"),
        ({"listen": ScriptedListen(delay_ms=10**6)}, SORRY, "nothing came for 10 s"),
        ({"think": ScriptedThink(default={"error": "HTTP 500"})}, SORRY, "HTTP 500"),
        ({"think": ScriptedThink(default="")}, SORRY, "no words"),
        ({"think": BrownOut()}, SORRY, "nothing came for 1 s"),
        (
            {"think": ScriptedThink(default=["Yes. The price is", {"wait_ms": 10**6}])},
            f"Yes. {SORRY}",
            "nothing came",
        ),
        ({"think": Endless()}, SORRY, "20000 characters"),
    ],
)
async def test_a_failure_is_spoken_and_reported(rig, stages, said, reported):
    await rig.start(**stages)
    async with rig.caller() as caller:
        await caller.say()
        ended = await caller.next("turn.ended")
    assert ended.outcome == "error" and ended.text.lstrip("* ") == said
    assert caller.heard.duration_ms == 200 * len(said.split())
    assert reported in (await caller.next("error")).message


async def test_the_apology_is_in_the_agents_language(rig):
    await rig.start(think=ScriptedThink(default=""), language="es-MX")
    await rig.do(commands.Think(text="Hola"))
    await asyncio.sleep(1)
    assert (await rig.history())[-1][1].startswith("Lo siento")


async def test_with_no_voice_the_turn_still_ends_in_a_reported_error(rig):
    await rig.start(speak=ScriptedSpeak(delay_ms=10**6))
    async with rig.caller() as caller:
        await caller.type("Hi")
        assert (await caller.next("turn.ended")).outcome == "error"
    assert await rig.history() == [("user", "Hi")]


async def test_a_list_falls_back_in_order(rig):
    await rig.start(listen=[Deaf(), ScriptedListen()], think=[BrownOut(), ScriptedThink()])
    async with rig.caller() as caller:
        await caller.say()
        assert (await caller.next("turn.ended")).text == "You said: Hello."
    assert [warning.code for warning in caller.seen("warning")] == ["provider_failed"] * 2


async def test_a_provider_that_will_not_open_fails_the_start_and_it_can_start_again(rig):
    class Flaky(ScriptedThink):
        attempts = 0

        async def open(self, prompt):
            self.attempts += 1
            if self.attempts == 1:
                raise ProviderError("no such model")

    with pytest.raises(ProviderError, match="no such model"):
        await rig.start(think=Flaky())
    assert (await rig.channel.info(rig.id)).status == "error"
    await rig.do(commands.Start())
    assert (await rig.channel.info(rig.id)).status == "running"


async def test_what_a_caller_never_confirms_is_not_in_the_history(rig):
    await rig.start()
    hello = commands.Hello(audio_out=AudioFormat(), reports_playback=True)
    await rig.channel.connect(rig.id, hello, Inbox())
    await rig.do(commands.Say(text="Are you there?"))
    await asyncio.sleep(31)
    assert (await rig.events("turn.ended"))[0].reason == "playback_stalled"
    assert await rig.history() == []


async def test_with_the_store_down_no_tool_starts_and_the_caller_is_told(rig):
    runs, speak = [], ScriptedSpeak()
    think = ScriptedThink(default={"tool": "book"})
    await rig.start(think=think, speak=speak, tools=[{"name": "book", "executor": "caller"}])
    async with rig.caller(tools={"book": lambda: runs.append(1)}) as caller:
        await caller.next("caller.joined")
        await rig.database.write(lambda db: db.execute("ALTER TABLE journal RENAME TO away"))
        with pytest.raises(Unavailable, match="journal cannot be written"):
            await caller.type("Book it")
        await caller.next("closed")
    assert runs == [] and caller.seen("user.said") == []
    assert "end this call" in speak.texts[-1] and caller.heard.duration_ms > 2_000


async def test_a_short_store_outage_loses_nothing(rig):
    await rig.start()
    await rig.database.write(lambda db: db.execute("ALTER TABLE journal RENAME TO away"))
    sending = asyncio.create_task(rig.do(commands.Think(text="Hi")))
    await asyncio.sleep(2)
    assert not sending.done()
    await rig.database.write(lambda db: db.execute("ALTER TABLE away RENAME TO journal"))
    await sending
    assert await rig.history() == [("user", "Hi"), ("assistant", "You said: Hi")]


async def test_a_bug_in_one_session_leaves_the_others_alone(rig, monkeypatch):
    learn = Reply.learn

    def buggy(self, fact, now_ms):
        assert "poison" not in getattr(fact, "text", "")
        learn(self, fact, now_ms)

    monkeypatch.setattr(Reply, "learn", buggy)
    await rig.start()
    async with rig.caller() as bystander:
        await rig.start()
        async with rig.caller() as unlucky:
            await rig.do(commands.Think(text="poison"))
            assert (await unlucky.next("closed")).reason == "moved"
        await bystander.say()
        assert (await bystander.next("turn.ended")).outcome == "ok"


async def test_a_model_is_given_all_of_a_long_timeout(rig):
    slow = {"provider": "stayline.testing:ScriptedThink", "delay_ms": 50_000, "timeout": 60}
    await rig.start(think=slow, text_only=True)
    await rig.do(commands.Think(text="Hi"))
    await asyncio.sleep(55)
    assert [text for _, text in await rig.history()] == ["Hi", "You said: Hi"]
