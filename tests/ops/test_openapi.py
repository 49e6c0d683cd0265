"""Schemathesis sends each operation of /openapi.json what it allows and what it forbids."""

import socket

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from stayline.providers._registry.vendors import built_in
from tests.programs import need
from tests.servers import KEY, SCRIPTED, Server

# These are run in a real workspace. The rest would each start a browser, a desktop, an interpreter
# or a model's task, so they are given a session that has no workspace.
RUN = ("command", "context", "env", "file", "fs", "git", "pty", "system")
EXAMPLES = 4
MORE_EXAMPLES = {"POST /api/v1/sessions": 40, "POST /api/v1/sessions/{session_id}/commands": 40}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It has no models, and all that it may connect to is a port of ours that takes no calls."""
    need("bwrap")
    folder = tmp_path_factory.mktemp("openapi")
    with socket.socket() as nowhere:
        nowhere.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{nowhere.getsockname()[1]}"
        hosted = [name for name, vendor in built_in().items() if vendor.hosted]
        vendors = "".join(f'vendors.{name}.base_url = "{url}"\n' for name in hosted)
        config = f"""
            public_url = "http://localhost"
            server.max_load = 1
            twilio = {{ account_sid = "AC1", auth_token = "t", base_url = "{url}" }}
            {vendors}{SCRIPTED}
        """
        with Server(folder, config, STAYLINE_MODELS=str(folder / "no-models")) as server:
            yield server
            for each in server.api.get("sessions?limit=1000").json()["sessions"]:
                server.api.delete(f"sessions/{each['id']}?sync_context=false")


def test_no_request_gets_a_5xx(server):
    schema = schemathesis.openapi.from_dict(server.api.get(f"{server.url}/openapi.json").json())
    operations = [found.ok() for found in schema.get_all_operations()]
    server.api.post("contexts/create", json={"name": "real"}).raise_for_status()
    with_workspace = server.create(workspace={"contexts": "real"}, idle_timeout=0)
    failures, reached = [], set()

    def send(case):
        service = case.path.partition("/workspace/")[2].partition("/")[0]
        named = case.path_parameters or {}
        if "session_id" in named:
            spoiled = case.method == "DELETE" or case.path.endswith("/commands")
            fresh = server.create() if spoiled else talking
            named["session_id"] = with_workspace if service in RUN else fresh
        if "context" in named:
            named["context"] = "real"
        response = case.call(base_url=server.url, headers=headers, session=http, timeout=90)
        if response.status_code >= 500:
            failures.append(f"{case.operation.label} {case.query} {case.body!r}: {response.text}")
        elif response.status_code < 300:
            reached.add(case.operation.label)
        if "session_id" in named and spoiled:
            server.api.delete(f"sessions/{fresh}")
        elif response.status_code == 201 and "id" in response.json():
            server.api.delete(f"sessions/{response.json()['id']}?sync_context=false")

    talking, headers = server.create(idle_timeout=0), {"Authorization": f"Bearer {KEY}"}
    with requests.Session() as http:
        http.trust_env = False
        for operation in operations:
            cases = st.one_of([operation.as_strategy(generation_mode=m) for m in GenerationMode])
            settings(
                max_examples=MORE_EXAMPLES.get(operation.label, EXAMPLES),
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
            )(given(case=cases)(lambda case: send(case)))()

    assert not failures, "\n".join([*failures, server.log])
    assert "Traceback" not in server.log
    workspace = "POST /api/v1/sessions/{session_id}/workspace"
    assert reached >= {*MORE_EXAMPLES, f"{workspace}/fs/write", f"{workspace}/command/run"}
