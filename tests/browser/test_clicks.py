"""No control takes a click that was aimed at another."""

import pytest
from playwright.async_api import expect

from stayline.testing import SimulatedCaller
from tests.browser.pages import button, expect_status
from tests.servers import KEY, SCRIPTED, Server

pytestmark = pytest.mark.asyncio(loop_scope="module")

CONFIG = f"""
{SCRIPTED}
[agents.teller]
text_only = true
require_approval = ["pay"]
tools = [{{ name = "pay", description = "Pay.", executor = "caller" }}]

[agents.teller.think]
provider = "stayline.testing:ScriptedThink"
replies.both = [{{ tool = "pay", arguments.to = "Ann" }}, {{ tool = "pay", arguments.to = "Bob" }}]
"""
# The page's timers run only when told to, so that a slow machine's clicks are as quick as any.
FREEZE = """() => {
    const real = setTimeout, frozen = [];
    window.setTimeout = (...call) => frozen.push(call);
    window.thaw = () => frozen.forEach((call) => (window.setTimeout = real)(...call));
}"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), CONFIG) as server:
        yield server


async def console(server, visit, view):
    page = await visit(f"{server.url}/console#/{view}")
    await page.get_by_label("API key").fill(KEY)
    await page.keyboard.press("Enter")
    return page


async def aim(page, control):
    await expect(control).to_be_enabled()
    await control.hover()
    await page.evaluate(FREEZE)


async def click(page, count=1):
    """Wherever the pointer is, as a hand does."""
    await page.mouse.down(click_count=count)
    await page.mouse.up(click_count=count)


@pytest.mark.parametrize("decider", ["a double click", "a slow double click", "a colleague"])
async def test_the_next_approval_does_not_take_a_click(server, visit, decider):
    session, paid = server.create(agent="teller"), []
    page = await console(server, visit, f"sessions/{session}")
    tools = {"pay": lambda to: paid.append(to) or "Paid."}
    async with SimulatedCaller(server.url, session, KEY, audio=None, tools=tools) as caller:
        await caller.type("Pay both.")
        await expect(page.locator(".approval")).to_have_count(2)
        await aim(page, button(page, "Approve").first)
        if decider == "a colleague":
            call_id = server.api.get(f"sessions/{session}").json()["approvals"][0]["call_id"]
            approve = {"type": "approve", "call_id": call_id}
            server.api.post(f"sessions/{session}/commands", json=approve).raise_for_status()
        else:
            await click(page)
        await expect(page.locator(".approval")).to_have_count(1)
        if decider == "a slow double click":
            await page.evaluate("thaw()")
            await expect(button(page, "Approve")).to_be_enabled()
        await click(page, 1 if decider == "a colleague" else 2)

        await page.evaluate("thaw()")
        await button(page, "Deny").click(timeout=5_000)
        await caller.next("turn.ended")
    assert paid == ["Ann"]


async def in_a_call(server, visit, where):
    page = await (console(server, visit, "talk") if where == "console" else visit(server.page_url))
    await page.evaluate("""() => {
        const devices = navigator.mediaDevices, ask = devices.getUserMedia.bind(devices);
        window.asked = 0;
        devices.getUserMedia = (wanted) => (asked++, ask(wanted));
    }""")
    await button(page, "Talk").click()
    await expect(button(page, "Mute")).to_be_visible()
    return page


@pytest.mark.parametrize("where", ["console", "talk page"])
@pytest.mark.parametrize("how", ["a double click", "two clicks", "Enter twice", "Enter held"])
async def test_hanging_up_starts_no_call(server, visit, where, how):
    page = await in_a_call(server, visit, where)
    await aim(page, button(page, "Hang up"))
    if "click" in how:
        await click(page)
        await expect(button(page, "Talk")).to_be_visible()
        await click(page, 2 if how == "a double click" else 1)
    else:
        await button(page, "Hang up").focus()
        await page.keyboard.down("Enter")
        await expect(button(page, "Talk")).to_be_focused()
        if how == "Enter twice":
            await page.keyboard.up("Enter")
        else:
            await page.evaluate("thaw()")
            await expect(button(page, "Talk")).to_be_enabled()
        await page.keyboard.press("Enter")
    assert await page.evaluate("asked") == 1

    await page.evaluate("thaw()")
    await button(page, "Talk").click()
    await expect(button(page, "Mute")).to_be_visible()


async def test_a_double_click_on_talk_does_not_hang_up(server, visit):
    page = await visit(server.page_url)
    await button(page, "Talk").click()
    await expect_status(page, "Listening")
    await click(page, 2)
    assert await button(page, "Mute").get_attribute("aria-pressed") == "false"
    assert await button(page, "Hang up").is_visible()
