"""Real Chromium, in real workspaces, on a server that does not run as root."""

import json
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import sync_playwright
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from stayline import (
    FileMissing,
    InvalidRequest,
    MissingProgram,
    NotFound,
    Stayline,
    TimedOut,
    Workspace,
)
from tests.programs import need
from tests.servers import KEY, Server
from tests.workspace import ordinary_user
from tests.workspace.test_network import serving
from tests.workspace.waiting import eventually

PROFILE = "/home/user/.browser"
SITE = "http://localhost:8123"
SIZE = "[innerWidth, innerHeight]"
SERVER = """
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

class Site(SimpleHTTPRequestHandler):
    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.send_response(303)
        if form == "who=tester&word=sesame":
            self.send_header("Set-Cookie", "login=tester; HttpOnly")  # It has no expiry.
        self.send_header("Location", "/")
        self.end_headers()

    def do_GET(self):
        if self.path == "/":
            self.path = "/in.html" if self.headers["Cookie"] == "login=tester" else "/login.html"
            del self.headers["If-Modified-Since"]
        super().do_GET()

site = ThreadingHTTPServer(("", 8123), Site)
print("listening", flush=True)
site.serve_forever()
"""
PAGES = {
    "login": "<form method=post><input name=who><input name=word type=password><button>In</button>",
    "in": "<h1>Welcome</h1><script>localStorage.visits = +(localStorage.visits ?? 0) + 1</script>",
    "form": """<form action=done.html><input name=who aria-label=Who>
        <select name=size><option>S<option>L</select><button>Send</button></form>""",
    "done": "Thanks",
    "frames": """<div style="height: 1500px"></div>
        <iframe src=http://127.0.0.1:8123/form.html></iframe>
        <iframe sandbox=allow-scripts srcdoc="<button onclick='this.append(1)'>Boxed</button>">
        </iframe>""",
    "covered": """<button id=buy onclick="document.title = 'bought'"><b>Buy</b></button>
        <button id=off disabled>Off</button><button id=unseen hidden>Unseen</button>
        <label><input type=checkbox style="position: absolute; z-index: -1">____Agree</label>
        <button id=ask onclick="confirm('Sure?')">Ask</button>
        <div id=banner style="position: fixed; inset: 0" onclick="this.remove()">Cookies</div>""",
    "late": """<script type=module>while (!(await fetch('go')).ok);
        const told = new XMLHttpRequest(); told.open('GET', 'alerting', false); told.send();
        alert('Opened while no call was under way')</script>""",
    "odd": """<div contenteditable>Old</div><input type=date><a href=someapp:1>App</a>
        <a href=closing.html target=_blank>Sign in</a>""",
    "closing": "<button onclick=window.close()>Done</button>",
    "long": """<body style="margin: 0; height: 3000px">
        <div id=pane style="height: 100px; overflow: auto"><p style="height: 900px"></div>""",
}


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "index.html").write_text("Outside")
    with serving(tmp_path) as site:
        yield site


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    need("chromium")
    folder = tmp_path_factory.mktemp("server")
    with Server(folder, prefix=ordinary_user.prefix(folder)) as server:
        yield server


@pytest.fixture(scope="module")
def shared(server):
    workspace = Workspace(network="team")
    with Stayline(server.url, KEY) as client, client.create_session(workspace=workspace) as box:
        serve_site(box)
        yield box


@pytest.fixture
def browser(shared):
    return shared.browser


def serve_site(box):
    for name, page in PAGES.items():
        box.fs.write(f"{name}.html", f"<!doctype html><meta charset=utf-8>{page}")
    box.fs.write("server.py", SERVER)
    next(iter(box.command.start("python3 server.py 2>requests")))


def refs(page):
    return {element.name: element.ref for element in page.elements}


def size_of(png):
    return struct.unpack(">II", png.data[16:24])


