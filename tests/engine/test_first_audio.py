"""What makes a slow language model heard sooner."""

import pytest

from stayline.protocol import commands
from stayline.providers._interfaces.stages import PrefillingThink
from stayline.testing import ScriptedListen, ScriptedSpeak, ScriptedThink


class ReadsAhead(ScriptedThink, PrefillingThink):
    def __init__(self):
        super().__init__()
        self.read = []

    async def prefill(self, prompt):
        self.read.append(prompt)


async def test_a_model_is_given_all_but_the_callers_next_words_as_each_turn_ends(rig):
    think = ReadsAhead()
    await rig.start(think=think, listen=ScriptedListen(["One.", "Two."]), greeting="Hello there.")
    async with rig.caller() as caller:
        await caller.next("turn.ended")
        for _ in range(2):
            await caller.say()
            await caller.next("turn.ended")
    asked = list(dict.fromkeys(prompt.messages[:-1] for prompt in think.prompts))
    assert [len(messages) for messages in asked] == [1, 3]
    assert [prompt.messages for prompt in think.read[:2]] == asked


class Noting(ScriptedSpeak):
    def __init__(self):
        super().__init__()
        self.clauses = []

    def speak(self, text, language):
        self.clauses.append(text.strip())
        return super().speak(text, language)


LONG = "Leaves fall in the autumn because the tree saves water for the winter."


@pytest.mark.parametrize(
    ("word_ms", "first"), [(5, LONG), (80, "Leaves fall in the autumn")], ids=["quick", "slow"]
)
async def test_only_a_slow_models_first_clause_is_cut_short_at_a_phrase(rig, word_ms, first):
    voice = Noting()
    await rig.start(think=ScriptedThink(default=f"{LONG} {LONG}", word_ms=word_ms), speak=voice)
    async with rig.caller() as caller:
        await rig.do(commands.Think(text="Why?"))
        await caller.next("turn.ended")
    assert (voice.clauses[0].rstrip("."), voice.clauses[-1]) == (first.rstrip("."), LONG)
    assert (await rig.history())[-1] == ("assistant", f"{LONG} {LONG}")
