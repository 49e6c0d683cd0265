"""AgentBay's own client, sync and async, on real workspaces."""

import pytest

from tests.programs import need
from tests.servers import KEY


@pytest.mark.parametrize(
    "scenario",
    [
        *("lifecycle", "shell", "files", "watching", "code", "terminal", "git", "storage"),
        *("links", "networks", "skills", "tasks", "refusals"),
    ],
)
def test_the_client_drives(play, scenario):
    play(scenario)


def test_contexts_outlive_a_session_and_the_key_in_a_query_is_not_logged(play, server):
    play("contexts")
    assert KEY not in server.log


def test_text_typed_on_the_desktop_comes_back(play):
    need("xterm")
    play("desktop")


def test_a_session_with_a_replay_is_stopped_and_kept(play, server):
    need("chromium")
    session_id = play("browser")
    assert server.api.get(f"sessions/{session_id}").json()["status"] == "stopped"
    assert "use_stealth" in server.log


def test_the_phone_gets_what_was_asked(play, device):
    need("adb")
    device.commands.clear()
    play("phone")
    assert ["input", "tap", "1", "2"] in device.commands
    assert ["input", "text", "$(id)"] in device.commands


def test_the_operator_acts_observes_and_extracts(play):
    need("chromium")
    play("operator")
