"""What the TypeScript, Java and Go clients read, and the Python one does not."""

import json

import jsonschema_rs
import pytest
from websockets.sync.client import connect

from tests.agentbay.test_access import act
from tests.servers import Server


@pytest.fixture(scope="module")
def session(server):
    made = act(server, "CreateMcpSession", ImageId="code-space-debian-12").json()["Data"]
    yield made
    act(server, "ReleaseMcpSession", SessionId=made["SessionId"])


def run_code(server, session, code):
    arguments = json.dumps({"code": code, "language": "python"})
    fields = {"SessionId": session["SessionId"], "Name": "run_code", "Args": arguments}
    reply = act(server, "CallMcpTool", **fields).json()["Data"]
    return reply["isError"], json.loads(reply["content"][0]["text"])


def test_a_cell_gives_its_output_and_each_result_as_text(server, session):
    failed, cell = run_code(server, session, "print('hi'); 6 * 7")
    assert (failed, cell["stdout"], cell["stderr"]) == (False, ["hi\n"], [])
    assert list(map(json.loads, cell["result"])) == [{"isMainResult": True, "text/plain": "42"}]
    assert "executionError" not in cell


def test_a_cell_that_raises_is_an_error_and_keeps_its_output(server, session):
    failed, cell = run_code(server, session, "print('so far'); 1 / 0")
    assert (failed, cell["stdout"]) == (True, ["so far\n"])
    assert cell["executionError"] == "ZeroDivisionError: division by zero"


def test_a_streamed_result_has_its_forms_at_the_top(session):
    data = {"method": "run_code", "params": {"code": "6 * 7", "language": "python"}}
    headers = {"X-Access-Token": session["Token"]}
    with connect(session["WsUrl"], additional_headers=headers, proxy=None) as socket:
        socket.send(json.dumps({"invocationId": "1", "target": "code", "data": data}))
        assert json.loads(socket.recv(60))["data"]["result"]["text/plain"] == "42"


def test_every_tool_has_a_description_and_a_schema(server):
    tools = {each["name"]: each for each in json.loads(act(server, "ListMcpTools").json()["Data"])}
    assert all(each["description"] for each in tools.values())
    schemas = {name: jsonschema_rs.validator_for(tools[name]["inputSchema"]) for name in tools}
    for name, arguments in [
        ("shell", {"command": "true"}),
        ("move_mouse", {"x": 1, "y": 2}),
        ("page_use_observe", {"instruction": "links"}),
    ]:
        assert schemas[name].is_valid(arguments) and not schemas[name].is_valid({})


@pytest.mark.parametrize("action", ["GetSession", "GetSessionDetail", "GetCdpLink", "GetLabel"])
def test_an_unknown_session_has_the_code_that_clients_look_for(server, action):
    refusal = act(server, action, SessionId="unknown")
    assert (refusal.status_code, refusal.json()["Code"]) == (400, "InvalidMcpSession.NotFound")


def test_what_else_is_missing_is_not_taken_for_the_session(server, session):
    refusal = act(server, "SyncContext", SessionId=session["SessionId"], Path="/tmp/none")
    assert refusal.json()["Code"] == "not_found"


def test_the_link_url_can_be_left_out(tmp_path, session):
    with Server(tmp_path, "agentbay.link_url = false") as other:
        made = act(other, "CreateMcpSession").json()["Data"]
    assert session["LinkUrl"] and not made["LinkUrl"] and made["WsUrl"]


def test_a_null_part_of_a_policy_is_its_default(server):
    context = act(server, "GetContext", Name="nulls", AllowCreate="True").json()["Data"]
    policy = json.dumps({"downloadPolicy": None, "deletePolicy": None, "recyclePolicy": None})
    bound = json.dumps([{"ContextId": context["Id"], "Path": "/tmp/a", "Policy": policy}])
    made = act(server, "CreateMcpSession", PersistenceDataList=bound).json()
    assert made["Success"], made["Message"]
    act(server, "ReleaseMcpSession", SessionId=made["Data"]["SessionId"])


@pytest.mark.parametrize("port", ["443", "30150.5"])
def test_a_port_that_no_link_can_reach(server, session, port):
    refusal = act(server, "GetLink", SessionId=session["SessionId"], Port=port)
    assert refusal.json()["Code"] == "InvalidPort"


@pytest.mark.parametrize(
    "action",
    ["ApplyMqttToken", "HandleAIEngineMessage", "GetVolume", "ListVolumes", "DeleteVolume"],
)
def test_an_action_that_is_not_served_is_refused_by_name(server, action):
    message = act(server, action).json()["Message"]
    assert "does not support" in message and action in message
