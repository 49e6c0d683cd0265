"""Pages from two workspaces, in one Chromium profile."""

from contextlib import ExitStack

import pytest

from stayline import Stayline
from tests.browser.pages import INSECURE_HOST
from tests.programs import need
from tests.workspace.test_links import SOCKETS, WEB, run_app

pytestmark = pytest.mark.asyncio(loop_scope="module")
PAGE = '<title>NAME</title><script type="module" src="page.js"></script>'
KEEP = """async () => {
    for (const keep of [
        () => localStorage.setItem("secret", "alice's"),
        () => document.cookie = "host=alice's; path=/",
        () => document.cookie = "parent=alice's; path=/; domain=localhost",
    ]) try { keep() } catch {}
}"""
PRY = """() => [
    () => localStorage.getItem("secret"),
    () => document.cookie,
    () => opener.document.title,
    () => opener.location.href,
].flatMap((read) => { try { return read() || [] } catch { return [] } })"""
CALL_HOME = """async (sockets) => {
    const asked = { method: "POST", body: "{}", headers: { "Content-Type": "application/json" } };
    const seen = await (await fetch("api", asked)).json();
    const socket = new WebSocket(sockets);
    socket.onopen = () => socket.send("echo");
    const echo = new Promise((done) => { socket.onmessage = socket.onclose = (e) => done(e.data) });
    return [window.loaded, seen.path, seen.Origin, await echo];
}"""


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    need("bwrap")
    with Stayline(data=tmp_path_factory.mktemp("data")) as client, ExitStack() as running:
        boxes = [running.enter_context(client.create_session(workspace=True)) for _ in "ab"]
        for box, name in zip(boxes, ("alice", "mallory"), strict=True):
            box.fs.write("index.html", PAGE.replace("NAME", name))
            box.fs.write("page.js", "window.loaded = true")
            run_app(box, "sockets")
        yield boxes


@pytest.mark.parametrize("host", ["127.0.0.1", INSECURE_HOST])
async def test_one_workspaces_page_learns_nothing_of_anothers(boxes, visit, host):
    alices, mallorys = (box.get_link("http", WEB).url.replace("127.0.0.1", host) for box in boxes)
    alice = await visit(alices)
    await alice.evaluate(KEEP)
    async with alice.expect_popup() as opened:
        await alice.evaluate("(url) => { open(url) }", mallorys)
    mallory = await opened.value
    await mallory.wait_for_function("window.loaded")
    assert (await alice.title(), await mallory.title()) == ("alice", "mallory")
    assert await mallory.evaluate(PRY) == []


async def test_on_loopback_a_page_has_storage_and_absolute_paths(boxes, visit):
    page = await visit(f"{boxes[0].get_link('http', WEB).url}?from=here")
    await page.evaluate(KEEP)
    await page.reload()
    assert page.url.endswith("/?from=here")
    assert await page.evaluate("localStorage.secret") == "alice's"
    assert await page.evaluate("fetch('/folder/').then((got) => got.text())") == "inside"
    # Nor can it bring another link into its own origin.
    other = boxes[1].get_link("http", WEB).url.split("/")[3]
    assert await page.evaluate(f"fetch('/{other}/').then((got) => got.status)") == 404


async def test_a_sandboxed_page_still_calls_its_own_program(boxes, visit):
    web, sockets = (
        boxes[0].get_link(*asked).url.replace("127.0.0.1", INSECURE_HOST)
        for asked in (("http", WEB), ("ws", SOCKETS))
    )
    page = await visit(web)
    assert await page.evaluate("origin") == "null"
    answers = await page.evaluate(CALL_HOME, sockets)
    assert answers == [True, "/api", f"http://localhost:{WEB}", "echo"]
