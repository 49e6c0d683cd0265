"""Whole sessions on Gemini Live, through restarts."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from stayline import Agent, GeminiLive, Stayline
from stayline.protocol.prompt import ToolCall
from stayline.testing import SimulatedCaller, babble
from stayline.testing._gemini_live import GeminiLiveStandIn

KEY = "test-key-0123456789"
SOON_S = 20  # Less than the vendor's delays below, which must not be waited out.


@pytest.fixture
def call(tmp_path):
    @asynccontextmanager
    async def call(vendor, options=None, line=None, **settings):
        config = tmp_path / "stayline.toml"
        config.write_text("")
        with vendor, Stayline(config=config, data=tmp_path / "data") as client:
            model = GeminiLive(base_url=vendor.base_url, api_key=KEY, **options or {})
            agent = Agent(client, model=model, **settings)
            async with (
                agent.create_async_session() as session,
                SimulatedCaller(session, **line or {}) as caller,
            ):
                yield session, caller

    return call


async def history(session):
    return [(entry.role, entry.content.strip()) for entry in await session.get_history()]


async def until(condition):
    async with asyncio.timeout(SOON_S):
        while not condition():  # noqa: ASYNC110 (the stand-in is on another thread)
            await asyncio.sleep(0.01)


@pytest.mark.parametrize(
    "name",
    [
        "gemini-2.5-flash-native-audio-latest",
        "gemini-3.8-live",
        "gemini-3.8-live-extended-thinking",
    ],
)
async def test_a_tool_gets_its_arguments_and_its_result_is_spoken(call, name):
    booked = []

    def book(seats: int, note: str | None = None) -> str:
        """Books a table."""
        booked.append((seats, note))
        return "table 7"

    asked = ToolCall("book", '{"seats": 4, "note": "window"}')
    vendor = GeminiLiveStandIn("For four.", [["One moment.", asked], "Booked."])
    async with call(vendor, {"model": name}, tools=[book]) as (session, caller):
        await caller.say(babble(500))
        await caller.next("turn.ended", SOON_S)
        assert booked == [(4, "window")]
        spoken = [entry for entry in await history(session) if entry[0] != "tool"]
        assert [text for _, text in spoken] == ["For four.", "One moment.", "Booked."]
    usage = (await session.get_info()).usage
    assert usage.input_tokens and usage.output_tokens and not usage.tokens_estimated


async def test_a_reply_that_came_without_audio_is_asked_for_again(call):
    vendor = GeminiLiveStandIn(replies=["Not a sound.", "Aloud."])
    vendor._soundless = 1
    async with call(vendor) as (session, caller):
        await caller.type("Well?")
        await caller.next("turn.ended", SOON_S)
        assert await history(session) == [("user", "Well?"), ("assistant", "Aloud.")]
        assert any("heard none" in text for _, text in vendor.context)


async def test_words_without_audio_are_the_reply_where_nobody_listens(call):
    vendor = GeminiLiveStandIn(replies=["In words.", "Twice."])
    vendor._soundless = 1
    async with call(vendor, line={"audio": None}) as (session, caller):
        await caller.type("Well?")
        await caller.next("turn.ended", SOON_S)
        assert await history(session) == [("user", "Well?"), ("assistant", "In words.")]


async def test_a_warning_lets_the_reply_finish(call):
    vendor = GeminiLiveStandIn(replies="One two three four.", word_gap_s=0.1)
    async with call(vendor) as (session, caller):
        await caller.type("Count.")
        await caller.until(lambda: caller.heard.duration_ms)
        vendor.go_away(50)
        restart = await caller.next("connection.restarted", SOON_S)
        assert (restart.reason, restart.route) == ("vendor_warning", "handle")
        assert await history(session) == [("user", "Count."), ("assistant", "One two three four.")]


async def test_a_turn_that_never_ends_is_swapped_before_the_deadline(call):
    vendor = GeminiLiveStandIn(replies=["On " * 200, "Done."], word_gap_s=0.1)
    async with call(vendor) as (_, caller):
        await caller.type("Count.")
        await caller.until(lambda: caller.heard.duration_ms)
        vendor.go_away(1)
        assert (await caller.next("connection.restarted", SOON_S)).reason == "vendor_warning"


async def test_speech_during_a_gap_is_answered_once(call):
    vendor = GeminiLiveStandIn("Are you there?", "Yes.")
    async with call(vendor) as (session, caller):
        speech = asyncio.create_task(caller.say(babble(700)))
        await asyncio.sleep(0.3)
        vendor.setup_delay_s = 0.8
        vendor.disconnect()
        await speech
        await caller.next("turn.ended", SOON_S)
        assert await history(session) == [("user", "Are you there?"), ("assistant", "Yes.")]
        assert vendor.context == [("user", "Are you there?"), ("model", "Yes.")]


async def test_the_old_socket_closes_before_the_resume(call):
    vendor = GeminiLiveStandIn(refuses_overlap=True, pong_delay_s=25)
    async with call(vendor, greeting="Welcome.") as (session, caller):
        await caller.next("turn.ended", SOON_S)
        vendor.go_away(50)
        restart = await caller.next("connection.restarted", SOON_S)
        assert (restart.route, restart.error, len(vendor.requests)) == ("handle", None, 2)
        assert await history(session) == [("assistant", "Welcome.")]


async def test_a_refused_handle_falls_back_to_history(call):
    vendor = GeminiLiveStandIn(replies="Noted.", refuses_handles=True, forgets_seed=True)
    async with call(vendor) as (_, caller):
        await caller.type("My code is 4172.")
        await caller.next("turn.ended", SOON_S)
        vendor.drop(1011)
        restart = await caller.next("connection.restarted", SOON_S)
        assert restart.route == "history" and "1007" in restart.error
        await until(lambda: vendor.context == [("user", "My code is 4172."), ("model", "Noted.")])

        vendor.refuses_handles = False
        await caller.type("Go on.")  # The vendor issues a handle after this turn, unasked.
        await caller.next("turn.ended", SOON_S)
        vendor.go_away(50)
        assert (await caller.next("connection.restarted", SOON_S)).route == "history"
        await until(lambda: ("user", "My code is 4172.") in vendor.context)


@pytest.mark.parametrize(
    "quirk", ["asks_again", "ignores_result", "ends_silently", "swallows_turn"]
)
async def test_a_call_that_spans_a_restart_runs_once(call, quirk):
    runs, release = [], asyncio.Event()

    async def book() -> str:
        """Books a table."""
        runs.append(1)
        await release.wait()
        return "table 7"

    replies = [ToolCall("book"), "Booked.", ToolCall("book"), "Again."]
    vendor = GeminiLiveStandIn(replies=replies, spanning_call=quirk, withholds_handles=False)
    async with call(vendor, tools=[book]) as (session, caller):
        await caller.type("Book.")
        await until(lambda: runs)
        vendor.disconnect()
        await caller.next("connection.restarted", SOON_S)
        release.set()
        await caller.next("turn.ended", SOON_S)
        assert len(runs) == 1 and any("table 7" in text for _, text in vendor.context)
        await caller.type("Once more.")
        await caller.next("turn.ended", SOON_S)
        spoken = [text for role, text in await history(session) if role == "assistant" and text]
        assert (len(runs), spoken) == (2, ["Booked.", "Again."])


async def test_a_late_and_unfinished_transcript_is_one_entry(call):
    vendor = GeminiLiveStandIn("Where is it?", "On its way.", late_transcripts=True)
    async with call(vendor) as (session, caller):
        await caller.say(babble(500))
        await caller.next("turn.ended", SOON_S)
        assert await history(session) == [("user", "Where is it?"), ("assistant", "On its way.")]


async def test_barge_in_tells_the_model_what_was_heard(call):
    vendor = GeminiLiveStandIn("Stop.", ["Far " * 80 + "end.", "Fine."], word_gap_s=0.05)
    async with call(vendor) as (session, caller):
        await caller.type("Talk.")
        await caller.until(lambda: caller.heard.duration_ms > 200)
        await caller.say(babble(600))
        await caller.until(lambda: len(caller.seen("turn.ended")) == 2, SOON_S)
        _, (_, heard), *rest = await history(session)
        assert rest == [("user", "Stop."), ("assistant", "Fine.")]
        await until(lambda: any("heard only" in text for _, text in vendor.context))
        (note,) = [text for _, text in vendor.context if "heard only" in text]
        assert heard and heard in note and "end." not in note


@pytest.mark.parametrize("first", ["typed", "spoken"])
async def test_the_next_question_sees_an_image(call, first):
    vendor, image = GeminiLiveStandIn("What is it?"), ("image", "image/jpeg, 4 bytes")
    async with call(vendor) as (session, caller):
        await session.show(b"\xff\xd8\xff\xe0")
        await until(lambda: vendor.context == [image])
        await (caller.type("What is it?") if first == "typed" else caller.say(babble(500)))
        await caller.next("turn.ended", SOON_S)
        assert vendor.context[:2] == [image, ("user", "What is it?")]
        await caller.type("Thanks.")
        await caller.next("turn.ended", SOON_S)
        assert vendor.context.count(image) == 1
