"""Who is let in, and how everything else is refused."""

import base64
import time
import zlib
from unittest import mock

import pytest
from agora_agent import Agent
from agora_agent.agentkit.token import generate_convo_ai_token
from agora_agent.core.api_error import ApiError
from agora_agent.types.agent_error_response import AgentErrorResponse

from stayline.protocol.errors import Unauthorized
from stayline.testing import SimulatedCaller
from tests.agora.projects import (
    APP,
    CERTIFICATE,
    OTHER_APP,
    OTHER_CERTIFICATE,
    aimed_at,
    place,
    unique,
)
from tests.servers import KEY


def token(app=APP, certificate=CERTIFICATE, age_s=0):
    with mock.patch("time.time", return_value=time.time() - age_s):
        return generate_convo_ai_token(app, certificate, "channel", 1, token_expire=3600)


def padded(size):
    content = zlib.decompress(base64.b64decode(token()[3:])) + bytes(size)
    return "007" + base64.b64encode(zlib.compress(content)).decode()


def basic(pair):
    return f"Basic {base64.b64encode(pair.encode()).decode()}"


def check(response, status, reason, detail):
    error = AgentErrorResponse.model_validate(response.json())
    assert (response.status_code, error.reason) == (status, reason), response.text
    assert detail in error.detail and "secret-" not in response.text


HEADERS = {
    "other certificate": (f"agora token={token(certificate=OTHER_CERTIFICATE)}", "not signed"),
    "other app": (f"agora token={token(OTHER_APP)}", "not signed"),
    "expired": (f"agora token={token(age_s=7200)}", "expired"),
    "altered": (f"agora token={padded(1)}", "not signed"),
    "too large": (f"agora token={padded(1_000_000)}", "not an Agora token"),
    "cut short": (f"agora token={token()[:43]}", "not an Agora token"),
    "not base64": ("agora token=007!", "not an Agora token"),
    "wrong secret": (basic("customer:wrong"), "customer_secret"),
    "native key": (f"Bearer {KEY}", "agora token="),
}


@pytest.mark.parametrize(("header", "detail"), HEADERS.values(), ids=HEADERS)
def test_bad_credentials(rest, header, detail):
    response = rest.post("join", content="{", headers={"Authorization": header}, auth=None)
    check(response, 401, "InvalidPermission", detail)


@pytest.mark.parametrize("app", [OTHER_APP, "e" * 32])
def test_a_customer_reaches_only_its_own_app(rest, app):
    check(rest.get(f"../{app}/agents"), 401, "InvalidPermission", "agora.projects")


def test_raw_calls_need_more_than_the_certificate(server, client):
    session = Agent(client=client, pipeline_id="support").create_session(**place())
    with pytest.raises(ApiError, match="add customer_id and customer_secret") as refused:
        session.raw.list(session.app_id)
    assert refused.value.status_code == 401
    assert aimed_at(server, auth_token=token()).agents.list(APP, channel="empty").items == []


def test_apps_and_native_sessions_are_kept_apart(server, client, rest):
    other = aimed_at(server, app_id=OTHER_APP, app_certificate=OTHER_CERTIFICATE)
    where = place()
    native = server.create(name=where["name"], channel=where["channel"])
    theirs, ours = (
        Agent(client=each, pipeline_id="support").create_session(**where).start()
        for each in (other, client)
    )
    listed = rest.get("agents", params={"channel": where["channel"]}).json()["data"]["list"]
    assert [item["agent_id"] for item in listed] == [ours]
    for agent_id in (native, theirs, "unknown"):
        for path in ("", "/history", "/turns"):
            check(rest.get(f"agents/{agent_id}{path}"), 404, "TaskNotFound", agent_id)
        for path in ("leave", "interrupt", "speak", "think", "update"):
            response = rest.post(f"agents/{agent_id}/{path}", json={"text": "Hi"})
            check(response, 404, "TaskNotFound", agent_id)


async def test_an_agora_token_does_not_open_the_callers_socket(server, client):
    agent_id = Agent(client=client, pipeline_id="support").create_session(**place()).start()
    with pytest.raises(Unauthorized):
        async with SimulatedCaller(server.url, agent_id, token()):
            pass


