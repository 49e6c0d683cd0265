"""The console, as an operator uses it."""

import asyncio
import json
import re
from urllib.parse import urlsplit

import httpx2
import pytest
import pytest_asyncio
from playwright.async_api import expect

from stayline.protocol import events
from stayline.testing import SimulatedCaller
from tests.browser.pages import SILENCE, TALKING, button, send
from tests.programs import need
from tests.servers import KEY, SCRIPTED, Server
from tests.workspace.desktops import need_desktop
from tests.workspace.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

MARKUP = "<img src=x onerror=localStorage.ran=1><b>bold</b>"
STORY = " ".join(f"This is sentence number {number} of the story." for number in range(1, 200))
CONFIG = f"""
{SCRIPTED}
[agents.writer]
text_only = true
instructions = "Be brief."
require_approval = ["refund"]
tools = [{{ name = "refund", description = "Refund.", executor = "caller" }}]

[agents.writer.think]
provider = "stayline.testing:ScriptedThink"
replies."money back" = {{ tool = "refund", arguments = {{ note = "{MARKUP}" }} }}
replies.break = {{ error = "Out of order." }}
replies.ponder = [{{ wait_ms = 2000 }}, "I have it."]

[agents.storyteller]
record = true
think = {{ provider = "stayline.testing:ScriptedThink", replies = {{ second = "{STORY}" }} }}

[agents.forgetful]
model = {{ provider = "stayline.testing:ScriptedRealtime", connection_limit = 2 }}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), CONFIG) as server:
        yield server


@pytest_asyncio.fixture(loop_scope="module")
async def console(server, visit):
    """Opens a view. Asking another host, or breaking the page's policy, fails the test."""
    asked, logged = [], []

    async def console(view="sessions", microphone=SILENCE, key=KEY):
        page = await visit("about:blank", microphone)
        page.on("request", lambda request: asked.append(urlsplit(request.url)))
        page.on("websocket", lambda socket: asked.append(urlsplit(socket.url)))
        page.on("console", lambda message: logged.append(message.text))
        await page.goto(f"{server.url}/console#/{view}")
        await expect(page.get_by_label("API key")).to_be_focused()
        await page.keyboard.insert_text(key)
        await page.keyboard.press("Enter")
        return page

    yield console
    assert {url.hostname for url in asked} <= {"127.0.0.1", None}
    assert not [url for url in asked if KEY in url.query]
    assert not [text for text in logged if "Content Security Policy" in text]


def speech(page):
    return page.locator(".line:is(.caller, .agent):not([aria-busy]) .text")


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def problems(page):
    return page.get_by_role("region", name="Problems")


def calling(server, session, **options):
    return SimulatedCaller(server.url, session, server.token(session), **options)


async def chat(server, *texts, **spec):
    session = server.create(agent="writer", **spec)
    async with calling(server, session, audio=None) as caller:
        for text in texts:
            await caller.type(text)
            await caller.next("turn.ended")
    return session


async def downloaded(page, name):
    async with page.expect_download() as download:
        await button(page, name).click()
    return (await (await download.value).path()).read_bytes()


async def test_only_an_api_key_signs_in_and_only_the_tab_keeps_it(server, console):
    page = await console(key="wrong")
    await expect(page.get_by_role("alert")).to_contain_text("does not know that key")
    await page.get_by_label("API key").fill(server.page_url.partition("token=")[2])
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("needs an API key")
    await page.get_by_label("API key").fill(KEY)
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("heading", name="Sessions")).to_be_visible()

    await page.goto(f"{server.url}/console#/sessions/ses_none")
    await page.reload()
    await expect(page.get_by_text("There is no such session")).to_be_visible()
    assert await page.evaluate("[localStorage.length, document.cookie]") == [0, ""]
    await page.evaluate("sessionStorage[sessionStorage.key(0)] = 'withdrawn'")
    await page.reload()
    await expect(page.get_by_role("alert")).to_contain_text("no longer accepts that key")
    await page.get_by_label("API key").fill(KEY)
    await page.keyboard.press("Enter")
    await button(page, "Sign out").click()
    await expect(page.get_by_label("API key")).to_be_visible()
    assert await page.evaluate("sessionStorage.length") == 0


