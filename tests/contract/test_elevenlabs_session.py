"""A whole session that speaks through ElevenLabs."""

import pytest

from stayline import Agent, ElevenLabsTTS, Stayline
from stayline.providers import ProviderError
from stayline.testing import ScriptedListen, ScriptedThink, SimulatedCaller
from stayline.testing._elevenlabs import ElevenLabsStandIn
from tests.contract.vendors import KEY


class Drawling(ElevenLabsStandIn):
    """Hurries through everything but a z. An even pace would reach "in" after 3.7 s."""

    def _durations_ms(self, text):
        return [6_000 if char == "z" else 5 for char in text]


async def test_an_interrupted_reply_is_cut_by_the_word_timings(tmp_path):
    config = tmp_path / "stayline.toml"
    config.write_text("")
    with Drawling(api_key=KEY) as vendor, Stayline(config=config, data=tmp_path / "data") as client:
        agent = Agent(
            client,
            stt=ScriptedListen(),
            llm=ScriptedThink(default="Your parcel is in zone four."),
            tts=ElevenLabsTTS(base_url=vendor.base_url, api_key=KEY),
        )
        async with agent.create_async_session() as session, SimulatedCaller(session) as caller:
            await caller.type("Where is it?")
            await caller.until(lambda: caller.heard.duration_ms > 400)
            await session.interrupt()
            await caller.next("turn.ended")
            reply = (await session.get_history())[-1]
    assert (reply.content.strip(), reply.interrupted) == ("Your parcel is in", True)


async def test_the_voice_that_was_picked_is_kept_until_it_is_refused(tmp_path, monkeypatch):
    async def speaker():
        tts = ElevenLabsTTS(base_url=vendor.base_url, api_key=KEY)
        agent = Agent(client, stt=ScriptedListen(), llm=ScriptedThink(), tts=tts)
        async with agent.create_async_session():
            return vendor.requests[-1].path.split("/")[3]

    with ElevenLabsStandIn() as vendor, Stayline(data=tmp_path) as client:
        assert [await speaker(), await speaker(), vendor._listings] == ["designed", "designed", 1]
        monkeypatch.setattr("stayline.testing._elevenlabs._RETIRED_VOICES", ["designed"])
        vendor._voices = [{"voice_id": "newer", "category": "generated"}]
        with pytest.raises(ProviderError, match="No voice has this id"):
            await speaker()
        assert await speaker() == "newer"
