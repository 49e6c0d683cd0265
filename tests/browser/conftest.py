"""Tests here share a module's browsers, so each module runs on one event loop."""

import pytest_asyncio
from playwright.async_api import async_playwright, expect

from stayline.audio.files import wav_bytes
from tests.browser.pages import INSECURE_HOST, SILENCE, WAIT_MS
from tests.programs import need

FLAGS = [
    "--disable-quic",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {INSECURE_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1,"
    " EXCLUDE *.localhost",
    "--use-fake-device-for-media-stream",
    "--deny-permission-prompts",
    "--disable-audio-output",  # Sound plays by the clock, on a machine with or without a speaker.
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def chromium(tmp_path_factory):
    """Gives the browser whose microphone plays this recording, from its start, to each page."""
    program = need("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=WAIT_MS)
    browsers = {}

    async def hearing(audio):
        if audio not in browsers:
            wav = tmp_path_factory.mktemp("microphone") / "recording.wav"
            wav.write_bytes(wav_bytes(audio))
            flags = [*FLAGS, f"--use-file-for-fake-audio-capture={wav}"]
            browsers[audio] = await playwright.chromium.launch(executable_path=program, args=flags)
        return browsers[audio]

    async with async_playwright() as playwright:
        yield hearing
        for browser in browsers.values():
            await browser.close()


@pytest_asyncio.fixture(loop_scope="module")
async def visit(chromium):
    """Opens an address in a new profile. An exception that it leaves uncaught fails the test."""
    contexts, uncaught = [], []

    async def visit(url, microphone=SILENCE, *, allowed=True):
        browser = await chromium(microphone)
        contexts.append(await browser.new_context(permissions=["microphone"] if allowed else []))
        page = await contexts[-1].new_page()
        page.on("pageerror", lambda error: uncaught.append(error))
        await page.goto(url)
        return page

    yield visit
    for context in contexts:
        await context.close()
    assert not uncaught
