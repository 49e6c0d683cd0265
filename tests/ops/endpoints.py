"""Every way into the server, from its own tables, and a well-formed request for each."""

import re
from types import SimpleNamespace

from fastapi.routing import iter_route_contexts
from starlette.routing import Mount

from stayline.config.settings import Config
from stayline.protocol.operations import operations
from stayline.server.apis import APIS
from stayline.server.app import http_app
from stayline.server.dialects.agentbay.calls import ACTIONS

CONTEXT, NETWORK, FILE = "ledger", "backstage", "note.txt"
AGORA = "/api/conversational-ai-agent/v2"
_BY_NAME = {
    "url": "http://127.0.0.1/",
    "port": 8000,
    "path": FILE,
    "name": CONTEXT,
    "key": "A",
    "keys": ["a"],
    "data": "",
    "app": "a",
    "package": "a.b",
    "action": "close",
    "variables": {},
    "edits": [{"old": "a", "new": "b"}],
}
_BY_TYPE = {"string": "a", "integer": 100, "array": ["a"], "object": {}}
_BODIES = {
    "commands": {"type": "stop"},
    "calls": {"to": "+15550100"},
    "callTool": {"tool": "read_file", "args": {"path": FILE}},
    "mcp": {"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
    "speak": {"text": "a"},
    "think": {"text": "a"},
    "contexts/create": {"name": "another"},
    "git/get_config": {"key": "a.b"},
    "git/set_config": {"key": "a.b"},
    "network/describe": {"name": NETWORK},
    **{f"oss/{verb}": {"path": FILE, "url": _BY_NAME["url"]} for verb in ("upload", "download")},
}


def http_endpoints():
    """Such as `GET /healthz`. A route that serves a table stands for each entry of it."""
    found = []
    for endpoint in _routes(http_app(SimpleNamespace(config=Config())).routes):
        if endpoint == "POST /":
            found += [f"POST /?Action={name}" for name in ACTIONS]
        elif "{verb}" in endpoint:
            pattern = re.sub(r"\{(service|verb)\}", r"\\w+", endpoint).replace("{session_id}", ".*")
            found += [each for each in _operations() if re.fullmatch(pattern, each)]
        else:
            found.append(endpoint)
    assert set(found) >= _operations().keys()
    return found


def socket_endpoints():
    """Such as `/twilio/stream`."""
    named = (re.sub(r"\(\?P<(\w+)>[^)]*\)", r"{\1}", path) for api in APIS for path in api.sockets)
    return [path.partition("(?:")[0] for path in named]


def body_for(endpoint):
    if endpoint.endswith("{app_id}/join"):
        return {"name": endpoint, "pipeline_id": "default", "properties": {"channel": "a"}}
    for ending, body in _BODIES.items():
        if endpoint.endswith(f"/{ending}"):
            return body
    if not (kind := _operations().get(endpoint)):
        return {}
    schema = kind.model_json_schema()
    return {
        name: _BY_NAME[name] if name in _BY_NAME else _BY_TYPE[schema["properties"][name]["type"]]
        for name in schema.get("required", ())
    }


def _routes(routes, prefix=""):
    for each in iter_route_contexts(routes):
        if isinstance(each.route, Mount):
            yield from _routes(each.route.routes, prefix + each.path)
        else:
            path = prefix + each.path.replace(":path}", "}")
            yield from (f"{method} {path}" for method in sorted(each.methods))


def _operations():
    def endpoint(name, kind):
        place = "/sessions/{session_id}/workspace" if kind.needs_session else ""
        return f"POST /api/v1{place}/{name.replace('.', '/')}"

    return {endpoint(name, kind): kind for name, kind in operations().items()}
