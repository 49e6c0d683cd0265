"""stayline.js in someone's own page, on another origin."""

import json
import re
from itertools import pairwise
from pathlib import Path

import pytest
import pytest_asyncio
from playwright.async_api import Error, expect

from stayline.server.web.static_files import PAGE
from tests.browser.pages import TALKING, button, site
from tests.servers import KEY, SCRIPTED, Server

pytestmark = pytest.mark.asyncio(loop_scope="module")

MANUAL = (Path(__file__).parents[2] / "docs/guides/browser.md").read_text(encoding="utf-8")
SHOP = """
[agents.shop.think]
provider = "stayline.testing:ScriptedThink"
replies = { first = { tool = "add_to_cart", arguments = { item = "tea" } }, items = "Added." }
"""


def example(language):
    return re.search(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


@pytest.fixture(scope="module")
def shop():
    with site() as shop:
        yield shop


@pytest.fixture(scope="module")
def server(tmp_path_factory, shop):
    config = example("toml").replace("http://localhost:3000", shop[0]) + SHOP + SCRIPTED
    with Server(tmp_path_factory.mktemp("server"), config) as server:
        yield server


@pytest_asyncio.fixture(loop_scope="module")
async def run(server, shop, visit):
    """Runs the body of an async function in a page of the shop, and returns its result."""
    page = await visit(f"{shop[0]}/blank")
    return lambda body: page.evaluate(
        f"""async (token) => {{
            const {{ connect, ToolError }} = await import("{server.url}/stayline.js");
            const next = (call, type) => new Promise((resolve) => call.on(type, resolve));
            {body}
        }}""",
        KEY,
    )


async def test_the_manuals_example_runs_a_tool_in_the_page(server, shop, visit):
    origin, routes = shop
    session = server.create(agent="shop")
    routes["/"] = "text/html", lambda: example("html").replace("http://localhost:8470", server.url)
    asked = []

    def token():
        asked.append(session)
        return json.dumps({"token": server.token(session)})

    routes["/token"] = "application/json", token
    page = await visit(origin, TALKING)
    await button(page, "Talk").dblclick()

    await expect(page.locator("#cart li")).to_have_text(["tea"])
    await expect(page.locator("#captions")).to_contain_text("Added.")
    assert ("tool", '{"items":1}') in server.history(session)
    assert len(asked) == 1


async def test_a_tool_that_fails_gives_the_model_an_error(run):
    meant, thrown, circular, huge = await run("""
        const loop = {};
        loop.loop = loop;
        const outcomes = [];
        const soldOut = async () => { throw new ToolError("Sold out."); };
        const broken = () => { throw new Error("password=hunter2"); };
        for (const add_to_cart of [soldOut, broken, () => loop, () => "😀".repeat(2 ** 20)]) {
            const tools = { add_to_cart };
            const call = await connect({ token, agent: "shop", textOnly: true, tools });
            call.sendText("First, tea.");
            outcomes.push(await next(call, "tool.finished"));
        }
        return outcomes;
    """)
    assert [(each["outcome"], each["result"]) for each in (meant, thrown, circular)] == [
        ("error", "Error: Sold out."),
        ("error", "Error: The tool failed."),
        ("error", "Error: The tool failed."),
    ]
    assert (huge["outcome"], len(huge["result"])) == ("ok", 32_000)
    assert huge["result"].endswith(f"😀 [cut: {2**20} characters in all]")


async def test_a_call_goes_through_its_states_and_releases_the_microphone(run):
    seen = await run("""
        const devices = navigator.mediaDevices, ask = devices.getUserMedia.bind(devices);
        let stream;
        devices.getUserMedia = async (wanted) => (stream = await ask(wanted));
        const call = await connect({ token }), states = [];
        call.on("state", ({ state }) => states.push(state));
        const blank = await call.sendText(" ").catch((error) => error.code);
        call.sendText("Half an emoji: \\ud83d");
        const { outcome } = await next(call, "turn.ended");
        const ended = next(call, "ended");
        call.hangUp();
        const late = await call.sendText("Hello?").catch((error) => error.code);
        const track = stream.getTracks()[0].readyState;
        return { states, blank, outcome, reason: (await ended).reason, late, track };
    """)
    states = seen.pop("states")
    assert "speaking" in states and states[-2:] == ["listening", "ended"]
    assert seen == {
        "blank": "invalid_request",
        "outcome": "ok",
        "reason": "hung_up",
        "late": "ended",
        "track": "ended",
    }


async def test_a_reply_is_played_whole_and_reported_to_its_end(run):
    played = await run("""
        const { start } = AudioBufferSourceNode.prototype, { send } = WebSocket.prototype;
        const chunks = [], reports = [];
        AudioBufferSourceNode.prototype.start = function (at) {
            const { length, sampleRate } = this.buffer;
            const begins = Math.round(at * sampleRate), now = this.context.currentTime * sampleRate;
            chunks.push({ begins, ends: begins + length, now, ms: (length * 1000) / sampleRate });
            start.call(this, at);
        };
        WebSocket.prototype.send = function (message) {
            if (message.includes("playback")) reports.push(JSON.parse(message).played_ms);
            send.call(this, message);
        };
        const call = await connect({ token, microphone: false });
        call.sendText("one two three four five six seven eight");
        await next(call, "turn.ended");
        return { chunks, reports };
    """)
    chunks = played["chunks"]
    assert played["reports"][-1] == round(sum(chunk["ms"] for chunk in chunks)) == 10 * 60
    for before, chunk in pairwise(chunks):
        came_late = chunk["now"] >= before["ends"] - 1
        assert chunk["begins"] == before["ends"] or came_late


async def test_hardware_faster_than_the_wire_allows_still_talks(server, shop, visit):
    page = await visit(f"{shop[0]}/blank", TALKING)
    outcome = await page.evaluate(
        """async ([module, token]) => {
            window.AudioContext = class extends AudioContext {
                constructor() { super({ sampleRate: 96000 }); }
            };
            const call = await (await import(module)).connect({ token });
            call.on("user.said", () => (call.muted = true));
            return (await new Promise((resolve) => call.on("turn.ended", resolve))).outcome;
        }""",
        [f"{server.url}/stayline.js", KEY],
    )
    assert outcome == "ok"


async def test_an_origin_that_is_not_listed_is_refused(server, visit):
    connecting = "async ([module, options]) => (await import(module)).connect(options)"
    options = {"token": KEY, "url": server.url}
    sessions = len(server.api.get("sessions").json()["sessions"])
    with site() as (origin, routes):
        for file in [PAGE / "stayline.js", *PAGE.glob("stayline/*.js")]:
            routes[f"/{file.relative_to(PAGE)}"] = "text/javascript", file.read_text
        page = await visit(f"{origin}/blank")
        for module in (f"{server.url}/stayline.js", "/stayline.js"):
            with pytest.raises(Error, match=f"Pages at {origin} may not use .* allowed_origins"):
                await page.evaluate(connecting, [module, options])
    assert len(server.api.get("sessions").json()["sessions"]) == sessions
