"""Scripted calls, as a user would write them."""

import asyncio
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from stayline import Agent, GeminiLive, HttpCall, OpenAI, Stayline, ToolContext, ToolSpec, tool
from stayline.audio.files import wav_bytes
from stayline.events import IncomingCall, UserSaid
from stayline.protocol.errors import InvalidRequest, ProviderError, Unavailable, WrongState
from stayline.providers import Listen, Think
from stayline.testing import (
    OpenAIStandIn,
    Rehearsal,
    ScriptedRealtime,
    ScriptedSpeak,
    ScriptedThink,
    babble,
)
from tests.programs import need

LONG = "Your table is booked for tonight at eight and we look forward to seeing you all there."
BOOKING = {
    "booked": LONG,
    "book a table": ["One moment.", {"tool": "book", "arguments": {"people": 2, "name": "Ada"}}],
}


@tool
def book(people: int, name: str):
    return "booked"


def restaurant(**settings):
    return Agent(**{"llm": ScriptedThink(BOOKING), "tools": [book]} | settings)


def with_tool(function):
    replies = {"go": {"tool": "work"}}
    return Agent(llm=ScriptedThink(replies, "Got {last}"), tools=[tool(name="work")(function)])


def said(call):
    return [message.content for message in call.history if message.role == "user"]


@pytest.fixture(autouse=True)
def _nothing_is_left_behind(caplog):
    yield
    assert not [t for t in threading.enumerate() if t.name == "stayline-rehearsal"]
    assert not [r.message for r in caplog.get_records("call") if r.name == "asyncio"]


def booking_call():
    with Rehearsal(restaurant(greeting="Hello!")) as call:
        call.say("Book a table for two")
        assert call.expect_tool("book", people=2, name="ADA").result == "booked"
        call.interrupt("No, make it three", at=2)
        call.drop_network(seconds=5)
        call.expect_words("MAKE IT, three!")
    return call


def test_a_card_can_be_expected():
    card = "4242 4242 4242 4242"
    llm = ScriptedThink({"pay": {"tool": "book", "arguments": {"people": 1, "name": card}}})
    with Rehearsal(restaurant(llm=llm)) as call:
        call.say("pay")
        assert call.expect_tool("book", name=card).result == "booked"


def test_a_whole_call_can_be_read_afterwards():
    call = booking_call()
    assert call.heard[:3] == ["Hello!", "One moment.", "Your table is booked for tonight at"]
    assert said(call) == ["Book a table for two", "No, make it three"]
    assert [turn.outcome for turn in call.turns[:2]] == ["ok", "interrupted"]
    assert [(run.name, run.outcome) for run in call.tool_calls] == [("book", "ok")]
    assert [event.type for event in call.events].count("caller.joined") == 2
    assert 4_000 < call.audio.duration_ms < 6_000 and 12 < call.time < 17


async def test_it_runs_inside_an_async_test_and_the_same_each_time():
    first, second = booking_call(), booking_call()
    assert first.heard == second.heard and first.time == pytest.approx(second.time, abs=0.1)


def test_time_passes_only_in_steps():
    with Rehearsal(restaurant()) as call:
        call.stay_silent(20)
        before = call.time
        time.sleep(0.05)
        assert call.time == before == pytest.approx(20, abs=0.01)


def test_a_failure_shows_the_call():
    with pytest.raises(AssertionError) as failure, Rehearsal(restaurant(), patience=9) as call:
        call.say("Book a table")
        call.expect_tool("book", people=3)
    lines = str(failure.value).splitlines()
    assert lines[0] == "Expected the tool book(people=3) within 9 s."
    for part in ('caller  says "Book a table"', 'book {"people": 2', 'said "One moment."'):
        assert any(part in line for line in lines)


def test_a_plain_assert_shows_the_call_too():
    with pytest.raises(AssertionError) as failure, Rehearsal(restaurant()) as call:
        call.type("Hi")
        assert call.tool_calls
    assert 'types "Hi"' in failure.value.__notes__[0]