@pytest.mark.parametrize(
    ("properties", "detail"),
    [
        ({"llm": {"style": "dify", "api_key": "secret-key"}}, "llm.style"),
        ({"llm": {"vendor": "azur"}}, "llm.vendor"),
        ({"asr": {"vendor": "deepgran"}}, "Choose from ares, deepgram, fengming, openai"),
        ({"tts": {"vendor": "elevenlab", "params": {"api_key": "secret-key"}}}, "tts.vendor"),
        ({"tts": {"vendor": "openai", "params": {"api_key": ["secret-key"]}}}, "api_key"),
        ({"tts": {"vendor": "openai", "params": {"speed": 99}}}, "speed"),
        ({"llm": "secret-key"}, "properties.llm"),
        ({"llm": {"system_messages": [{"role": "system"}]}}, "system_messages"),
        ({"turn_detection": {"silence_duration_ms": 1}}, "turn_detection.silence_duration_ms"),
        ({"idle_timeout": -1}, "idle_timeout"),
        ({"labels": {"agora.app_id": OTHER_APP}}, "set by the server"),
    ],
)
def test_bad_properties(server, rest, properties, detail):
    body = {"name": unique("name"), "properties": {"channel": "refused", **properties}}
    check(rest.post("join", json=body), 400, "InvalidFieldValue", detail)
    assert server.api.get("sessions", params={"name": body["name"]}).json()["sessions"] == []


def test_bad_joins(rest, vendor):
    def join(properties=None, **top):
        body = {"name": "refused", "properties": {"channel": "refused", **(properties or {})}}
        return rest.post("join", json=body | top)

    check(rest.post("join", content="{"), 400, "InvalidRequestBody", "not valid JSON")
    check(rest.post("join", json=[]), 400, "InvalidRequestBody", "object")
    check(join(name=None), 400, "MissingRequiredField", "name")
    check(join({"channel": None}), 400, "MissingRequiredField", "properties.channel")
    check(join(pipeline_id="suport"), 400, "InvalidFieldValue", "Did you mean 'support'?")
    check(join(preset="openai_tts"), 400, "InvalidFieldValue", "Did you mean 'openai_tts_1'?")
    rime = {"tts": {"vendor": "rime"}}
    check(join(rime, preset="openai_tts_1"), 400, "InvalidFieldValue", "both serve speak")
    check(join({"llm": {"vendor": "deepseek"}}), 400, "MissingRequiredField", "llm.url")
    check(join({"mllm": {"enable": True}}), 400, "MissingRequiredField", "mllm.vendor")
    check(join({"mllm": {"vendor": "xai"}}), 400, "InvalidFieldValue", "does not serve 'xai'")
    not_allowed = vendor.base_url.replace("127.0.0.1", "localhost")
    check(join({"llm": {"url": not_allowed}}), 403, "InvalidPermission", "[outbound] allow")


def test_bad_commands_and_queries(client, rest):
    agent_id = Agent(client=client, pipeline_id="support").create_session(**place()).start()

    def post(path, **body):
        return rest.post(f"agents/{agent_id}/{path}", json=body)

    check(post("speak"), 400, "MissingRequiredField", "text")
    check(post("speak", text=" "), 400, "InvalidFieldValue", "text")
    check(post("speak", text="Hi", priority="NOW"), 400, "InvalidFieldValue", "priority")
    check(post("think", text="Hi", on_speaking_action="x"), 400, "InvalidFieldValue", "_action")
    check(rest.get(f"agents/{agent_id}/turns?page_index=0"), 400, "InvalidFieldValue", "page_index")
    for name in ("state", "limit", "cursor", "from_time"):
        check(rest.get("agents", params={name: "nan"}), 400, "InvalidFieldValue", name)


def test_what_never_reaches_a_route(rest):
    check(rest.get("nothing"), 404, "NotImplemented", "no route GET")
    check(rest.get("join"), 405, "NotImplemented", "no route GET")
    for path in ("call", "calls/1", "calls/1/hangup", "../../phone-numbers/1"):
        check(rest.post(path), 501, "NotImplemented", "telephony")
    from_page = rest.get("agents", headers={"Origin": "https://elsewhere.example"})
    check(from_page, 403, "InvalidPermission", "allowed_origins")