async def test_its_files_need_no_key_and_come_with_a_strict_policy(server):
    with httpx2.Client(base_url=server.url, trust_env=False, follow_redirects=True) as client:
        policy = client.get("/console/").headers["Content-Security-Policy"]
        assert client.get("/console/main.js").headers["Content-Type"].startswith("text/javascript")
        assert client.get("/console/nothing.js").json()["error"]["code"] == "not_found"
    assert "default-src 'none'" in policy and "unsafe" not in policy


async def test_a_session_is_found_by_words_label_name_or_id(server, console):
    await chat(server, "Where is my parcel?", name="first", labels={"shop": "north"})
    second = await chat(server, "Cancel my booking.", name="second")
    page = await console()
    for search, found in [
        ("parcel", ["first"]),
        (second, ["second"]),
        ("shop=north", ["first"]),
        ("shop=north booking", []),
        ("name:second", ["second"]),
    ]:
        await page.get_by_label("Search").fill(search)
        await expect(page.locator("tbody a")).to_have_text(found)
    await page.get_by_label("Status").select_option("Failed")
    await expect(page.get_by_text("No session matches")).to_be_visible()
    await page.get_by_label("Status").select_option("Live")
    await link(page, "second").press("Enter")
    await expect(speech(page).first).to_have_text("Cancel my booking.")
    await page.go_back()
    await expect(page.get_by_label("Search")).to_have_value("name:second")


async def test_what_went_wrong_is_listed_and_markup_stays_text(server, console):
    session = await chat(server, MARKUP, "Ponder.", "Break.", labels={"note": MARKUP})
    page = await console(f"sessions/{session}")
    await expect(speech(page).first).to_have_text(MARKUP)
    await expect(page.locator(".mark.caller").first).to_have_text(MARKUP)
    await expect(page.locator(".waterfall .about").first).to_have_text(MARKUP)
    await expect(problems(page)).to_contain_text(re.compile("Turn 2 took .* in think"))

    await problems(page).get_by_role("button", name="Out of order").press("Enter")
    await expect(page.locator(".line[aria-current]")).to_contain_text("Out of order")
    await expect(page.locator(".line[aria-current] .time")).to_be_focused()
    await page.keyboard.press("Home")
    await expect(page.locator(".time").first).to_be_focused()

    await page.set_viewport_size({"width": 360, "height": 700})
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360
    await link(page, "Details").click()
    await expect(page.get_by_role("region", name="Session", exact=True)).to_contain_text(MARKUP)
    await expect(page.get_by_role("region", name="Usage")).to_contain_text("Input tokens")
    await expect(page.locator("main img")).to_have_count(0)
    assert await page.evaluate("localStorage.ran") is None
    assert "onerror" in json.dumps(json.loads(await downloaded(page, "Export JSON")))
    assert (await downloaded(page, "Export WebVTT")).startswith(b"WEBVTT")


async def test_tasks_transfers_and_a_slow_tool_call_are_explained(server, console):
    """The events are made here, since these would take a phone line and minutes to happen."""
    call = {"call_id": "a", "name": "look_up", "executor": "caller"}
    timed = {"latency_ms": 3_000, "input_at_ms": 1_000, "stages_ms": {"tools": 200, "think": 300}}
    script = [
        (1, events.TurnStarted, {"turn": 1, "cause": "text"}),
        (3.5, events.ToolStarted, call | {"arguments": "{}"}),
        (3.7, events.ToolFinished, call | {"outcome": "unknown", "result": ""}),
        (5, events.TurnEnded, {"turn": 1, "outcome": "ok", "text": ""} | timed),
        (6, events.TaskStarted, {"task_id": "t", "task": "Find it"}),
        (9, events.TaskEnded, {"task_id": "t", "status": "failed", "result": "Out of steps."}),
        (600, events.TransferRequested, {"destination": "desk", "number": "+1", "summary": ""}),
        (605, events.LineChanged, {"leg": "transfer", "status": "no_answer"}),
    ]
    told = [
        kind(seq=seq, at_ms=round(at * 1000), **fields).model_dump()
        for seq, (at, kind, fields) in enumerate(script, 1)
    ]
    page = await console()
    await page.route("**/events?*", lambda route: route.fulfill(json=told))
    await page.goto(f"{server.url}/console#/sessions/{server.create(agent='writer')}")
    await expect(page.locator(".findings bdi")).to_have_text(
        [
            "Turn 1 took 3.0 s to answer, 2.5 s of it before the model called a tool",
            "The tool “look_up” gave no answer",
            "The task “Find it” failed: Out of steps.",
            "Transfer: no answer",
        ]
    )
    await expect(page.locator(".plot .fold")).to_have_attribute("title", "9 min 50 s of quiet")
    await expect(page.locator(".mark.sign")).to_have_count(2)
    await page.locator(".mark.tasks").click()
    await expect(page.locator(".line[aria-current]")).to_contain_text("Find it")
    for _ in range(3):
        await button(page, "Zoom in").click()
    await expect(page.locator(".playhead")).to_be_in_viewport()
    await expect(page.locator(".mark.sign").last).not_to_be_in_viewport()


