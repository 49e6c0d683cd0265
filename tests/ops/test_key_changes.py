"""Every token and link ends with its key, and a restore brings none back unnoticed."""

import json
import shutil
import sqlite3
from contextlib import closing

import httpx2
import pytest
from agora_agent import Agent as AgoraAgent

from stayline import Stayline, Workspace
from stayline.engine.auth.tokens import Credentials
from stayline.protocol.principal import Principal
from tests.agora.projects import APP, CERTIFICATE, PROJECTS, aimed_at, place
from tests.commands import stayline
from tests.programs import need
from tests.servers import KEY, SCRIPTED, Server
from tests.workspace.waiting import eventually

LINKING = f"""{SCRIPTED}
[agents.builder]
text_only = true
think = {{ provider = "stayline.testing:ScriptedThink", replies = {{ "a link" = {{ tool = "get_link", arguments = {{ port = 8000 }} }}, "a token" = {{ tool = "invite" }} }} }}
"""  # noqa: E501
APP_CODE = """
from stayline import Agent, ToolContext, tool

@tool
async def invite(ctx: ToolContext) -> str:
    return await ctx.session.caller_token(600)

agents = {"builder": Agent(tools=[invite]), "spare": Agent()}
"""


def status(url, token=None, method="GET"):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx2.request(method, url, headers=headers, trust_env=False, timeout=60).status_code


def joins(server, token):
    return {200: True, 401: False}[status(f"{server.url}/api/v1/join", token, "POST")]


def restart(server, key=KEY):
    server.stop()
    server._environment["STAYLINE_API_KEY"] = key
    server.start()


def new_key(server, name=""):
    key = stayline("keys", "create", "--name", name, "--data", server.data).stdout.strip()
    return key, key.split("_")[1]


def from_the_agent(session, what):
    session.think(f"Give me {what}").wait()
    result = [each.content for each in session.get_history() if each.tool][-1]
    return next(word for word in result.replace('"', " ").split() if len(word) > 60)


def handed_out(server, key):
    """A new session, and a check that says which of the tokens and links from it still work."""
    workspace = Workspace(enable_browser_replay=True, tools=["get_link"])
    auth = {"Authorization": f"Bearer {key}"}
    spec = {"agent": "builder", "workspace": workspace.model_dump(mode="json", exclude_unset=True)}
    session_id = server.api.post("sessions", json=spec, headers=auth).json()["id"]
    with Stayline(server.url, key) as client:
        session = client.sessions.attach(session_id)
        session.command.run("python -m http.server 8000 >/dev/null 2>&1 &")
        file = client.contexts.create(session_id).id
        client.contexts.write(session_id, "a.txt", "a")
        asked = {"Action": "GetContextFileDownloadUrl", "ContextId": file, "FilePath": "/a.txt"}
        signed = server.api.post(server.url, data=asked | auth).json()
        links = {
            "link": session.get_link("http", 8000).url,
            "agent's link": from_the_agent(session, "a link"),
            "live view": session.info().resource_url,
            "replay": server.api.post(f"sessions/{session_id}/replay/link", headers=auth).json()[
                "url"
            ],
            "download": signed["Data"]["Url"],
        }
        tokens = {
            "caller": session.caller_token(600),
            "agent's caller": from_the_agent(session, "a token"),
            "grant": server.api.post(
                f"{server.url}/v1/auth/grant", json={"ttl_seconds": 600}, headers=auth
            ).json()["access_token"],
        }
        session.detach()
    eventually(lambda: status(links["link"]) == 200)

    def working():
        opened = {name for name, url in links.items() if status(url) == 200}
        return opened | {name for name, token in tokens.items() if joins(server, token)}

    assert working() == {*links, *tokens}
    return session_id, working