def test_expectations_move_on_through_the_call():
    with Rehearsal(restaurant(greeting="Welcome."), text_only=True) as call:
        call.say("Book a table")
        call.expect_words("one moment")
        call.expect_tool("book")  # It began before those words had been heard.
        call.expect_words("tonight")
        for passed in ("welcome", "your table", "tonight", "eigh", "at and"):
            with pytest.raises(AssertionError, match="Expected to hear"):
                call.expect_words(passed, within=1)
        with pytest.raises(AssertionError, match="Expected the tool"):
            call.expect_tool("book", within=1)
        call.expect_words("at eight")
        call.expect_no_tool()
        call.say("Book a table")
        with pytest.raises(AssertionError, match="no call of book, but book was called"):
            call.expect_no_tool("book")


def test_words_that_were_cut_off_were_not_heard():
    with Rehearsal(Agent(llm=ScriptedThink(), greeting=LONG)) as call:
        call.interrupt("Stop that", at=1)
        with pytest.raises(AssertionError):
            call.expect_words("tonight", within=5)
        call.expect_words("your table is")


def test_an_interruption_that_cannot_happen_fails():
    with Rehearsal(Agent(llm=ScriptedThink(default="Fine."), greeting=LONG)) as call:
        call.stay_silent(3)
        with pytest.raises(AssertionError, match="past that already"):
            call.interrupt("Wait", at=1)
        call.say("Hello")
        with pytest.raises(AssertionError, match="the agent finished sooner"):
            call.interrupt("Wait", at=1)
        with pytest.raises(AssertionError, match="a reply to interrupt within 60 s"):
            call.interrupt("Wait")


def test_a_cough_and_a_lost_network_cost_no_words():
    with Rehearsal(Agent(llm=ScriptedThink(), greeting=LONG)) as call:
        call.cough(at=1)
        call.drop_network(2, at=3)
        call.expect_words(LONG)
        call.expect_silence(3)
    assert said(call) == [] and "user.speaking" in [event.type for event in call.events]


def test_silence_is_broken_by_speech():
    with Rehearsal(restaurant()) as call:
        call.say("Hello there.")
        with pytest.raises(AssertionError, match="3 s of silence, but heard the agent"):
            call.expect_silence(3)


@pytest.mark.parametrize(
    ("pause", "turns"), [(0.3, ["My number is 555 0100."]), (4, ["My number is", "555 0100."])]
)
def test_a_pause_gives_the_words_so_far(pause, turns):
    with Rehearsal(Agent(llm=ScriptedThink(default="Right."))) as call:
        call.say("My number is", pause=pause)
        call.say("555 0100.")
        call.wait()
    assert said(call) == turns
    assert next(e.text for e in call.events if e.type == "user.partial") == "My number is"


def test_speech_of_any_length_and_script_is_recognised():
    lines = ["Yes.", " ".join([LONG[:-1]] * 4), "我想订两个人的位子。", "¿Qué día es hoy?"]
    with Rehearsal(Agent(llm=ScriptedThink({"订": "好的没问题。"}, "Right."))) as call:
        for line in lines:
            call.say(line)
        call.expect_words("没问题")
        call.wait()
    assert said(call) == lines


def test_a_tool_that_hangs_up():
    def leave(ctx: ToolContext):
        ctx.session.say("Goodbye now.").wait()
        ctx.session.stop()

    with Rehearsal(with_tool(leave)) as call:
        with pytest.raises(AssertionError, match="to hang up within 1 s"):
            call.expect_hang_up(within=1)
        call.say("Go.")
        call.expect_words("goodbye now")
        call.expect_hang_up()
        with pytest.raises(AssertionError, match="The call ended before"):
            call.say("Hello?")


def test_options_hooks_and_the_config_file_are_used(tmp_path):
    class Hooks:
        def register_hooks(self, registry):
            registry.add_callback(IncomingCall, lambda call: call.variables.update(shop="Luigi's"))
            registry.add_callback(UserSaid, self.slowly)

        def slowly(self, event):
            time.sleep(0.2)
            seen.append((event.text, call.time))

    def whose(ctx: ToolContext):
        return ctx.metadata

    (config := tmp_path / "c.toml").write_text(
        """[agents.shop]
        greeting = "{{shop}}, hola {{name}}."
        listen = { provider = "deepgram" }
        think = { provider = "stayline.testing:ScriptedThink", replies.mesa = { tool = "whose" } }
        """
    )
    seen = []
    agent = Agent(Stayline(config=config), extends="shop", tools=[whose], hooks=[Hooks()])
    with Rehearsal(agent, variables={"name": "Ada"}, metadata={"id": 7}, language="es") as call:
        call.expect_words("luigis hola ada")
        call.say("Una mesa.")
        assert call.expect_tool("whose").result == '{"id":7}'
        call.stay_silent(30)
    assert seen[0][0] == "Una mesa." and seen[0][1] < 10