async def test_an_operator_says_approves_denies_and_stops(server, console):
    session, refunds = server.create(agent="writer"), []
    page = await console(f"sessions/{session}")
    await expect(problems(page)).to_have_text("No problems so far")
    tools = {"refund": lambda note: refunds.append(note) or "Refunded."}
    async with calling(server, session, audio=None, tools=tools) as caller:
        await page.get_by_label("Words for the agent to say").fill("A colleague is here.")
        await page.keyboard.press("Enter")
        assert (await caller.next("turn.ended")).text == "A colleague is here."

        await caller.type("My money back, please.")
        await expect(page.locator(".approval")).to_contain_text("onerror")
        await page.get_by_label("Reason").fill("Over the limit")
        await button(page, "Deny").click()
        await expect(problems(page)).to_contain_text(re.compile("was denied.*Over the limit"))
        await expect(speech(page).last).to_contain_text("Over the limit")
        assert not refunds

        await caller.type("I insist on my money back.")
        await button(page, "Approve").click()
        await expect(page.locator(".line.tools").last).to_contain_text("Refunded.")
        assert refunds == [MARKUP]

        await button(page, "Stop").click()
        await button(page, "Stop the session").click()
        await expect(page.locator(".heading .pill")).to_have_text("stopped")
    await expect(button(page, "Say")).to_be_hidden()
    server.api.delete(f"sessions/{session}")
    await expect(page.get_by_text("There is no such session")).to_be_visible()


async def test_a_spoken_call_is_interrupted_charted_and_played_back(server, console):
    session = server.create(agent="storyteller")
    page = await console(f"sessions/{session}")
    async with calling(server, session) as caller:
        await caller.say()
        await caller.next("turn.ended")
        await caller.say()
        await expect(page.locator(".line.agent").last).to_contain_text("number 2")
        # Captions run ahead of the sound, and only what was heard stays in the transcript.
        await caller.until(lambda: [e for e in caller.seen("agent.said") if "number 1" in e.text])
        await button(page, "Interrupt").click()
        await expect(page.locator(".line.agent .ending")).to_have_text("interrupted by a command")
    server.api.post(f"sessions/{session}/commands", json={"type": "stop"})
    await expect(page.locator(".heading .pill")).to_have_text("stopped")

    await expect(page.locator(".waterfall li")).to_have_count(2)
    await expect(page.locator(".mark.cut")).to_have_count(1)
    question, answer = [
        await page.locator(f".mark.{lane}").first.bounding_box() for lane in ("caller", "agent")
    ]
    assert question["width"] > 4 and question["x"] + question["width"] <= answer["x"] + 1

    stored = server.api.get(f"sessions/{session}/events").json()
    spoke = [event["spoke_from_ms"] for event in stored if event["type"] == "turn.started"][1]
    answered = [event["began_at_ms"] for event in stored if event["type"] == "reply.ended"][1]

    def whole_recording():
        spans = server.api.get(f"sessions/{session}/recording/spans").json()
        return any(span["at_ms"] + span["duration_ms"] > answered + 100 for span in spans) and spans

    spans = await asyncio.to_thread(eventually, whole_recording)
    await speech(page).nth(2).click()
    await expect(page.locator(".line[aria-current]")).to_contain_text("sentence number 1")
    first_played = await page.locator("audio").evaluate("audio => audio.played.start(0)")
    span = next(span for span in spans if spoke < span["at_ms"] + span["duration_ms"])
    offset_ms = span["offset_ms"] + max(0, spoke - span["at_ms"])
    assert first_played * 1000 == pytest.approx(offset_ms, abs=100)
    assert (await downloaded(page, "Download the recording")).startswith(b"RIFF")


