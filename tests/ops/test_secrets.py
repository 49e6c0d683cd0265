"""The credentials of an agent's tools reach their servers, and nothing else."""

import json
import sys
import zipfile

from tests.commands import stayline
from tests.ops.receiver import receiver
from tests.ops.test_watching import SECRET
from tests.servers import Server
from tests.workspace.waiting import eventually

CONFIG = """
log = {{ level = "info", transcripts = true }}
webhooks = [{{ url = "{url}/hook", secret = "{secret}", project = "acme" }}]

[agents.shop]
text_only = true
think = {{ provider = "stayline.testing:ScriptedThink", replies.order.tool = "orders" }}
mcp_servers = [
    {{ name = "a", url = "{url}/mcp/hush-mcp-path" }},
    {{ name = "b", command = ["{python}", "-c", "pass", "--key=hush-argument"] }},
]

[[agents.shop.tools]]
name = "orders"
http.url = "{url}/orders/hush-path?key=hush-query"
http.body = {{ user = "hush-body", city = "{{{{variables.city}}}}" }}
http.headers.authorization = "Bearer {{{{variables.login}}}}"
"""


def test_they_are_in_no_view_webhook_log_database_or_backup(tmp_path):
    with receiver() as listener:
        config = CONFIG.format(url=listener.url, secret=SECRET, python=sys.executable)
        with Server(tmp_path, config) as server:
            made = stayline("keys", "create", "--project", "acme", "--data", server.data)
            headers = {"Authorization": f"Bearer {made.stdout.strip()}"}
            server.api.headers.update(headers)
            eventually(lambda: server.api.get("sessions").is_success)
            variables = {"login": "hush-login", "apiToken": "hush-unused", "city": "Lyon"}
            path = f"sessions/{server.create(agent='shop', variables=variables)}"
            server.kill()
            server.start()
            server.api.headers.update(headers)
            order = {"type": "think", "text": "order with 5555 3412 4444 1115"}
            server.api.post(f"{path}/commands", json=order).raise_for_status()
            eventually(lambda: "turn.ended" in server.api.get(f"{path}/events").text)
            server.api.post(f"{path}/commands", json={"type": "stop"})
            eventually(lambda: any(b"session.ended" in post[2] for post in listener.posts))
            seen = [server.api.get(path + view).content for view in ("", "/export", "/events")]
            stayline("backup", tmp_path / "backup.zip", "--data", server.data)
            seen += [file.read_bytes() for file in server.data.glob("stayline.db*")]
    seen += [zipfile.ZipFile(tmp_path / "backup.zip").read("stayline.db"), server.log.encode()]
    seen += [body for target, _, body, _ in listener.posts if target == "/hook"]
    assert not [each[:40] for each in seen if b"hush" in each or b"3412 4444" in each]

    info = json.loads(seen[0])
    assert info["variables"] == {"login": "[masked]", "apiToken": "[masked]", "city": "Lyon"}
    assert info["agent"]["tools"][0]["http"]["url"] == f"{listener.url}/[masked]"
    ((target, headers, body, _),) = (post for post in listener.posts if "orders" in post[0])
    assert (target, headers["authorization"]) == (
        "/orders/hush-path?key=hush-query",
        "Bearer hush-login",
    )
    assert json.loads(body) == {"user": "hush-body", "city": "Lyon"}