def test_a_page_runs_its_tool():
    agent = restaurant(tools=[ToolSpec(name="book", executor="caller")])
    with Rehearsal(agent, caller_tools={"book": lambda people, name: f"booked for {name}"}) as call:
        call.type("Book a table")
        assert call.expect_tool("book").result == "booked for Ada"


def on_a_thread():
    time.sleep(0.2)


async def in_a_subprocess():
    process = await asyncio.create_subprocess_exec("sleep", "0.2")
    await asyncio.wait_for(process.wait(), 5)


async def beside_a_sleep():
    async def tick():
        for _ in range(100):
            await asyncio.sleep(1)

    ticking = asyncio.create_task(tick())
    await in_a_subprocess()
    ticking.cancel()


async def polled():
    working = asyncio.get_running_loop().run_in_executor(None, time.sleep, 0.2)
    for _ in range(100):
        await asyncio.sleep(0.05)
        if working.done():
            return
    raise TimeoutError


@pytest.mark.parametrize("work", [on_a_thread, in_a_subprocess, beside_a_sleep, polled])
def test_the_clock_does_not_run_ahead_of_real_work(work):
    with Rehearsal(with_tool(work), text_only=True) as call:
        began = time.monotonic()
        call.type("go")
        assert call.expect_tool("work").outcome == "ok"
        assert call.time < 0.6 + time.monotonic() - began


def test_the_clock_waits_for_a_task_that_a_tool_leaves_running():
    async def work(ctx: ToolContext):
        async def later():
            await in_a_subprocess()
            await ctx.session.say("It is ready.")

        tasks.append(asyncio.create_task(later()))

    tasks = []
    with Rehearsal(with_tool(work), text_only=True) as call:
        call.type("go")
        call.expect_words("it is ready")


def test_sleep_is_virtual_however_it_is_awaited():
    @tool(timeout=7_200)
    async def work():
        await asyncio.sleep(600)
        await asyncio.gather(asyncio.sleep(600), asyncio.wait_for(asyncio.sleep(300), 400))
        async with asyncio.TaskGroup() as group:
            group.create_task(asyncio.sleep(600))
        await asyncio.wait([asyncio.create_task(asyncio.sleep(600))])

    llm = ScriptedThink({"go": [{"wait_ms": 9_000}, {"tool": "work"}]})
    with Rehearsal(Agent(llm=llm, tools=[work]), text_only=True) as call:
        call.type("go")
        assert call.expect_tool("work").outcome == "ok"
        assert call.time == pytest.approx(2_409.5, abs=0.1)


def test_a_vendor_and_an_http_tool_are_waited_for():
    class Slow(BaseHTTPRequestHandler):
        def do_GET(self):
            time.sleep(0.2)
            self.send_response(204)
            self.end_headers()

    def answer(request):
        time.sleep(0.2)
        return "From the vendor."

    with OpenAIStandIn(replies=[answer]) as vendor:
        agent = Agent(llm=OpenAI(base_url=vendor.base_url))
        with Rehearsal(agent, text_only=True) as call:
            call.say("Hello")
            call.expect_words("from the vendor")
    with HTTPServer(("127.0.0.1", 0), Slow) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        http = HttpCall(method="GET", url=f"http://127.0.0.1:{server.server_port}/")
        with Rehearsal(
            restaurant(tools=[ToolSpec(name="book", http=http)]), text_only=True
        ) as call:
            call.say("Book a table")
            assert call.expect_tool("book").outcome == "ok"