@pytest.mark.slow
def test_all_that_a_key_was_given_ends_with_it(tmp_path):
    need("bwrap")
    (tmp_path / "inviting.py").write_text(APP_CODE)
    with Server(tmp_path, LINKING, "--app", "inviting:agents") as server:
        (revoked, revoked_id), (kept, _) = new_key(server), new_key(server)
        (_, of_first), (orphan, of_revoked), (_, of_kept) = (
            handed_out(server, key) for key in (KEY, revoked, kept)
        )
        everything, page_token = of_kept(), server.page_url.partition("token=")[2]

        stayline("keys", "revoke", revoked_id, "--data", server.data)
        eventually(lambda: not of_revoked())
        restart(server)
        assert of_first() == everything and joins(server, page_token)

        restart(server, "another-key")
        assert (of_first(), of_kept()) == (set(), everything)
        assert not joins(server, page_token)
        assert joins(server, server.page_url.partition("token=")[2])

        with Stayline(server.url, kept) as client:  # A session outlives its key, and still works.
            assert status(from_the_agent(client.sessions.attach(orphan), "a link")) == 200


def test_an_agora_callers_token_ends_with_the_apps_certificate(tmp_path):
    with Server(tmp_path, config := SCRIPTED + PROJECTS) as server:
        session = AgoraAgent(client=aimed_at(server), pipeline_id="default").create_session(
            **place()
        )
        session.start()
        token = session.get_info().caller["token"]
        restart(server, "another-key")
        assert joins(server, token)
        (tmp_path / "stayline.toml").write_text(config.replace(CERTIFICATE, "e" * 32))
        restart(server)
        assert not joins(server, token)


def test_older_tokens_last_until_the_key_that_the_upgrade_found_is_changed(tmp_path):
    secret = "5" * 64

    def older(kind, **claims):
        """They name no first key, and an app only by its id."""
        return Credentials(secret.encode(), None).mint(
            Principal(kind, expires_at_ms=2**50, **claims)
        )

    with Server(tmp_path, SCRIPTED + PROJECTS, STAYLINE_SECRET=secret) as server:
        session_id = server.create()
        held = [
            older("caller", session_id=session_id),
            older("guest", agent="default"),
            older("caller", session_id=session_id, key_id=f"outside:agora {APP}"),
            older("guest"),  # The talk page's, which went to the log.
        ]
        assert [joins(server, token) for token in held] == [True, True, True, False]
        restart(server, "another-key")
        assert [joins(server, token) for token in held] == [False, False, True, False]


@pytest.fixture(scope="module")
def backed_up(tmp_path_factory):
    """A stopped server. Of the two keys in its backup, one has been revoked since."""
    with Server(folder := tmp_path_factory.mktemp("revoked")) as server:
        server.leaked, server.kept = new_key(server, "Leaked"), new_key(server, "Kept")
        stayline("backup", folder / "backup.zip", "--data", server.data)
        with closing(sqlite3.connect(server.data / "stayline.db")) as live:
            live.execute("VACUUM INTO ?", (str(folder / "copy.db"),))
    stayline("keys", "revoke", server.leaked[1], "--data", server.data)
    return server


def without_database(old, folder):
    server = Server(folder)
    shutil.copytree(old.data, server.data, ignore=shutil.ignore_patterns("stayline.db*", "blobs"))
    return server


def test_a_restore_keeps_the_revokes_that_the_folder_knows(backed_up, tmp_path):
    data = without_database(backed_up, tmp_path).data
    printed = stayline("restore", backed_up.folder / "backup.zip", "--data", data).stdout
    revoked, _, working = printed.partition("These keys work")
    assert backed_up.leaked[1] in revoked and backed_up.kept[1] in working
    listed = json.loads(stayline("keys", "list", "--json", "--data", data).stdout)
    assert {key["name"] for key in listed if key["revoked_at_ms"]} == {"Leaked"}


def test_a_restore_elsewhere_names_each_key_that_works(backed_up, tmp_path):
    shutil.copy(backed_up.data / "secret", tmp_path)
    printed = stayline("restore", backed_up.folder / "backup.zip", "--data", tmp_path).stdout
    working = printed.partition("stayline keys revoke")[2]
    assert all(word in working for word in (backed_up.leaked[1], "Leaked", backed_up.kept[1]))


def test_a_database_that_is_put_back_by_other_means_revives_no_key(backed_up, tmp_path):
    server = without_database(backed_up, tmp_path)
    shutil.copy(backed_up.folder / "copy.db", server.data / "stayline.db")
    with server:
        assert [joins(server, key) for key, _ in (backed_up.leaked, backed_up.kept)] == [
            False,
            True,
        ]
    assert backed_up.leaked[1] in server.log