async def test_the_prompt_is_changed_before_and_during_a_call(server, console):
    page = await console("talk")
    await page.get_by_label("Agent").select_option("writer")
    prompt = page.get_by_label("Instructions")
    await expect(prompt).to_have_value("Be brief.")
    await prompt.fill("Be kind.")
    await send(page, "Hello.")
    await expect(speech(page)).to_have_text(["Hello.", "You said: Hello."])
    path = (await link(page, "Inspect this call").get_attribute("href")).removeprefix("#/")
    assert server.api.get(path).json()["agent"]["instructions"] == "Be kind."

    await prompt.fill("Be a pirate.")
    await prompt.press("Control+Enter")
    await expect(page.get_by_text("Applied, from the next reply on.")).to_be_visible()
    assert server.api.get(path).json()["agent"]["instructions"] == "Be a pirate."

    await link(page, "Inspect this call").click()
    await expect(problems(page)).to_be_visible()
    await page.go_back()
    await send(page, "Still there?")
    await expect(speech(page)).to_have_count(4)
    await button(page, "Hang up").click()
    await expect(page.locator(".line").last).to_contain_text("Session stopped")


async def test_one_click_starts_a_spoken_call(console):
    page = await console("talk", TALKING)
    await expect(page.get_by_label("Agent")).to_have_value("default")
    await button(page, "Talk").click()
    await expect(speech(page).first).to_have_text("First question.")
    await button(page, "Mute").click()
    await expect(page.locator(".line.agent").first).to_contain_text("You said")
    await expect(page.get_by_role("status")).to_have_text("muted")


async def test_files_are_shown_as_text_and_the_terminal_is_a_shell(server, console):
    need("bwrap")
    session = server.create(agent=None, workspace=True)
    for path, content in [("notes/<b>.html", MARKUP), ("fake.png", MARKUP)]:
        server.api.put(f"sessions/{session}/workspace/file", params={"path": path}, content=content)
    page = await console(f"sessions/{session}/files")
    await button(page, "fake.png").click()
    await expect(page.get_by_text("This is not a readable image")).to_be_visible()
    await button(page, "notes/").click()
    await button(page, "<b>.html").click()
    await expect(page.locator(".preview pre")).to_have_text(MARKUP)
    assert await downloaded(page, "Download") == MARKUP.encode()

    await link(page, "Terminal").click()
    await button(page, "Open a terminal").click()
    terminal = page.get_by_role("log", name="Terminal")
    await page.keyboard.type("cat notes/*; echo $((6 * 8")
    await page.keyboard.press("Backspace")
    await page.keyboard.type("7))é; cat\n")
    await expect(terminal).to_contain_text(f"{MARKUP}42é")
    await page.keyboard.press("Control+d")
    await page.keyboard.type("exit 3\n")
    await expect(page.get_by_role("status")).to_have_text("The shell ended with code 3.")

    await link(page, "Replay").click()
    await expect(page.get_by_text("There is no replay")).to_be_visible()
    server.api.post(f"sessions/{session}/commands", json={"type": "stop"})
    await link(page, "Files").click()
    await expect(page.get_by_text("The workspace is stopped")).to_be_visible()
    await button(page, "Start").click()
    await expect(button(page, "<b>.html")).to_be_visible()
    server.api.delete(f"sessions/{session}")


