"""What is masked is shown nowhere and stored sealed, and the model and tools still get it."""

import asyncio
import json
import re

import pytest

from stayline.config.settings import Config
from stayline.engine.build import WiredEngine
from stayline.protocol import commands
from stayline.protocol.errors import ProviderError
from stayline.protocol.specs import SessionFilter
from stayline.providers._interfaces.realtime import UserWords
from stayline.sdk._channel import Inbox
from stayline.sdk._channel.embedded import EmbeddedChannel
from stayline.store.sqlite import SqliteStore
from stayline.testing import ScriptedListen, ScriptedRealtime, ScriptedThink, babble

CARD, DIGITS = "5555 3412 4444 1115", "5555341244441115"
TOOLS = [{"name": "charge", "sensitive": ["pin"]}]


async def everything(rig):
    """All that the API gives of the session, and every byte of the database."""
    shown = [await rig.channel.export(rig.id, form) for form in ("json", "vtt")]
    shown.append((await rig.channel.info(rig.id)).model_dump_json())
    stored = await rig.database.read(lambda db: db.serialize())
    return "".join(shown) + stored.decode("latin-1")


async def found(rig, text):
    return [each.id for each in (await rig.channel.find(SessionFilter(text=text))).sessions]


async def think(rig, text):
    await rig.do(commands.Think(text=text))
    await asyncio.sleep(0.01)


def told(model):
    return " ".join(message.content for message in model.prompts[-1].messages)


async def test_a_spoken_card_is_masked_in_every_event_and_view(rig):
    await rig.start(listen=ScriptedListen([f"It is {CARD}."]), think=(model := ScriptedThink()))
    async with rig.caller() as caller:
        await caller.say(babble(600))
        await caller.next("turn.ended")
    assert CARD in told(model)
    assert await rig.history() == [
        ("user", "It is [masked]."),
        ("assistant", "You said: It is [masked]."),
    ]
    assert {"user.partial", "reply.text", "agent.said"} <= {event.type for event in caller.events}
    assert "3412 4444" not in str(caller.events) + await everything(rig)
    assert await found(rig, "it is") and not await found(rig, CARD) + await found(rig, "3412")


async def test_a_reply_that_is_cut_inside_a_card_gives_no_more_than_its_start(rig):
    await rig.start()
    async with rig.caller() as caller:
        await rig.do(commands.Say(text=f"It is {CARD} and more."))
        await caller.next("reply.text")
        while caller.heard.duration_ms < 1_300:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        await rig.do(commands.Interrupt())
    assert "4444" not in await everything(rig)


async def test_of_a_card_that_comes_over_several_turns_only_the_start_is_shown(rig):
    await rig.start(text_only=True, think=(model := ScriptedThink(default="Go on.")))
    for group in CARD.split():
        await think(rig, group)
    said = [text for role, text in await rig.history() if role == "user"]
    assert said == ["5555", "3412", "[masked]", "[masked]"] and "1115" in told(model)


@pytest.mark.parametrize("turns", [1, 60], ids=["from the journal", "from a snapshot"])
async def test_the_model_still_has_a_card_after_a_take_over(rig, turns):
    await rig.start(text_only=True, think=(model := ScriptedThink()), max_history=200)
    await think(rig, f"Use {CARD}")
    for _ in range(turns):
        await think(rig, "More")
    rig.new_engine()
    await think(rig, "Again")
    assert f"Use {CARD}" in told(model) and "3412 4444" not in await everything(rig)


async def test_a_tool_gets_real_values_after_a_take_over_and_nobody_sees_them_repeated(rig):
    arguments = {"pin": "73915", "card": int(DIGITS), "note": f"use {CARD}", "cents": 5}
    replies = {"pay": {"tool": "charge", "arguments": arguments}, "done": "7 3 9 1 5 is right."}
    tools = [TOOLS[0] | {"approval": True}]
    await rig.start(text_only=True, think=ScriptedThink(replies), tools=tools)
    await think(rig, "pay")
    (waiting,) = (await rig.channel.info(rig.id)).approvals
    masked = {"pin": "[masked]", "card": "[masked]", "note": "use [masked]", "cents": 5}
    assert json.loads(waiting.arguments) == masked

    rig.new_engine()
    hello = commands.Hello(role="controller", tools=["charge"])
    await rig.engine.connect(rig.channel._who, rig.id, hello, inbox := Inbox())
    await rig.do(commands.Approve(call_id=waiting.call_id))
    while (event := await anext(inbox)).type != "tool.call":
        pass
    assert event.arguments == arguments
    await rig.do(commands.ToolResult(call_id=event.call_id, result={"done": {"pin": "88024x"}}))
    await asyncio.sleep(0.01)
    assert (await rig.history())[-1] == ("assistant", "[masked] is right.")
    seen = await everything(rig)
    assert not [value for value in ('73915"', "7 3 9", "88024x", DIGITS, CARD) if value in seen]


