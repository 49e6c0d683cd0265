"""The talk page, as a person uses it."""

import json

import pytest
from playwright.async_api import expect

from stayline.audio.files import wav_bytes
from stayline.testing import babble
from tests.browser.pages import (
    CUED_MICROPHONE,
    INSECURE_HOST,
    TALKING,
    button,
    expect_status,
    lines,
    send,
    session_id,
)
from tests.servers import KEY, SCRIPTED, Server

pytestmark = pytest.mark.asyncio(loop_scope="module")

STORY = " ".join(f"This is sentence number {number} of the story." for number in range(1, 200))
CONFIG = f"""
allowed_hosts = ["{INSECURE_HOST}"]
{SCRIPTED}
[agents.storyteller]
think = {{ provider = "stayline.testing:ScriptedThink", replies = {{ story = "{STORY}" }} }}

[agents.coughed_at]
greeting = "{STORY[: STORY.index("This is sentence number 11")].strip()}"
listen = {{ provider = "stayline.testing:ScriptedListen", lines = [""] }}

[agents.broken]
think = {{ provider = "stayline.testing:ScriptedThink", default = {{ error = "Out of order." }} }}

[agents.unfilled]
greeting = "Come at {{{{time}}}}."

[agents.writer]
text_only = true
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), CONFIG) as server:
        yield server


async def test_one_click_starts_a_spoken_conversation(server, visit):
    page = await visit(server.talk_at, TALKING)
    await expect(button(page, "Talk")).to_be_focused()
    assert page.url == f"{server.url}/"

    await page.keyboard.press("Enter")
    for turn in (1, 2):
        # Muting keeps the looping recording from cutting in, however slow the machine.
        await expect(lines(page, ".user")).to_have_count(turn)
        await button(page, "Mute").click()
        await expect(lines(page, ".agent")).to_have_count(turn)
        await expect_status(page, "Muted")
        await button(page, "Mute" if turn == 1 else "Hang up").click()

    said = ["First question.", "You said: First question."]
    said += ["Second question.", "You said: Second question."]
    await expect_status(page, "Call ended")
    await expect(lines(page)).to_have_text(said)
    assert [text for _, text in server.history(await session_id(page))] == said


async def test_speaking_cuts_the_reply_and_only_what_was_heard_is_kept(server, visit):
    page = await visit(f"{server.page_url}&agent=storyteller", TALKING)
    await send(page, "Tell me a story.")
    await expect(page.locator(".agent")).to_contain_text("number 2")
    await expect_status(page, "Speaking")
    assert "number 199" not in await page.locator(".agent").inner_text()

    await button(page, "Talk").click()
    await expect(lines(page, ".user").nth(1)).to_have_text("First question.")

    heard = await lines(page, ".cut").first.inner_text()
    assert "number 1 " in heard and STORY.startswith(heard) and heard != STORY
    assert server.history(await session_id(page))[:3] == [
        ("user", "Tell me a story."),
        ("assistant", heard),
        ("user", "First question."),
    ]


async def test_a_reply_resumes_after_a_noise(server, visit):
    page = await visit(f"{server.page_url}&agent=coughed_at")
    await page.evaluate(f"() => {{ {CUED_MICROPHONE} }}")
    frames = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda f: frames.append(f)))
    await button(page, "Talk").click()
    await expect(page.locator("#transcript")).to_contain_text("number 1 of the story.")
    await page.evaluate("(wav) => speak(wav)", list(wav_bytes(babble())))

    await expect(lines(page)).to_contain_text(["number 10 of the story."])
    await expect(lines(page, ".cut")).to_have_count(0)
    assert "audio.clear" in [json.loads(f)["type"] for f in frames if isinstance(f, str)]


async def test_typing_works_without_a_microphone(server, visit):
    page = await visit(server.page_url, allowed=False)
    await button(page, "Talk").click()
    await expect(page.get_by_role("alert")).to_contain_text("Allow it in this site's settings")

    # Chromium has no switch that hides a machine's microphones.
    await page.evaluate("""() => {
        const missing = new DOMException("", "NotFoundError");
        navigator.mediaDevices.getUserMedia = () => Promise.reject(missing);
    }""")
    await button(page, "Talk").click()
    await expect(page.get_by_role("alert")).to_contain_text("Plug one in")

    await send(page, "Hello.")
    await expect(lines(page)).to_have_text(["Hello.", "You said: Hello."])


async def test_an_insecure_origin_is_explained_and_typing_works(server, visit):
    page = await visit(server.page_url.replace(server.url, f"http://{INSECURE_HOST}:{server.port}"))
    await expect(page.get_by_text("only over HTTPS or at localhost")).to_be_visible()
    await expect(button(page, "Talk")).to_be_disabled()

    await send(page, "Hello.")
    await expect(lines(page)).to_have_text(["Hello.", "You said: Hello."])
    connecting = "import('/stayline.js').then(m => m.connect({token: 'any'})).catch(e => e.code)"
    assert await page.evaluate(connecting) == "insecure_origin"


async def test_a_missing_or_bad_token_is_asked_for(server, visit):
    page = await visit(server.url)
    await expect(page.get_by_text("stayline serve")).to_be_visible()
    expired = server.token(server.create(), ttl=0.001)

    for token, problem in [("wrong", "not one of this server's"), (expired, "has expired")]:
        await page.goto(f"{server.url}/#token={token}")
        await button(page, "Talk").click()
        await expect(page.get_by_role("alert")).to_contain_text(problem)

    await page.get_by_label("Key or token").fill(KEY)
    await button(page, "Continue").click()
    await send(page, "Hello.")
    await expect(lines(page)).to_have_text(["Hello.", "You said: Hello."])


async def test_html_is_shown_as_text(server, visit):
    html = "<img src=x onerror=\"document.title='ran'\"><b>bold</b>"
    page = await visit(f"{server.page_url}&agent=writer")
    await send(page, html)

    await expect(lines(page)).to_have_text([html, f"You said: {html}"])
    await expect(page.locator("#transcript p *")).to_have_count(0)
    await expect(button(page, "Talk")).to_be_hidden()


async def test_a_callers_token_rejoins_its_conversation_until_that_stops(server, visit):
    session = server.create()
    page = await visit(f"{server.url}/#token={server.token(session)}")
    await send(page, "One.")
    await expect(lines(page)).to_have_count(2)

    await page.reload()
    await send(page, "Two.")
    await expect(lines(page)).to_have_text(["One.", "You said: One.", "Two.", "You said: Two."])

    server.api.post(f"sessions/{session}/commands", json={"type": "stop"})
    await expect(page.get_by_role("alert")).to_have_text("The session was stopped.")
    await send(page, "Three.")
    await expect(page.get_by_role("alert")).to_contain_text("Cannot join in stopped state")
    await expect(page.get_by_label("Message")).to_have_value("Three.")


async def test_an_agents_failure_is_shown(server, visit):
    page = await visit(f"{server.page_url}&agent=broken")
    await send(page, "Hello.")
    await expect(lines(page, ".error")).to_contain_text("The agent had a problem")
    await expect(lines(page, ".agent")).to_have_count(1)


async def test_a_variable_with_no_value_is_named(server, visit):
    page = await visit(f"{server.page_url}&agent=unfilled")
    await send(page, "Hello.")
    await expect(page.get_by_role("alert")).to_contain_text("{{time}} in greeting")


async def transcript_of(page, events):
    return await page.evaluate(
        """async (events) => {
            const { showTranscript } = await import("/static/transcript.js");
            const list = document.createElement("div"), listeners = [];
            showTranscript(list, { on: (...pair) => listeners.push(pair) });
            for (const event of events)
                for (const [type, listener] of listeners) if (type === event.type) listener(event);
            return [...list.children].map((row) => row.textContent);
        }""",
        events,
    )


@pytest.mark.parametrize(
    ("heard", "expected"),
    [("How can", ["Hi.", "How can", "It's Pat.", "Hello."]), ("", ["Hi. It's Pat.", "Hello."])],
)
async def test_a_caller_who_goes_on_is_shown_once_and_in_order(server, visit, heard, expected):
    events = [
        {"type": "turn.started", "turn": 1, "cause": "voice"},
        {"type": "user.said", "turn": 1, "text": "Hi."},
        {"type": "reply.started", "reply": 1, "turn": 1},
        {"type": "user.partial", "text": "It's Pat."},
        {"type": "reply.ended", "reply": 1, "outcome": "cut", "text": heard},
        {"type": "user.said", "turn": 1, "text": " It's Pat.", "spoke_from_ms": 5},
        {"type": "reply.started", "reply": 2, "turn": 1},
        {"type": "reply.ended", "reply": 2, "outcome": "complete", "text": "Hello."},
    ]
    assert await transcript_of(await visit(server.url), events) == expected


async def test_late_words_go_before_the_reply_to_them(server, visit):
    events = [
        {"type": "caption", "reply": 1, "text": "Sunny."},
        {"type": "turn.started", "turn": 1, "cause": "voice"},
        {"type": "reply.started", "reply": 1, "turn": 1},
        {"type": "tool.started", "call_id": "a", "name": "forecast"},
        {"type": "user.said", "turn": 1, "text": "How is"},
        {"type": "tool.finished", "call_id": "a", "name": "forecast", "outcome": "ok"},
        {"type": "user.partial", "text": "Thanks"},
        {"type": "user.said", "turn": 1, "text": " the weather?"},
    ]
    shown = await transcript_of(await visit(server.url), events)
    assert shown == ["How is the weather?", "Sunny.", "Used forecast", "Thanks"]
