"""Real adb against a stand-in device. STAYLINE_TEST_ANDROID names a real one to try as well."""

import asyncio
import os
import re
import socket
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest

from stayline import (
    Forbidden,
    InvalidRequest,
    MissingProgram,
    Stayline,
    Unavailable,
    Unsupported,
    WorkspaceError,
)
from stayline.testing import AndroidStandIn
from stayline.workspace import programs
from tests.commands import stayline
from tests.programs import need
from tests.servers import KEY, SCRIPTED, Server
from tests.workspace.waiting import eventually

# Read now, since a test's environment has no STAYLINE_ variables.
REAL_DEVICE = os.environ.get("STAYLINE_TEST_ANDROID")
ONE_CALL = """
import asyncio, pathlib, sys
from stayline.testing import AndroidStandIn
from stayline.workspace.mobile import adb
with AndroidStandIn() as device:
    asyncio.run(adb.shell(device.address, "input tap 1 2", pathlib.Path(sys.argv[1])))
    print(device.address.partition(":")[2])
"""


def lending(folder, *devices):
    need("adb")
    config = folder / "stayline.toml"
    config.write_text(f"[workspace]\nmobile_devices = {list(devices)}\n")
    return Stayline(data=folder / "data", config=config)


@pytest.fixture
def device():
    with AndroidStandIn() as device:
        yield device


@pytest.fixture
def lender(device, tmp_path):
    with lending(tmp_path, device.address) as client:
        yield client


def test_typed_text_stays_text(lender, device):
    text = 'it\'s "$(echo a)"; `echo b` 100%s % \\\nnext'
    with lender.create_session(workspace=True) as box:
        box.mobile.type(text)
        with pytest.raises(InvalidRequest, match="cannot type 'é'"):
            box.mobile.type("café")
    typed = [it.replace("%s", " ") if how == "text" else "\n" for _, how, it in device.commands]
    assert "".join(typed) == text


def test_a_device_is_lent_only_to_the_projects_that_are_listed(device, tmp_path):
    need("adb")
    with Server(
        tmp_path, f"{SCRIPTED}[workspace]\nmobile_devices = ['{device.address}']"
    ) as server:
        key = stayline("keys", "create", "--project", "other", "--data", server.data).stdout.strip()
        bearer = {"Authorization": f"Bearer {key}"}
        eventually(lambda: server.api.get("sessions", headers=bearer).is_success)
        with (
            Stayline(server.url, key).create_session(workspace=True) as box,
            pytest.raises(Forbidden, match="mobile_projects"),
        ):
            box.mobile.tap(1, 2)
    assert not device.commands


def test_the_screen_and_apps(lender, device):
    with lender.create_session(workspace=True) as box:
        assert box.mobile.screenshot().height == 640
        (button,) = box.mobile.elements(clickable_only=True).elements
        assert (button.text, button.left) == ("Sign in", 20)
        assert box.mobile.installed_apps().packages == ["com.example.app"]
        box.mobile.start_app("com.example.app", ".Main$Inner")
        assert device.commands == [["am", "start", "-n", "com.example.app/.Main$Inner"]]
        for activity in (None, ".Main"):
            with pytest.raises(WorkspaceError, match="did not start"):
                box.mobile.start_app("com.example.absent", activity)


def test_a_device_is_lent_to_one_session_at_a_time(lender, device):
    with lender.create_session(workspace=True) as first:
        with lender.create_session(workspace=True) as second:
            first.mobile.tap(1, 2)
            with pytest.raises(Unavailable, match="lent to another"):
                second.mobile.tap(3, 4)
            first.mobile.release()
            second.mobile.press("HOME")
        first.mobile.swipe(1, 2, 3, 4)
    assert [it[1] for it in device.commands] == ["tap", "keyevent", "swipe"]


def test_a_loan_outlasts_a_pause_but_not_a_stop(lender):
    with (
        lender.create_session(workspace=True) as first,
        lender.create_session(workspace=True) as second,
    ):
        first.mobile.tap(1, 2)
        first.pause()
        with pytest.raises(Unavailable, match="lent to another"):
            second.mobile.tap(3, 4)
        first.stop()
        first.start()
        second.mobile.tap(3, 4)
        with pytest.raises(Unavailable, match="lent to another"):
            first.mobile.tap(1, 2)


