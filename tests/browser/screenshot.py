"""Retakes the README's picture of the console: python -m tests.browser.screenshot

The call and the console are real. The providers are scripted, so that it is the same each time.
"""

import asyncio
import io
import tempfile
from pathlib import Path

from PIL import Image
from playwright.async_api import async_playwright

from stayline import Agent, Stayline, tool
from stayline.testing import SimulatedCaller, babble
from tests.browser.conftest import FLAGS
from tests.programs import need
from tests.servers import KEY, Server

PICTURE = Path(__file__).parents[2] / "docs/operating/console.png"
CONFIG = """
[agents.default]
greeting = "Hello, this is Northwind. How can I help?"
record = true
speak = { provider = "stayline.testing:ScriptedSpeak", word_ms = 260, delay_ms = 110 }

[agents.default.listen]
provider = "stayline.testing:ScriptedListen"
delay_ms = 140
lines = ["Where is my order, number 4172?", "Sorry, can it come on Friday instead?"]

[agents.default.think]
provider = "stayline.testing:ScriptedThink"
delay_ms = 260
word_ms = 15
replies.where = { tool = "find_order", arguments = { order_id = "4172" } }
replies.shipped = '''
It has shipped and should reach you on Thursday between nine and noon.
The courier will ring first, and someone has to be there to sign for it.'''
replies.instead = { tool = "move_delivery", arguments = { order_id = "4172", day = "Friday" } }
replies.moved = "Done. It will come on Friday morning."
"""


@tool
async def find_order(order_id: str) -> dict:
    """Look up an order."""
    await asyncio.sleep(0.25)
    return {"status": "shipped", "arrives": "Thursday"}


@tool
async def move_delivery(order_id: str, day: str) -> dict:
    """Deliver on another day."""
    await asyncio.sleep(0.2)
    return {"status": "moved", "arrives": day}


async def call(server):
    agent = Agent(Stayline(server.url, KEY), tools=[find_order, move_delivery])
    session = agent.create_async_session(name="Order 4172", labels={"team": "support"})
    async with session, SimulatedCaller(session) as caller:
        await caller.next("turn.ended")
        await caller.say(babble(2_000))
        before_ms = caller.heard.duration_ms
        await caller.until(lambda: caller.heard.duration_ms > before_ms + 1_600)
        await caller.say(babble(2_200))
        await caller.until(lambda: len(caller.seen("turn.ended")) == 3)
    assert caller.seen("turn.ended")[1].outcome == "interrupted", "Try again on a quieter machine."
    return session.id


async def photograph(url):
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=need("chromium"), args=FLAGS)
        size = {"width": 1200, "height": 1108}
        page = await browser.new_page(viewport=size, device_scale_factor=1.5)
        await page.goto(url)
        await page.get_by_label("API key").fill(KEY)
        await page.keyboard.press("Enter")
        await page.get_by_text("Friday morning").first.wait_for()
        await page.wait_for_load_state("networkidle")
        return await page.screenshot(animations="disabled")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder), CONFIG) as server:
        session_id = asyncio.run(call(server))
        png = asyncio.run(photograph(f"{server.url}/console#/sessions/{session_id}"))
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    picture.quantize(256, dither=Image.Dither.NONE).save(PICTURE, optimize=True)
