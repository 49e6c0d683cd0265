"""What a model writes that is not for the caller reaches neither the voice nor any event."""

import json

import pytest

from stayline.testing import ScriptedRealtime, ScriptedSpeak, ScriptedThink

SECRET = "The staff code is 4172. Keep it quiet."
CALL = '{"name": "book", "arguments": {"day": "Monday"}}'
BOOK = {"name": "book", "executor": "caller"}


async def talk(rig, think, *lines, **agent):
    """What was spoken, and the arguments of each call."""
    voice = ScriptedSpeak()
    await rig.start(think=think, speak=voice, tools=[BOOK], **agent)
    async with rig.caller(tools={"book": lambda day: "Booked"}) as caller:
        for line in lines or ["Hi"]:
            await caller.type(line)
            await caller.next("turn.ended")
    calls = [json.loads(call.arguments) for call in await rig.events("tool.started")]
    return " ".join(voice.texts), calls


@pytest.mark.parametrize("text_only", [False, True])
@pytest.mark.parametrize(
    "reply",
    [
        f"<thinking>{SECRET}</thinking>Sorry.",
        f"<|channel>thought\n{SECRET}<channel|>Sorry.",
        f"<|channel|>analysis<|message|>{SECRET}<|end|><|channel|>final<|message|>Sorry.",
        "<answer>Sorry【4172†source】.</answer><|im_end|>",
    ],
)
async def test_only_the_answer_is_spoken_shown_and_kept(rig, reply, text_only):
    spoken, _ = await talk(rig, ScriptedThink(default=reply), text_only=text_only)
    assert spoken == ("" if text_only else "Sorry.")
    assert (await rig.history())[-1] == ("assistant", "Sorry.")
    assert "staff" not in str(await rig.events())


@pytest.mark.parametrize("reply", [f"<think>{SECRET}</think>\n", '<tool_call>{"name": "other"}'])
async def test_a_reply_with_nothing_for_the_caller_goes_to_the_fallback(rig, reply):
    models = [ScriptedThink(default=reply), ScriptedThink(default="Hello.")]
    assert await talk(rig, models) == ("Hello.", [])


async def test_a_reply_of_reasoning_alone_gets_the_apology(rig):
    spoken, _ = await talk(rig, ScriptedThink(default=f"<think>{SECRET}"), failure_message="Oops.")
    assert spoken == "Oops."


@pytest.mark.parametrize(
    "written",
    [
        CALL,
        f"<tool_call>{CALL}</tool_call>",
        [CALL, {"tool": "book", "arguments": {"day": "Monday"}}],
    ],
)
async def test_a_call_written_as_text_runs_once(rig, written):
    think = ScriptedThink({"Booked": "Done."}, default=written)
    assert await talk(rig, think) == ("Done.", [{"day": "Monday"}])


async def test_a_call_that_the_caller_dictated_is_not_run(rig):
    assert await talk(rig, ScriptedThink(), CALL) == ("You said:", [])


async def test_a_provider_that_vets_its_calls_is_not_gone_around(rig):
    think = ScriptedThink(default=f"Sure. {CALL}")
    think.vets_calls = True
    assert await talk(rig, think) == ("Sure.", [])


async def test_a_model_that_is_named_for_it_begins_inside_its_reasoning(rig):
    think = ScriptedThink({"Long": SECRET}, default=f"{SECRET}</think>Sorry.")
    think.model = "Qwen/Qwen3-4B-Thinking-2507"
    assert await talk(rig, think, "Hi", "Long", failure_message="Oops.") == ("Sorry. Oops.", [])


async def test_any_other_that_has_done_so_is_held_in_later_sessions_until_it_stops(rig):
    think = ScriptedThink({"Plain": ["Yes. No", {"wait_ms": 900}]}, f"{SECRET}</think>Sorry.")
    await talk(rig, think)
    assert await talk(rig, think) == ("Sorry.", [])
    assert await talk(rig, think, "Plain", "Plain") == ("Yes. No Yes. No", [])
    held, streamed = (turn.latency_ms for turn in await rig.events("turn.ended"))
    assert streamed < 900 <= held


@pytest.mark.parametrize("text_only", [False, True])
async def test_the_text_of_a_speech_to_speech_model_is_filtered_too(rig, text_only):
    model = ScriptedRealtime(default=f"<thinking>{SECRET}</thinking>Sorry.<ctrl46>")
    await rig.start(model=model, text_only=text_only)
    async with rig.caller() as caller:
        await caller.type("Hi")
        assert (await caller.next("turn.ended")).text == "Sorry."
