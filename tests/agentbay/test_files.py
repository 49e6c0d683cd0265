"""Contexts and files through AgentBay's own client. The scenarios are in file_scenarios.py."""

import shutil
from pathlib import Path

import httpx2
import pytest

from stayline import Stayline
from stayline.workspace.contexts.manifest import Manifest
from tests.agentbay.test_access import act
from tests.servers import KEY

RELEASED = Path(__file__).parents[1] / "unit" / "stored" / "agentbay_contexts"


@pytest.mark.parametrize(
    "scenario",
    [
        *("full_paths", "listing", "folders", "transfers", "binding", "manual_syncs", "mapping"),
        *("extracting", "archive_mode", "new_file_events"),
    ],
)
def test_the_client_gets(play, scenario):
    play(f"file_scenarios.{scenario}")


def test_contexts_that_were_stored_by_release_582223b_open_whole(play, server):
    """That release made the fixture: `native` through its own API, the rest for this client."""
    shutil.copytree(RELEASED, server.data / "blobs" / "contexts", dirs_exist_ok=True)
    with Stayline(server.url, KEY) as client:
        try:
            play("file_scenarios.released")
            assert client.contexts.read("native", "notes/a.md") == "note"
            assert client.contexts.read("native", "new.txt") == "new"
        finally:
            for name in ("written", "uploaded", "mixed", "native"):
                client.contexts.delete(name)


def test_a_recycle_policy_becomes_an_expiry(play, server):
    context_id = play("file_scenarios.recycling")
    manifest = next(server.data.glob(f"blobs/contexts/*/{context_id}/manifest")).read_bytes()
    stored = Manifest.decode(manifest)
    ((path, at_ms),) = stored.expires_at_ms.items()
    assert (path, at_ms - stored.modified_at_ms[path]) == ("tmp/box/cache/a", 3 * 86_400_000)


def test_typescript_s_client_asks_for_the_transfer_context_by_get(server):
    session_id = act(server, "CreateMcpSession").json()["Data"]["SessionId"]
    query = {"Action": "GetAndLoadInternalContext", "SessionId": session_id}

    def get(**more):
        return httpx2.get(server.url, params=query | more, trust_env=False)

    (found,) = get(Authorization=f"Bearer {KEY}").json()["Data"]
    assert found["ContextPath"] == "/tmp/file-transfer"
    assert get().status_code == 401
    assert "text/html" in httpx2.get(server.url, trust_env=False).headers["content-type"]
    act(server, "DeleteSessionAsync", SessionId=session_id)