async def test_signing_out_ends_the_terminals_shell(server, console):
    need("bwrap")
    session = server.create(agent=None, workspace=True)
    page = await console(f"sessions/{session}/terminal")
    await button(page, "Open a terminal").click()
    await page.keyboard.type("echo $((6 * 7))\n")
    await expect(page.get_by_role("log", name="Terminal")).to_contain_text("42")
    async with page.expect_response("**/pty/kill") as killed:
        await button(page, "Sign out").click()
    assert (await killed.value).ok
    server.api.delete(f"sessions/{session}")


async def test_the_desktop_and_the_replay_open_in_frames(server, console):
    need("bwrap")
    need_desktop()
    session = server.create(agent=None, workspace={"enable_browser_replay": True})
    page = await console(f"sessions/{session}/desktop")
    await button(page, "Take control").click()
    desktop = page.frame_locator("iframe[title=Desktop]")
    await expect(desktop.get_by_role("status")).to_contain_text("You can use the mouse")
    await link(page, "Replay").click()
    replay = page.frame_locator("iframe[title='Browser replay']")
    await expect(replay.locator("#screen")).to_be_attached()
    assert await replay.locator("body").evaluate("() => origin") == "null"
    server.api.delete(f"sessions/{session}")


async def test_the_terminal_draws_colours_and_never_answers_the_program(console):
    # Who it is, its status and cursor, a mode, a setting, its colours, its size, and its focus.
    queries = ["[c", "[>c", "[5n", "[6n", "[?6n", "[?1$p", "P$qm\x1b\\", "]4;1;?\a", "]11;?\a"]
    queries += ["[18t", "[?1004h"]
    drawn = "\x1b[?2004h\x1b[38;2;1;2;3mtrue \x1b[31mred \x1b]8;;http://a.test\alink\x1b]8;;\a"
    script = """async (written) => {
        const { display } = await import("/console/display.js");
        window.typed = [];
        const parent = document.body.appendChild(document.createElement("div"));
        const view = display(parent, (text) => typed.push(text));
        view.focus();
        await view.write(new TextEncoder().encode(written));
        const clipboardData = new DataTransfer();
        clipboardData.setData("text/plain", "a\\x1b[201~b\\n");
        document.activeElement.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
    }"""
    page = await console()
    await expect(page.get_by_role("heading", name="Sessions")).to_be_visible()
    await page.evaluate(script, "".join(f"\x1b{query}" for query in queries) + drawn)
    for key in "x", "F1", "Shift+Tab", "y":
        await page.keyboard.press(key)
    assert await page.evaluate("typed") == ["\x1b[200~a[201~b\r\x1b[201~", "x", "\x1bOP"]

    terminal = page.get_by_role("log", name="Terminal")
    await terminal.scroll_into_view_if_needed()
    await expect(terminal.get_by_text("true")).to_have_css("color", "rgb(1, 2, 3)")
    await expect(terminal.get_by_text("red link")).to_have_css("color", "rgb(255, 138, 128)")


async def test_a_clause_that_overtakes_the_start_of_its_reply_is_shown(console):
    script = """async (events) => {
        const story = new (await import("/console/story.js")).Story();
        for (const event of events) story.take(event);
        return story.entries.map(entry => entry.text);
    }"""
    arrived = [
        {"type": "reply.text", "reply": 1, "text": "One. "},
        {"type": "reply.started", "reply": 1, "turn": 1, "at_ms": 0},
        {"type": "reply.text", "reply": 1, "text": "Two."},
    ]
    assert await (await console()).evaluate(script, arrived) == ["One. Two."]


async def test_a_restart_and_a_take_over_are_marked_on_a_page_that_stays_open(server, console):
    session = server.create(agent="forgetful")
    page = await console(f"sessions/{session}")
    async with calling(server, session):
        await expect(page.locator(".mark[title*=restarted]").first).to_be_visible()
    server.kill()
    await expect(page.get_by_role("status")).to_contain_text("The server does not answer")
    await asyncio.to_thread(server.start)
    await expect(problems(page)).to_contain_text("Another worker took over")
    await expect(page.locator(".mark[title*='took over']")).to_have_count(1)
    await expect(page.get_by_role("status")).to_be_hidden()