def test_a_login_made_with_playwright_outlives_its_session(remote):
    workspace = Workspace(contexts={"login": PROFILE})
    with remote.create_session(workspace=workspace) as box:
        serve_site(box)
        url = box.browser.cdp_url()
        with sync_playwright() as playwright:
            tab = playwright.chromium.connect_over_cdp(url).contexts[0].new_page()
            tab.goto(SITE)
            tab.fill("[name=who]", "tester")
            tab.fill("[name=word]", "sesame")
            tab.click("button")
            assert tab.inner_text("h1") == "Welcome"
            tab.wait_for_load_state()

    with remote.create_session(workspace=workspace) as box:
        scratch = f"find {PROFILE} -iname '*cache' -o -name 'Singleton*' -o -name LOCK"
        assert box.command.run(scratch).stdout == ""
        box.command.run(f"ln -s another-host-7 {PROFILE}/SingletonLock")
        serve_site(box)
        assert [tab.url for tab in box.browser.tabs().tabs] == ["about:blank"]
        assert "Welcome" in box.browser.navigate(SITE).text
        assert box.browser.evaluate("localStorage.visits").value == "2"
        assert "Singleton" not in box.command.run(f"ls {PROFILE}").stdout


def test_a_form_is_filled(browser):
    found = refs(browser.navigate(f"{SITE}/form.html"))
    browser.type(found["Who"], "wrong")
    assert "wrong" not in browser.type(found["Who"], "").text
    browser.type(found["Who"], "wrong")
    browser.press("Control+a")
    browser.press("a")
    browser.type(found["Who"], "éx", clear=False)
    assert ": aé\n" in browser.press("Backspace").text
    browser.select("select", ["L"])
    assert browser.click(found["Send"]).url.endswith("?who=a%C3%A9&size=L")
    with pytest.raises(NotFound, match="new snapshot"):
        browser.click(found["Send"])
    assert browser.back().url == f"{SITE}/form.html"
    with pytest.raises(TimedOut, match="did not show 'Thanks'"):
        browser.wait(text="Thanks", timeout=1)
    with pytest.raises(InvalidRequest, match="no key 'Entr'"):
        browser.press("Entr")


def test_a_page_that_is_cut_short_says_so(browser):
    page = browser.navigate(
        "data:text/html,<script>document.write('<h1>a</h1>'.repeat(5001))</script>"
    )
    assert page.text.endswith("[The rest of the page was left out.]")


def test_frames_are_read_and_driven(browser):
    found = refs(browser.navigate(f"{SITE}/frames.html"))
    assert "Boxed1" in browser.click(found["Boxed"]).text
    assert ": tea" in browser.type(found["Who"], "tea").text
    browser.click(found["Send"])
    assert "Thanks" in browser.wait(text="Thanks").text
    with pytest.raises(NotFound, match="new snapshot"):
        browser.click(found["Send"])


def test_a_click_lands_on_its_element_or_not_at_all(browser):
    browser.navigate(f"{SITE}/covered.html")
    whys = {"#buy": 'covered by <div id="banner"', "#off": "disabled", "#unseen": "not visible"}
    for target, why in whys.items():
        with pytest.raises(InvalidRequest, match=why):
            browser.click(target)
    assert browser.click("#banner").title == ""
    assert browser.click("#buy").title == "bought"
    assert "[checked]" in browser.click("input").text
    assert 'Dismissed a dialog: confirm "Sure?"' in browser.click("#ask").text


def test_scrolling_and_screenshots(browser):
    browser.navigate(f"{SITE}/long.html")
    browser.scroll(50, target="#pane")
    browser.scroll()
    assert browser.evaluate("[scrollY, pane.scrollTop]").value == [600, 50]
    assert size_of(browser.screenshot(full_page=True)) == (1280, 3000)
    clip = {"x": 10, "y": 2000, "width": 200, "height": 100}
    assert size_of(browser.screenshot(clip=clip)) == (200, 100)
    assert size_of(browser.screenshot()) == (1280, 720)
    assert browser.screenshot(format="jpeg").data.startswith(b"\xff\xd8")