@pytest.mark.parametrize("size", [1, 2, 3, 7])
@pytest.mark.parametrize(
    "card", [CARD, "five five five five three four one two" + " four" * 4 + " one one one five"]
)
async def test_a_card_in_the_fragments_of_a_speech_to_speech_model(rig, card, size):
    model = ScriptedRealtime(["It is"], default=f"Is it {' '.join(DIGITS)}?", transcript_delay_ms=0)
    await rig.start(model=model)
    async with rig.caller() as caller:
        await caller.say()
        await caller.next("user.said")
        for at in range(0, len(card) + 1, size):
            model._latest.queue.put_nowait(UserWords(f" {card}"[at : at + size], answered=True))
            await asyncio.sleep(0.02)
        await caller.next("turn.ended")
    await asyncio.sleep(1)
    (_, said), (_, read_back) = await rig.history()
    assert re.fullmatch(r"It is (5555 3? ?|(five ){4}(three)?[ a-z]{0,4})\[masked]", said)
    assert read_back == "Is it 5 5 5 5 3[masked]?"


async def test_json_escapes_hide_nothing(rig):
    rig.new_engine(Config(mask={"patterns": [r"\b\d{3}-\d\d-\d{4}\b"]}))
    result = {"memo": "SSN\n078-05-1120", "card": CARD.replace(" ", "\xa0"), "ids": [5555, 3412]}
    past = {"role": "tool", "name": "look", "content": json.dumps(result)}
    await rig.start(text_only=True, session={"history": [past]})
    shown = json.loads((await rig.history())[0][1])
    assert shown == result | {"memo": "SSN\n[masked]", "card": "[masked]"}


async def test_a_secret_variable_is_masked_when_the_model_repeats_it(rig):
    model, session = ScriptedThink(default="It is 739104."), {"variables": {"pin": "739104"}}
    await rig.start(text_only=True, think=model, sensitive=["pin"], session=session)
    await think(rig, "My PIN?")
    assert "739104" not in await everything(rig)


async def test_a_session_that_begins_with_a_masked_history_says_so(rig):
    await rig.start(text_only=True, session={"history": [{"role": "user", "content": "[masked]"}]})
    assert [warning.code for warning in await rig.events("warning")] == ["masked_history"]


async def test_sensitive_keys_are_sealed(rig):
    await rig.start(text_only=True, keypad={"sensitive": True}, think=(model := ScriptedThink()))
    await rig.do(commands.Press(keys="73915*8#"))
    await asyncio.sleep(0.01)
    assert "73915*8#" in told(model) and "73915*8" not in await everything(rig)


async def test_a_card_in_the_history_or_variables_that_a_session_begins_with(rig):
    session = {"history": [{"role": "user", "content": CARD}], "variables": {"number": DIGITS}}
    model = ScriptedThink(default="Yes.")
    await rig.start(text_only=True, think=model, instructions="{{number}}", session=session)
    rig.new_engine()
    await think(rig, "Well?")
    assert CARD in told(model) and model.prompts[-1].instructions == DIGITS
    assert CARD not in (seen := await everything(rig)) and DIGITS not in seen


async def test_the_operator_adds_patterns_and_may_leave_cards_alone(rig):
    rig.new_engine(Config(mask={"cards": False, "patterns": [r"\d{3}-\d\d-\d{4}", "[a-z]{6}"]}))
    await rig.start(text_only=True)
    await think(rig, f"078-05-1120, {CARD}")
    assert (await rig.history())[0] == ("user", f"[masked], {CARD}")
    assert "078-05" not in await everything(rig)


async def test_a_variable_that_an_update_makes_a_credential_stays_masked(rig):
    await rig.start(text_only=True, session={"variables": {"a": "one", "b": "two", "c": "three"}})
    http = {
        "url": "http://127.0.0.1/{{variables.c}}?api_key={{variables.a}}",
        "headers": {"Authorization": "Bearer {{variables.b}}"},
    }
    for tools in ([{"name": "t", "http": http}], []):
        await rig.do(commands.Update(agent={"tools": tools}))
        export = json.loads(await rig.channel.export(rig.id, "json"))
        for shown in ((await rig.channel.info(rig.id)).variables, export["session"]["variables"]):
            assert shown == {"a": "[masked]", "b": "[masked]", "c": "three"}


async def test_under_another_secret_a_session_is_read_and_not_resumed(rig):
    await rig.start(text_only=True)
    await think(rig, CARD)
    await rig.do(commands.Stop())
    rig._engines.append(
        engine := WiredEngine(Config(), SqliteStore(rig.database), b"another secret")
    )
    rig.channel = EmbeddedChannel(engine)
    assert (await rig.history())[0] == ("user", "[masked]")
    with pytest.raises(ProviderError, match="another master secret"):
        await rig.do(commands.Start())
