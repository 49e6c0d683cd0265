"""The JavaScript client's part in the scenarios that the Python client runs too."""

import pytest

from stayline.server.web.static_files import PAGE
from tests.browser.pages import site
from tests.reconnecting.script import FRAME_SAMPLES, RATE, each_scenario, play

pytestmark = pytest.mark.asyncio(loop_scope="module")

OPEN = """async ([socketUrl, sample_rate]) => {
    const { Link } = await import("/link.js");
    const seat = { socketUrl, token: "token", server: location, confirm: async () => {} };
    const hello = { audio_in: { sample_rate } };
    window.told = [];
    window.link = new Link(seat, { hello, playback: () => null, patienceMs: 30_000 });
    link.onEvent = (event) => told.push(event);
    link.onClose = (reason) => told.push({ type: "closed", reason });
    await link.open();
}"""
COMMAND = "(fields) => (fields.type === 'end_turn' ? link.endTurn() : link.tell(fields))"
SPEAK = """([levels, size]) => {
    for (const level of levels) link.sendAudio(new Int16Array(size).fill(level));
}"""


class Client:
    def __init__(self, page):
        self._page = page

    async def open(self, url):
        await self._page.evaluate(OPEN, [url, RATE])

    async def command(self, fields):
        await self._page.evaluate(COMMAND, fields)

    async def speak(self, levels):
        await self._page.evaluate(SPEAK, [levels, FRAME_SAMPLES])

    async def aclose(self):
        await self._page.evaluate("link.close('hung_up')")

    async def told(self):
        return await self._page.evaluate("window.told ?? []")


@pytest.fixture(scope="module")
def origin():
    with site() as (origin, routes):
        for module in (PAGE / "stayline").glob("*.js"):
            routes[f"/{module.name}"] = ("text/javascript", module.read_text)
        yield origin


@each_scenario
async def test_scenario(origin, visit, steps):
    await play(steps, Client(await visit(f"{origin}/blank")))