def test_a_scripted_speech_to_speech_model_hears_the_script():
    model = ScriptedRealtime(["Its own line."], BOOKING)
    with Rehearsal(Agent(model=model, tools=[book])) as call:
        call.say("Book a", pause=0.1)
        call.say("table")
        call.expect_tool("book", people=2)
        call.interrupt("No, make it three", at=1)
        call.expect_words("make it three")
    assert said(call) == ["Book a table", "No, make it three"]
    assert model._lines == ["Its own line."]


@pytest.mark.parametrize(
    ("agent", "error"),
    [
        (Agent(model=GeminiLive()), ProviderError),
        (restaurant(workspace=True), InvalidRequest),
        (Agent(Stayline("http://127.0.0.1:1")), InvalidRequest),
    ],
)
def test_what_needs_real_time_says_so(agent, error):
    with pytest.raises(error, match="real_audio=True"), Rehearsal(agent):
        pass


def test_mistakes_in_a_script_are_named():
    with pytest.raises(InvalidRequest, match="variables"):
        Rehearsal(restaurant(), variabels={})
    with pytest.raises(WrongState, match="inside `with"):
        Rehearsal(restaurant()).say("Hello")
    with Rehearsal(restaurant(workspace=True), workspace=False) as call:
        for mistake, message in [
            (lambda: call.say(" "), "text, a file or an Audio"),
            (lambda: call.say("hello.wav"), "real_audio=True"),
            (lambda: call.type(""), "text"),
            (lambda: call.stay_silent(-1), "number of seconds"),
            (lambda: call.stay_silent(None), "number of seconds"),
            (lambda: call.interrupt("No", at="2"), "number of seconds"),
            (lambda: call.expect_words("?!"), "a word"),
            (lambda: call.expect_no_tool("boook"), "'book'"),
        ]:
            with pytest.raises(InvalidRequest, match=message):
                mistake()


def test_real_audio_embedded_and_on_a_server(client, tmp_path):
    (file := tmp_path / "question.wav").write_bytes(wav_bytes(babble(400)))
    with Rehearsal(Agent(client, greeting=" ".join([LONG] * 4)), real_audio=True) as call:
        call.drop_network(0.1, at=0.2)
        call.interrupt(file)
        call.expect_words("you said first question")
    assert call.history[0].interrupted and len(call.heard[0]) < 4 * len(LONG)


class OwnListen(Listen):
    async def transcribe(self, audio, language):
        return f"Speech of {round(audio.duration_ms / 1000)} s in {language}."


def hearing_agent():
    return Agent(stt=OwnListen(), llm=ScriptedThink(), tts=ScriptedSpeak(20))


def test_real_audio_speaks_text():
    need("espeak-ng")
    with Rehearsal(hearing_agent(), real_audio=True, language="es") as call:
        call.say("Buenos días")
        call.expect_words("speech of 1 s in es")


def test_real_audio_with_no_voice_says_what_to_install(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "stayline.providers._vendors.local.speak", None)
    with Rehearsal(hearing_agent(), real_audio=True) as call:
        with pytest.raises(Unavailable, match="Install espeak-ng"):
            call.say("Hello")
        with pytest.raises(InvalidRequest, match="Cannot read"):
            call.say("missing.wav")


@pytest.mark.models
def test_the_local_voice_speaks_if_espeak_is_missing(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with Rehearsal(hearing_agent(), real_audio=True) as call:
        call.say("Good morning")
        call.expect_words("in en")


def test_the_models_context_limit_holds_in_a_rehearsal():
    sizes = []

    class Forgetful(Think):
        context_tokens = 1_000

        async def think(self, prompt):
            sizes.append(len(prompt.messages))
            yield "Right."

    with Rehearsal(Agent(llm=Forgetful())) as call:
        for _ in range(6):
            call.type("word " * 200)
            call.expect_words("Right")
    assert len(sizes) == 6 and sizes[-1] < 11


def test_a_caller_who_goes_on_over_the_reply_is_not_waited_for_again():
    with Rehearsal(Agent(llm=ScriptedThink({"Ada": "Hello, Ada."}, LONG))) as call:
        call.say("Hello.", wait=False)
        call.interrupt("This is Ada.", at=0.4)
        call.expect_words("Hello, Ada")
        call.wait()
        assert call.time < 8
    assert [message.content for message in call.history][-2] == "Hello. This is Ada."