def test_tabs(browser):
    first = browser.navigate(f"{SITE}/form.html").tab
    browser.tabs("open", url=f"{SITE}/done.html")
    second = browser.snapshot()
    assert second.text == "- Thanks"
    assert browser.evaluate(f"Promise.resolve({SIZE})").value == [1280, 720]
    assert browser.click("button", tab=first).text == "- Thanks"
    assert [tab.id for tab in browser.tabs("close", tab=second.tab).tabs] == [first]
    with pytest.raises(NotFound, match="no such tab"):
        browser.tabs("select", tab=second.tab)
    with pytest.raises(InvalidRequest, match='only the action "open"'):
        browser.tabs(url=SITE)


def test_a_time_out_stands_still_in_a_pause(remote):
    script = "(async () => { while (!(await fetch('resumed')).ok); return 1 })()"
    with remote.create_session(workspace=True) as box, ThreadPoolExecutor() as pool:
        serve_site(box)
        box.browser.navigate(SITE)
        waiting = pool.submit(box.browser.evaluate, script, timeout=8)
        eventually(lambda: "/resumed" in box.fs.read("requests"))
        box.pause()
        with pytest.raises(TimeoutError):
            waiting.result(8)
        box.resume()
        box.fs.write("resumed", "")
        assert waiting.result().value == 1


def test_editors_dates_and_windows_that_close_themselves(browser):
    page = browser.navigate(f"{SITE}/odd.html")
    assert ": New" in browser.type(page.elements[0].ref, "New").text
    assert ": 2030-01-31" in browser.type("input", "2030-01-31").text
    with pytest.raises(InvalidRequest, match="ISO form"):
        browser.type("input", "tomorrow")
    assert "Opened in another tab" in browser.click(refs(page)["Sign in"]).text
    (window,) = eventually(lambda: [tab.id for tab in browser.tabs().tabs if not tab.active])
    browser.wait(text="Done", tab=window)
    browser.click("button", tab=window)
    eventually(lambda: len(browser.tabs().tabs) == 1)


def test_a_prompt_to_open_another_program_is_reported(browser):
    with pytest.raises(InvalidRequest, match="must begin with"):
        browser.navigate("localhost:8123")
    browser.click(refs(browser.navigate(f"{SITE}/odd.html"))["App"])
    with pytest.raises(InvalidRequest, match="about:blank"):
        eventually(lambda: not (browser.click("div") and browser.click("input")))
    browser.navigate("about:blank")
    browser.back()
    assert browser.click("div").url == f"{SITE}/odd.html"


def test_a_stuck_page_can_be_left(shared, browser):
    browser.navigate(f"{SITE}/form.html")
    with pytest.raises(TimedOut):
        browser.evaluate("while (true);", timeout=1)
    assert browser.evaluate("1").value == 1

    browser.navigate(f"{SITE}/late.html")
    shared.fs.write("go", "")
    shared.command.run("until grep -q alerting requests; do sleep 0.05; done", timeout=20)
    assert browser.navigate(f"{SITE}/done.html").text.endswith("- Thanks")


def test_as_tools(shared):
    page = shared.call_mcp_tool("browser_navigate", {"url": f"{SITE}/form.html"})
    assert 'button "Send" [e' in page.text
    assert "Thanks" in shared.call_mcp_tool("browser_click", {"target": "button"}).text
    assert shared.call_mcp_tool("browser_click", {"target": "button"}).is_error
    assert shared.call_mcp_tool("browser_screenshot", {}).files[0].data.startswith(b"\x89PNG")


def test_a_link_to_no_port_is_to_the_browser(shared):
    with connect(shared.get_link().url, proxy=None) as cdp:
        cdp.send(json.dumps({"id": 1, "method": "Browser.getVersion"}))
        assert "Chrome" in cdp.recv(20)
    assert shared.get_link(port=8000).url.startswith("http://")
    with pytest.raises(InvalidRequest, match="port: is required"):
        shared.get_link("http")


def test_the_cdp_url_expires(browser):
    url = browser.cdp_url(ttl=3)
    with connect(url, proxy=None) as cdp:
        cdp.send(json.dumps({"id": 1, "method": "Browser.getVersion"}))
        assert "Chrome" in cdp.recv(20)
        with pytest.raises(ConnectionClosed):
            cdp.recv(20)
    with pytest.raises(InvalidStatus, match="410"):
        connect(url, proxy=None)


