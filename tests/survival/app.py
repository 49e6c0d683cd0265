"""The agent that the servers under test load. Its audio says which words were heard."""

import asyncio
from pathlib import Path

import numpy as np

from stayline import Agent, ToolContext, tool
from stayline.providers import Audio, Listen, Speak, WordEnd
from stayline.testing import ScriptedThink

WORD_MS = 120
COUNT = " ".join(f"N{n}{'.' * (n % 6 == 0)}" for n in range(1, 25))


class Measures(Listen):
    async def transcribe(self, audio, language):
        loud = np.flatnonzero(np.abs(audio.floats()) > 0.02)
        return f"I spoke for {round((loud[-1] - loud[0]) / 8_000) * 500} ms!" if len(loud) else ""


class Numbers(Speak):
    """Each sample of the word N7 is 7. Other words are 0."""

    async def speak(self, text, language):
        digits = ["".join(filter(str.isdigit, w)) * w.startswith("N") for w in text.split()]
        samples = np.repeat([int(each or 0) for each in digits], WORD_MS * 16)
        for count in range(len(digits)):
            yield WordEnd((count + 1) * WORD_MS)
        yield Audio(samples.astype("<i2").tobytes(), 16_000)


@tool
async def charge(ctx: ToolContext) -> str:
    with Path(ctx.metadata["ledger"]).open("a") as ledger:  # noqa: ASYNC230
        ledger.write(f"{ctx.idempotency_key}\n")
    await asyncio.sleep(2)
    return "charged"


@tool(approval=True)
def refund() -> str:
    return "refunded"


replies = {
    "waiting for a person": "I have asked.",
    "refunded": "It is done.",
    "count": COUNT,
    **{f"please {name}": {"tool": name} for name in ("charge", "book", "refund")},
}
agent = Agent(stt=Measures(), llm=ScriptedThink(replies), tts=Numbers(), tools=[charge, refund])
