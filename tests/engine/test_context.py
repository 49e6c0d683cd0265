"""A long call stays within what its model can read."""

import asyncio
import json
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stayline.engine.pipeline.context_window import estimate, fitted
from stayline.protocol import commands
from stayline.protocol.specs import ToolSpec
from stayline.providers import ChatMessage, ContextTooLong, Prompt, ToolCall
from stayline.testing import ScriptedThink

INTRODUCTION = "I am Zoë Quill, and my code is 7731."


def round_of(number, result="Found.", arguments="{}"):
    call = ToolCall("look", arguments, id=str(number))
    return ChatMessage("assistant", "", (call,)), ChatMessage("tool", result, answers=call)


def call_of(turns):
    """The prompt at each turn of a call."""
    history = ()
    for number in range(turns):
        said = {0: INTRODUCTION, 20: "Send it to flat 9."}.get(number)
        history += (ChatMessage("user", said or f"And what about {'that ' * (number % 9)}one?"),)
        yield Prompt("Be brief.", history)
        history += (*round_of(number), ChatMessage("assistant", f"Answer {number}."))


def text_of(prompt):
    return " ".join(message.content for message in prompt.messages)


def test_a_prompt_that_fits_is_untouched():
    *_, prompt = call_of(10)
    assert fitted(prompt, estimate(prompt)) is prompt


def test_old_exchanges_go_in_blocks_and_what_the_caller_gave_stays():
    sent = [fitted(prompt, 2_000) for prompt in call_of(120)]
    assert all(estimate(prompt) <= 2_000 for prompt in sent)
    assert all(INTRODUCTION in text_of(prompt) for prompt in sent)
    assert "flat 9" in text_of(sent[-1])
    assert "Answer 118." in text_of(sent[-1]) and "Answer 60." not in text_of(sent[-1])
    grew = [b.messages[: len(a.messages)] == a.messages for a, b in pairwise(sent)]
    assert sum(grew) >= 0.85 * len(grew)


def test_a_huge_message_result_or_argument_is_shortened():
    huge = f"start {'長い 文 ' * 50_000} end"
    arguments = json.dumps({"path": "a.txt", "text": huge})
    prompt = Prompt("Be brief.", (ChatMessage("user", huge), *round_of(1, huge, arguments)))
    question, asked, result = fitted(prompt, 2_000).messages
    assert json.loads(asked.tool_calls[0].arguments)["path"] == "a.txt"
    for message in question, result:
        assert message.content.startswith("start") and message.content.endswith("end")


def test_instructions_that_seem_too_long_are_left_for_the_model_to_judge():
    prompt = Prompt("指示" * 2_000, (ChatMessage("user", INTRODUCTION),))
    assert fitted(prompt, 1_000) == prompt


texts = st.builds(str.__mul__, st.text(min_size=1, max_size=4), st.sampled_from([1, 20, 3_000]))
exchanges = st.tuples(texts, texts, st.sampled_from([0, 1, 2, 40]))


@given(st.lists(exchanges, min_size=1, max_size=6), st.integers(1_000, 8_000), st.booleans())
def test_any_history_fits_and_stays_well_formed(exchanges, limit, greeted):
    messages = [ChatMessage("assistant", "Hello.")] * greeted
    for at, (said, result, rounds) in enumerate(exchanges):
        messages.append(ChatMessage("user", f"{at}: {said}"))
        messages += [m for n in range(rounds) for m in round_of((at, n), result[:600], said[:600])]
    prompt = Prompt("Be brief.", tuple(messages), (ToolSpec(name="look"),))
    short = fitted(prompt, limit)
    assert estimate(short) <= limit
    assert replace(short, messages=prompt.messages) == prompt
    assert [m for m in short.messages if m.role == "user"][-1].content.startswith(f"{at}:")
    assert short.messages[0].role != "tool"
    for before, after in pairwise([*short.messages, ChatMessage("user", "")]):
        assert before.tool_calls == ((after.answers,) if after.answers else ())


class Small(ScriptedThink):
    def __init__(self, characters, stated=None):
        super().__init__(default="Noted.")
        self.characters, self.context_tokens, self.refusals = characters, stated, 0

    async def think(self, prompt):
        if len(prompt.instructions + text_of(prompt)) > self.characters:
            self.refusals += 1
            raise ContextTooLong("that is too long")
        async for part in super().think(prompt):
            yield part


async def say(rig, text):
    await rig.do(commands.Think(text=text))
    await asyncio.sleep(1)


@pytest.mark.parametrize(("stated", "refusals"), [(1_000, 0), (None, 1), (100_000, 1)])
async def test_a_long_call_goes_on_whether_or_not_the_limit_is_known(rig, stated, refusals):
    think = Small(3_000, stated)
    await rig.start(think=[think, ScriptedThink(default="Backup.")])
    for text in [INTRODUCTION, *(f"{'and so on ' * 40}{n}" for n in range(20))]:
        await say(rig, text)
    assert [said for role, said in await rig.history() if role == "assistant"] == ["Noted."] * 21
    assert INTRODUCTION in text_of(think.prompts[-1])
    assert think.refusals == refusals
    assert await rig.events("warning", "error") == []


async def test_instructions_that_can_never_fit_are_reported_and_are_no_outage(rig):
    think = Small(100)
    await rig.start(think=[think, ScriptedThink(default="Backup.")], instructions="Be brief. " * 99)
    await say(rig, INTRODUCTION * 50)
    [warning] = await rig.events("warning")
    assert "too long" in warning.message and think.refusals <= 5

    think.characters = 10_000
    await say(rig, "Hello?")
    assert [said for _, said in await rig.history()][1::2] == ["Backup.", "Noted."]
    assert INTRODUCTION * 50 in text_of(think.prompts[-1])


async def test_past_max_history_the_opening_is_kept_and_the_rest_goes_in_blocks(rig):
    think = ScriptedThink(default="OK.")
    await rig.start(think=think, text_only=True, language="es")
    for text in ["My code is 4172", *(f"And {'more ' * n}" for n in range(64))]:
        await rig.do(commands.Think(text=text, on_thinking="append", on_speaking="append"))
    await asyncio.sleep(1)
    latest = list(think.prompts)[-10:]
    assert all(len(p.messages) <= 101 and "4172" in p.messages[0].content for p in latest)
    assert len({p.messages[1].content for p in latest}) <= 2
    assert latest[-1].instructions.endswith("Reply in Spanish.")


def test_tools_count_toward_a_prompts_size():
    tool = ToolSpec(name="look", description="word " * 100)
    assert estimate(Prompt("", tools=(tool,))) > estimate(Prompt("")) + 100
