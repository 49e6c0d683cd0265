"""Plots and files from a real workspace, on the talk page."""

import asyncio
import json

import pytest
from playwright.async_api import expect

from tests.browser.pages import button, expect_status, lines, send, session_id
from tests.programs import need
from tests.servers import SCRIPTED, Server

pytestmark = pytest.mark.asyncio(loop_scope="module")

PLOT = json.dumps("import matplotlib.pyplot as plt; plt.bar(['May', 'June'], [3, 5]); plt.show()")
SCRIPT = "<script>localStorage.ran = 'yes'</script>"
SVG = f'<svg xmlns="http://www.w3.org/2000/svg" width="90" height="40">{SCRIPT}</svg>'
CONFIG = f"""
{SCRIPTED}
[agents.analyst]
workspace = true

[agents.analyst.think]
provider = "stayline.testing:ScriptedThink"
replies.draw = {{ tool = "run_code", arguments = {{ code = {PLOT} }} }}
replies."plot was shown" = "June was better."
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    need("bwrap")
    with Server(tmp_path_factory.mktemp("server"), CONFIG) as server:
        yield server


@pytest.fixture
def open_call(server, visit):
    opened = []

    async def open_call():
        page = await visit(f"{server.page_url}&agent=analyst")
        await send(page, "Hello.")
        await expect(lines(page, ".agent")).to_have_count(1)
        opened.append(await session_id(page))
        return page, opened[-1]

    yield open_call
    for each in opened:
        server.api.delete(f"sessions/{each}")


def show(server, session, name, content):
    workspace = f"sessions/{session}/workspace"
    server.api.put(f"{workspace}/file", params={"path": name}, content=content).raise_for_status()
    server.api.post(f"{workspace}/fs/show", json={"path": name}).raise_for_status()


async def width_of(image):
    return await image.evaluate("image => image.decode().then(() => image.naturalWidth)")


async def test_a_plot_appears_in_its_place_and_again_on_rejoining(server, visit, open_call):
    page, session = await open_call()
    await send(page, "Draw the sales.")
    await expect(page.locator(".shown")).to_be_visible(timeout=120_000)  # Python has to start.
    await expect(lines(page, ".agent").last).to_have_text("June was better.")
    for _ in range(2):
        assert await width_of(page.get_by_role("img", name="plot-1.png")) > 300
        await expect(page.locator(".user + .shown + .agent")).to_have_text("June was better.")
        page = await visit(f"{server.url}/#token={server.token(session)}")
        await button(page, "Talk").click()


async def test_files_are_downloads_and_nothing_in_them_runs(server, open_call):
    page, session = await open_call()
    name, report = "<b>report.html", f"{SCRIPT}{'x' * 1500}"
    for file in [(name, report), ("chart.svg", SVG), ("fake.png", SCRIPT)]:
        show(server, session, *file)
    await expect(page.locator(".shown .name")).to_have_text([name, "chart.svg", "fake.png"])
    await expect(page.locator(".shown .size").first).to_have_text("1.5 kB")
    image = page.get_by_role("img", name="chart.svg")
    assert await width_of(image) == 90

    await page.evaluate(
        """() => {
          const create = URL.createObjectURL;
          window.urls = [];
          URL.createObjectURL = (blob) => (urls.push(create(blob)), urls.at(-1));
        }"""
    )
    await button(page, "Hang up").click()
    for file, content in [(name, report), ("chart.svg", SVG)]:
        async with page.expect_download() as saving:
            await button(page, f"Download {file}").click()
        saved = await (await saving.value).path()
        assert await asyncio.to_thread(saved.read_text) == content

    # As "Open in new tab" would.
    tab = await page.context.new_page()
    await tab.goto(await image.get_attribute("src"))
    assert await tab.evaluate("origin") == "null"
    for at in range(2):
        async with page.expect_download():
            await page.evaluate("at => { location = urls[at] }", at)
    assert await page.evaluate("localStorage.ran") is None
    await expect(page.locator(".shown img")).to_have_count(1)


async def test_a_file_that_is_gone_says_so(server, open_call):
    page, session = await open_call()
    show(server, session, "notes.txt", "Notes.")
    await expect(page.locator(".shown .size")).to_have_text("6 bytes")
    server.api.delete(f"sessions/{session}").raise_for_status()
    await button(page, "Download notes.txt").click()
    await expect(page.locator(".shown .error")).to_contain_text("could not be fetched")


async def test_a_pause_is_shown_until_the_session_resumes(server, visit, open_call):
    page, session = await open_call()
    server.api.post(f"sessions/{session}/commands", json={"type": "pause"}).raise_for_status()
    await expect_status(page, "Paused")
    await expect(button(page, "Send")).to_be_disabled()

    page = await visit(f"{server.url}/#token={server.token(session)}")
    await button(page, "Talk").click()
    await expect(lines(page, ".agent")).to_have_count(1)
    await expect_status(page, "Paused")
    await expect(page.get_by_text("This session is paused.")).to_be_visible()

    server.api.post(f"sessions/{session}/commands", json={"type": "resume"}).raise_for_status()
    await expect_status(page, "Listening")
    await send(page, "Back.")
    await expect(lines(page, ".agent").last).to_have_text("You said: Back.")
