"""What a user of AgentBay's client does. These run in the client's environment: see player.py."""

import functools
import json
import os
import time
import uuid
from pathlib import Path

import agentbay as ab
import httpx
from pydantic import BaseModel


def ok(result):
    assert result.success, getattr(result, "error_message", "") or result.message
    return result


def refused(result, words):
    assert not result.success and words in result.error_message, result.error_message


def until(check):
    deadline = time.monotonic() + 30
    while not (found := check()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def create(bay, **params):
    return ok(bay.create(ab.CreateSessionParams(**params))).session


@functools.cache
def shared(bay):
    return create(bay)


def sh(session, command):
    return ok(session.command.execute_command(command)).stdout


def lifecycle(bay):
    labels = {"run": uuid.uuid4().hex}
    policy = ab.LifecyclePolicy(idle_release_timeout=2, max_runtime=9)
    session = create(bay, labels=labels, image_id="code_latest", lifecycle_policy=policy)
    native = httpx.get(
        f"{os.environ['AGENTBAY_ENDPOINT']}/api/v1/sessions/{session.session_id}",
        headers={"Authorization": f"Bearer {bay.api_key}"},
    ).json()
    assert (native["idle_timeout"], native["max_duration"]) == (120, 540)
    (listed,) = ok(bay.list(labels=labels)).session_ids
    assert (listed["sessionId"], listed["imageId"]) == (session.session_id, "code_latest")
    ok(session.set_labels({"team": "a"}))
    assert session.get_labels().data == {"team": "a"}
    sh(session, "echo ready > /tmp/file-transfer/out")
    ok(session.keep_alive())
    info = session.info().data
    assert info.session_id == info.resource_id == session.session_id
    ok(session.beta_pause())
    assert session.get_status().status == "PAUSED"
    refused(session.beta_pause(), "already paused")
    ok(session.beta_resume())
    assert sh(ok(bay.get(session.session_id)).session, "echo again") == "again\n"
    ok(session.delete())
    refused(bay.get(session.session_id), "not found")
    assert session.get_status().status == "FINISH"


def shell(bay):
    session = shared(bay)
    done = session.command.execute_command("echo $A; pwd >&2; exit 3", cwd="/tmp", envs={"A": "é"})
    assert (done.success, done.exit_code, done.stdout, done.stderr) == (False, 3, "é\n", "/tmp\n")
    assert done.error_message == "/tmp\n"
    refused(silent := session.command.execute_command("sleep 9", timeout_ms=100), "timed out")
    assert silent.output == ""
    refused(session.command.execute_command("echo oh >&2; sleep 9", timeout_ms=500), "timed out")
    ok(session.env.set({"COLOUR": "red"}))
    assert session.env.get(["COLOUR"]).envs == {"COLOUR": "red"}
    assert ok(session.get_metrics()).metrics.mem_used > 0
    assert "shell" in [tool.name for tool in session.list_mcp_tools().tools]
    refused(session.call_mcp_tool("shell", {"command": "true", "sudo": True}), "sudo")
    by_action = ok(bay.get(session.session_id)).session
    by_action.link_url = ""
    assert sh(by_action, "echo $COLOUR") == "red\n"
    assert by_action.command.execute_command("exit 5").exit_code == 5
    ok(by_action.fs.write_file("long", "0123456789" * 6_000))
    assert by_action.fs.read_file("long").content == "0123456789" * 6_000


def files(bay):
    fs = shared(bay).fs
    ok(fs.create_directory("/tmp/f/sub"))
    ok(fs.write_file("/tmp/f/a.txt", "one"))
    ok(fs.write_file("/tmp/f/a.txt", " two", "append"))
    ok(fs.edit_file("/tmp/f/a.txt", [{"oldText": "two", "newText": "três"}]))
    ok(fs.move_file("/tmp/f/a.txt", "/tmp/f/b.txt"))
    assert fs.read_multiple_files(["/tmp/f/b.txt"]).contents == {"/tmp/f/b.txt": "one três"}
    assert fs.get_file_info("/tmp/f/b.txt").file_info["size"] == 9
    assert {entry.name for entry in fs.list_directory("/tmp/f").entries} == {"b.txt", "sub"}
    assert fs.search_files("/tmp/f", "*.txt").matches == ["/tmp/f/b.txt"]
    ok(fs.delete_file("/tmp/f/b.txt"))
    refused(fs.read_file("/tmp/f/b.txt"), "b.txt")
    Path("up").write_bytes(data := os.urandom(5 * 2**20))
    ok(fs.upload_file("up", "/tmp/f/big"))
    assert fs.read_file("/tmp/f/big", format="bytes").content == data
    ok(fs.download_file("/tmp/f/big", "down"))
    assert Path("down").read_bytes() == data
    refused(fs.download_file("/tmp/f/none", "down"), "none")


def watching(bay):
    session, seen = shared(bay), []
    sh(session, "mkdir watched")
    watcher = session.fs.watch_directory("/workspace/watched", seen.extend)
    watcher.start()
    assert watcher.ready_event.wait(30)
    for path in ("/workspace/watched/a", "/workspace/watched/b"):
        sh(session, f"touch {path}")
        until(lambda path=path: ("create", path) in [(e.event_type, e.path) for e in seen])
    watcher.stop_event.set()


def code(bay):
    run, printed = shared(bay).code.run_code, []
    assert ok(run("x = 6; print('set')", "python")).logs.stdout == ["set\n"]
    assert ok(run("x * 7", "python")).results[0].text == "42"
    refused(run("1 / 0", "python"), "ZeroDivisionError: division by zero")
    chart = "display({'application/vnd.vegalite.v4+json': {'mark': 'bar'}}, raw=True)"
    for streamed in (False, True):
        assert ok(run(chart, "python", stream_beta=streamed)).results[0].chart == {"mark": "bar"}
    done = ok(run("print(x); x + 1", "python", stream_beta=True, on_stdout=printed.append))
    assert ("".join(printed), done.results[0].text) == ("6\n", "7")
    refused(run("1 / 0", "python", stream_beta=True), "ZeroDivisionError")


def terminal(bay):
    pty, output = shared(bay).pty, bytearray()
    handle = pty.create(on_data=output.extend, envs={"WORD": "plum"})
    handle.resize(100, 30)
    handle.send_input(b"echo $WORD $(stty size)\n")
    until(lambda: b"plum 30 100" in output)
    handle.disconnect()
    (listed,) = pty.list()
    again = pty.connect(listed.pty_session_id)
    again.send_input(b"exit 4\n")
    assert again.wait(30) == 4


def git(bay):
    session = shared(bay)
    sh(session, "mkdir repo; echo a > repo/a")
    session.git.init("/workspace/repo")
    session.git.add("/workspace/repo")
    session.git.commit("/workspace/repo", "First", author_name="A", author_email="a@example.com")
    assert [entry.message for entry in session.git.log("/workspace/repo").entries] == ["First"]


def storage(bay):
    session, url = shared(bay), os.environ["BUCKET_URL"]
    sh(session, "echo stored > out")
    refused(session.oss.upload("bucket", "key", "out"), "env_init")
    ok(session.oss.env_init("id", "secret", "token", endpoint=url))
    ok(session.oss.upload("bucket", "key", "out"))
    blanks = {"access_key_id": "id", "access_key_secret": "s", "security_token": "", "region": ""}
    ok(session.call_mcp_tool("oss_env_init", blanks | {"endpoint": url}))  # As TypeScript's does.
    ok(session.oss.download_anonymous(f"{url}/bucket/key", "one"))
    ok(session.oss.upload_anonymous(f"{url}/bucket/other", "one"))
    ok(session.oss.download("bucket", "other", "two"))
    assert sh(session, "cat two") == "stored\n"


def links(bay):
    session = shared(bay)
    sh(session, "echo hi > page; nohup python3 -m http.server 30100 >/dev/null 2>&1 &")
    url = session.get_link("https", 30100).data
    assert until(lambda: "page" in httpx.get(url, follow_redirects=True).text)
    sh(session, "head -c 1000000 /dev/zero > page")
    ok(session.get_metrics())
    httpx.get(f"{url}page", follow_redirects=True)
    metrics = ok(session.get_metrics()).metrics
    assert metrics.tx_used_kbyte > 976 and metrics.tx_rate_kbyte_per_s > 0
    assert metrics.tx_rate_kbyte_per_s > metrics.rx_rate_kbyte_per_s


def contexts(bay):
    context = ok(bay.context.create(uuid.uuid4().hex)).context
    upload = ok(bay.context.get_file_upload_url(context.id, "/tmp/data/in.txt")).url
    assert httpx.put(upload, content=b"given").status_code == 200
    assert httpx.get(upload).status_code == 401
    assert httpx.put(upload.replace("in.txt", "other.txt"), content=b"").status_code == 401
    policy = ab.SyncPolicy(bw_list=ab.BWList([ab.WhiteList("", ["/cache"])]))
    manuals = ok(bay.context.create(uuid.uuid4().hex)).context
    read_only = ab.SyncPolicy(upload_policy=ab.UploadPolicy(auto_upload=False))
    syncs = [(manuals.id, "/tmp/manuals", read_only), (context.id, "/tmp/data", policy)]
    session = create(bay, context_syncs=[ab.ContextSync.new(*each) for each in syncs])
    bindings = session.context.list_bindings().bindings
    assert [bound.path for bound in bindings] == ["/tmp/manuals", "/tmp/data"]
    sh(session, "cd /tmp/data; mkdir cache; cp in.txt cache; cp in.txt early.txt")
    ok(session.context.sync())
    sh(session, "cd /tmp/data; cp in.txt late.txt")
    ok(session.delete())

    def names():
        entries = ok(bay.context.list_files(context.id, "/tmp/data")).entries
        return [entry.file_name for entry in entries]

    assert names() == ["early.txt", "in.txt", "late.txt"]
    download = bay.context.get_file_download_url(context.id, "/tmp/data/late.txt").url
    assert httpx.get(download).text == "given"
    ok(bay.context.delete_file(context.id, "/tmp/data/in.txt"))
    context.name += "-renamed"
    ok(bay.context.update(context))
    assert context.name in [each.name for each in ok(bay.context.list()).contexts]
    ok(bay.context.clear(context.id, poll_interval=0.05))
    assert names() == []
    ok(bay.context.delete(context))
    assert not bay.context.get(context.name).success


def skills(bay):
    context = ok(bay.context.get("skills", create=True)).context
    for path, text in {
        "/fold/SKILL.md": "\ufeff---\r\ndescription: >-\r\n  Folds\r\n  it.\r\nname: fold\r\n---",
        "/sum/SKILL.md": '---\nname: sum\ndescription: "Use it: it adds."\n---\n',
        "/sum/main.py": "print(1 + 2)",
        "/stray/notes.txt": "",
    }.items():
        httpx.put(ok(bay.context.get_file_upload_url(context.id, path)).url, content=text)
    found = bay.beta_skills.get_metadata()
    described = {skill.name: skill.description for skill in found.skills}
    assert described == {"fold": "Folds it.", "sum": "Use it: it adds."}
    for only in ({"skill_names": ["sum"]}, {"skill_ids": ["sum"]}):
        assert [skill.name for skill in bay.beta_skills.get_metadata(**only).skills] == ["sum"]
    session = create(bay, load_skills=True, skill_names=["sum"])
    assert sh(session, f"cd {found.skills_root_path}; ls; python3 sum/main.py") == "sum\n3\n"
    sh(session, f"rm -r {found.skills_root_path}/sum")
    ok(session.delete())
    assert len(bay.beta_skills.get_metadata().skills) == 2
    ok(bay.context.delete(context))
    assert bay.beta_skills.get_metadata().skills == []


def networks(bay):
    network = ok(bay.beta_network.get_network_bind_token()).network_id
    assert not ok(bay.beta_network.describe(network)).online
    session = create(bay, beta_network_id=network)
    assert session.vpc_id and session.vpc_ip and not shared(bay).vpc_ip
    assert bay.beta_network.describe(network).online
    ok(session.delete())


def tasks(bay):
    session, said = shared(bay), []
    agent = session.agent.computer
    task_id = ok(agent.execute_task("write a note")).task_id
    until(lambda: agent.get_task_status(task_id).task_status != "running")
    assert agent.get_task_status(task_id).task_product == "The note is written."
    assert sh(session, "cat note") == "noted\n"
    slow = ok(agent.execute_task("take your time")).task_id
    assert ok(agent.terminate_task(slow)).task_status == "cancelled"
    done = session.agent.mobile.execute_task_and_wait("say hello", 30, on_content=said.append)
    assert ok(done).task_result == "Hello." == "".join(event.content for event in said)


def desktop(bay):
    session = shared(bay)
    computer = session.computer
    ok(computer.start_app("xterm -T typing -e 'cat > /tmp/typed'"))
    (window,) = until(lambda: ok(computer.list_root_windows()).windows)
    ok(computer.activate_window(window.window_id))
    until(lambda: (active := computer.get_active_window().window) and active.title == "typing")
    ok(computer.input_text("hello"))
    ok(computer.press_keys(["Enter"]))
    until(lambda: sh(session, "cat /tmp/typed") == "hello\n")
    ok(computer.click_mouse(30, 40))
    assert json.loads(computer.get_cursor_position().data) == {"x": 30, "y": 40}
    assert computer.beta_take_screenshot().width == computer.get_screen_size().data["width"]
    ok(computer.stop_app_by_pname("xterm"))
    assert session.resource_url.endswith(f"?resourceId={session.session_id}")
    assert "rfb.js" in httpx.get(session.resource_url).text
    sh(session, "mkdir -p /var/tmp/screenshots; touch -d '2 hours ago' /var/tmp/screenshots/old")
    by_action = ok(bay.get(session.session_id)).session
    by_action.link_url = ""
    assert httpx.get(ok(by_action.computer.screenshot()).data).content.startswith(b"\x89PNG")
    assert "old" not in sh(session, "ls /var/tmp/screenshots").split()


def phone(bay):
    session = create(bay, image_id="mobile_latest")
    refused(bay.create(ab.CreateSessionParams(image_id="mobile_latest")), "lent to another")
    mobile = session.mobile
    (button,) = ok(mobile.get_clickable_ui_elements()).elements
    assert (button["text"], button["bounds_rect"]["left"]) == ("Sign in", 20)
    assert mobile.beta_take_screenshot().height == 640
    refused(session.command.execute_command("setprop sys.wuying.lockres 1"), "Android build")
    ok(mobile.tap(1, 2))
    ok(mobile.swipe(1, 2, 3, 4))
    ok(mobile.send_key(4))
    ok(mobile.input_text("$(id)"))
    (app,) = ok(mobile.get_installed_apps(True, False, True)).data
    ok(mobile.start_app(app.start_cmd))
    ok(mobile.stop_app_by_cmd(app.stop_cmd))
    ok(session.delete())


PAGE = "data:text/html,<h1>Orders</h1><button>Buy</button>"


def browser(bay):
    profile = ok(bay.context.create(uuid.uuid4().hex)).context
    session = create(bay, browser_context=ab.BrowserContext(profile.id), enable_browser_replay=True)
    assert not session.browser.initialize(ab.BrowserOption(use_stealth=True))
    assert session.browser.initialize(ab.BrowserOption())
    assert session.browser.get_endpoint_url().startswith("ws://127.0.0.1:")
    assert "Navigated" in session.browser.operator.navigate(PAGE)
    assert session.browser.operator.screenshot().startswith("data:image/jpeg;base64,/9j/")
    ok(session.delete())
    entries = bay.context.list_files(profile.id, "/tmp/agentbay_browser/Default").entries
    kept = [entry.file_name for entry in entries]
    assert "Preferences" in kept and "History" not in kept, kept
    ok(bay.context.delete(profile))
    return session.session_id


def operator(bay):
    class Heading(BaseModel):
        result: str

    browser = shared(bay).browser
    assert browser.initialize(ab.BrowserOption())
    operator = browser.operator
    operator.navigate(PAGE)
    assert ok(operator.act(ab.ActOptions(action="say hello"))).message == "Hello."
    assert operator.observe(ab.ObserveOptions(instruction="the button"))[1][0].description == "Buy"
    wanted = ab.ExtractOptions(instruction="the heading", schema=Heading)
    assert operator.extract(wanted)[1].result == "Orders"

    def at_once(name, **arguments):
        """As the TypeScript and Java clients ask."""
        return json.loads(ok(shared(bay).call_mcp_tool(name, arguments)).data)

    assert at_once("page_use_act", action="say hello")["steps"] == "Hello."
    assert at_once("page_use_observe", instruction="the button")[0]["description"] == "Buy"
    schema = f"schema: {json.dumps(Heading.model_json_schema())}"
    read = at_once("page_use_extract", instruction="the heading", field_schema=schema)
    assert read == {"result": "Orders"}
    browser.destroy()


def refusals(bay):
    for params, words in [
        ({"image_id": "windows_latest"}, "Windows images"),
        ({"image_id": "imgc-unknown"}, "imgc-unknown"),
        ({"policy_id": "p"}, "policy_id"),
        ({"load_skills": True, "skill_names": ["absent"]}, "no folder absent"),
        ({"context_syncs": [ab.ContextSync.new("ctx_none", "/tmp/a")]}, "ctx_none"),
    ]:
        refused(bay.create(ab.CreateSessionParams(**params)), words)