async def test_of_two_remote_sessions_that_race_one_gets_the_device(device, tmp_path):
    need("adb")
    config = f'[workspace]\nmobile_devices = ["{device.address}"]'
    with Server(tmp_path, config, "--workers", "2") as server:
        async with AsyncExitStack() as held:
            clients = [held.enter_context(Stayline(server.url, KEY)) for _ in range(2)]
            boxes = [
                await held.enter_async_context(client.create_async_session(workspace=True))
                for client in clients
            ]
            taps = (box.mobile.tap(n, n) for n, box in enumerate(boxes))
            outcomes = await asyncio.gather(*taps, return_exceptions=True)
            (won,) = (n for n, it in enumerate(outcomes) if not isinstance(it, Unavailable))
            assert device.commands == [["input", "tap", str(won), str(won)]]
            assert (await boxes[won].mobile.screenshot()).data.startswith(b"\x89PNG")
            (image,) = (await boxes[won].call_mcp_tool("mobile_screenshot")).files
            assert image.data.startswith(b"\x89PNG")


def test_calls_are_tools(lender, device):
    with lender.create_session(workspace=True) as box:
        seen = box.call_mcp_tool("mobile_screenshot")
        assert "360 by 640" in seen.text
        assert [(it.media_type, it.data[:4]) for it in seen.files] == [("image/png", b"\x89PNG")]
        assert "Sign in" in box.call_mcp_tool("mobile_elements").text
        assert not box.call_mcp_tool("mobile_press", {"key": "BACK"}).is_error
        assert box.call_mcp_tool("mobile_stop_app", {"package": "a; b"}).is_error
    assert device.commands == [["input", "keyevent", "KEYCODE_BACK"]]


def test_a_device_that_is_off_is_passed_over(device, tmp_path):
    with socket.socket() as off:
        off.bind(("127.0.0.1", 0))
        with (
            lending(tmp_path, f"127.0.0.1:{off.getsockname()[1]}", device.address) as client,
            client.create_session(workspace=True) as first,
            client.create_session(workspace=True) as second,
        ):
            first.mobile.tap(1, 2)
            with pytest.raises(Unavailable, match="cannot be reached"):
                second.mobile.tap(3, 4)
            first.mobile.release()
            second.mobile.tap(5, 6)
    assert [it[2] for it in device.commands] == ["1", "5"]


def test_a_missing_adb_is_named_and_nothing_is_lent(lender, monkeypatch, tmp_path):
    with (
        lender.create_session(workspace=True) as first,
        lender.create_session(workspace=True) as second,
    ):
        with monkeypatch.context() as bare, pytest.raises(MissingProgram, match="package adb"):
            bare.setenv("PATH", str(tmp_path))
            bare.setattr(programs, "SYSTEM_PATH", str(tmp_path))
            first.mobile.tap(1, 2)
        second.mobile.tap(1, 2)


def test_adb_contacts_only_the_registered_device(tmp_path):
    """In a network of its own, so that a scan would find nothing of anyone's."""
    need("adb")
    apart = ["bwrap", "--dev-bind", "/", "/", "--unshare-net"]
    traced = [need("strace"), "-f", "-e", "connect,bind,sendto,sendmsg", "-o", tmp_path / "trace"]
    script = [sys.executable, "-c", ONE_CALL, tmp_path]
    port = subprocess.check_output([*apart, *traced, *script], text=True).strip()
    calls = re.findall(r"(\w+)\(.*sin6?_port=htons\((\d+)\)", (tmp_path / "trace").read_text())
    assert set(calls) == {("bind", "0"), ("connect", port)}  # The first is the stand-in's.


def test_no_device_is_registered(box):
    with pytest.raises(Unsupported, match="mobile_devices"):
        box.mobile.tap(1, 2)


@pytest.mark.skipif(not REAL_DEVICE, reason="needs a real device")
def test_a_real_device(tmp_path):
    with (
        lending(tmp_path, REAL_DEVICE) as client,
        client.create_session(workspace=True) as box,
    ):
        box.mobile.press("HOME")
        box.mobile.start_app("com.android.settings")
        assert box.mobile.screenshot().width > 0
        assert box.mobile.elements(clickable_only=True).elements
        box.mobile.stop_app("com.android.settings")