def test_a_peer_on_the_network_cannot_reach_cdp(shared, remote):
    need("curl")
    port, address = shared.browser.start().port, shared.info().vpc_ip
    with remote.create_session(workspace=Workspace(network="team")) as peer:
        until_joined = f"until curl -s {address}:8123/done.html; do sleep 0.05; done"
        assert "Thanks" in peer.command.run(until_joined, timeout=20).stdout
        assert peer.command.run(f"curl -s {address}:{port}/json/version").exit_code == 7


def test_a_killed_browser_starts_again(shared):
    need("pgrep")
    shared.browser.snapshot()
    mine = "pid=$(pgrep -o -x chromium); kill -9 $pid; while kill -0 $pid; do sleep 0.05; done"
    shared.command.run(mine, timeout=20)
    assert shared.browser.navigate(f"{SITE}/done.html").text == "- Thanks"


def test_only_pages_use_the_proxy(client, outside, caplog):
    need("chromium")
    caplog.set_level("INFO", "stayline")
    with client.create_session(workspace=Workspace(allow_hosts=[outside.place])) as box:
        serve_site(box)
        box.browser.navigate(SITE)
        box.browser.type("[name=who]", "tester")
        assert "Welcome" in box.browser.type("[name=word]", "sesame", submit=True).text
        assert box.browser.navigate(f"http://{outside.place}").text == "- Outside"
        assert "allow_hosts" in box.browser.navigate("http://127.0.0.1:8123").text
        box.browser.stop()
    refusals = [line for line in caplog.messages if "allow_hosts" in line]
    assert len(refusals) == 1 and "127.0.0.1:8123" in refusals[0], refusals


@pytest.mark.parametrize(("headless", "size"), [(True, [375, 667]), (False, [1280, 720])])
def test_start_options(shared, headless, size):
    if not headless:
        need("Xtigervnc")
    script = {"matches": ["<all_urls>"], "js": ["mark.js"]}
    manifest = {"manifest_version": 3, "name": "Mark", "version": "1", "content_scripts": [script]}
    shared.fs.write("mark/manifest.json", json.dumps(manifest))
    shared.fs.write("mark/mark.js", "document.body.append(' Marked')")
    browser = shared.browser
    browser.stop()
    browser.start(
        viewport={"width": size[0], "height": size[1]},
        user_agent="Tester 1",
        args=["--accept-lang=de"],
        url=f"{SITE}/done.html",
        profile="other profile",
        extensions=["mark"],
        headless=headless,
    )
    browser.wait(text="Thanks Marked")
    assert "Thanks" in browser.click("body").text
    seen = browser.evaluate(f"[{SIZE}, navigator.userAgent, navigator.language]").value
    assert seen == [size, "Tester 1", "de"]
    assert list(size_of(browser.screenshot())) == size
    assert shared.command.run("test -d 'other profile/Default'").exit_code == 0
    assert headless or "Chromium" in shared.command.run("wmctrl -l").stdout
    with pytest.raises(InvalidRequest, match="Stop it first"):
        browser.start()
    browser.stop()


def test_bad_options_are_named(box):
    with pytest.raises(InvalidRequest, match="Pass profile"):
        box.browser.start(args=["--user-data-dir=/tmp/other"])
    with pytest.raises(InvalidRequest, match="at least 500"):
        box.browser.start(viewport={"width": 375}, headless=False)
    with pytest.raises(FileMissing, match="manifest"):
        box.browser.start(extensions=["nothing"])
    box.env.set({"PATH": "/nowhere"})
    with pytest.raises(MissingProgram, match="chromium"):
        box.browser.snapshot()


async def test_async_and_embedded(client):
    need("chromium")
    async with client.create_async_session(workspace=True) as box:
        await box.browser.navigate("data:text/html,<input>")
        assert ": tea" in (await box.browser.type("input", "tea")).text
