"""Webhooks, metrics, traces and logs, from a real server."""

import asyncio
import base64
import json
import time
from unittest.mock import Mock

import httpx2
import psutil
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families
from standardwebhooks import Webhook

from stayline import Agent, ProviderError, Stayline, tool
from stayline.config.settings import WebhookSettings
from stayline.engine.ops import webhooks
from stayline.testing import ScriptedThink
from tests.ops.receiver import receiver
from tests.servers import KEY, Server
from tests.workspace.waiting import eventually

SECRET = "whsec_" + base64.b64encode(b"0123456789abcdef0123").decode()
CONFIG = """
log = {{ format = "json", level = "info" }}
traces.url = "{url}/v1/traces"
webhooks = [{{ url = "{url}/hook", secret = "{secret}" }}]

[agents.default]
text_only = true

[agents.default.think]
provider = "stayline.testing:ScriptedThink"
replies."charge me" = {{ tool = "charge", arguments = {{ card = "4242", cents = 5 }} }}
replies.receipt = "Paid."
replies.break = {{ error = "no luck" }}
"""


@tool(approval=True, sensitive=["card", "token"])
def charge(card: str, cents: int) -> dict:
    return {"receipt": {"token": f"tok_{card}", "cents": cents}}


class Broken(ScriptedThink):
    async def open(self, prompt):
        raise ProviderError("It will not open.")


@pytest.fixture(scope="module")
def listener():
    with receiver() as listener:
        yield listener


@pytest.fixture(scope="module")
def server(tmp_path_factory, listener):
    config = CONFIG.format(url=listener.url, secret=SECRET)
    with Server(tmp_path_factory.mktemp("ops"), config, "--workers", "2") as server:
        yield server


@pytest.fixture(scope="module")
def session_id(server):
    """One with an approval, a tool and an error, which has ended."""
    agent = Agent(Stayline(server.url, KEY), tools=[charge], text_only=True)
    with agent.create_session(metadata={"customer": 7}) as session:
        session.think("Please charge me").wait()
        session.approve(session.get_info().approvals[0].call_id)
        eventually(lambda: session.get_history()[-1].content == "Paid.")
        session.think("Now break").wait()
    return session.id


def hooks(listener, session_id):
    """Each checked by the standard's own library."""
    taken = [post for post in listener.posts if post[0] == "/hook" and post[3] == 200]
    bodies = [Webhook(SECRET).verify(body, headers) for _, headers, body, _ in taken]
    return {body["type"]: body for body in bodies if body["session"]["id"] == session_id}


def test_webhooks_tell_the_whole_story_and_no_secret(listener, session_id):
    eventually(lambda: len(hooks(listener, session_id)) == 4)
    sent = hooks(listener, session_id)
    assert sent.keys() == {"session.started", "approval.requested", "error", "session.ended"}
    end = sent["session.ended"]
    assert (end["reason"], end["session"]["metadata"]) == ("requested", {"customer": 7})
    assert end["transcript"][0]["content"] == "Please charge me" and end["usage"]["input_tokens"]
    (used,) = end["tools"]
    assert json.loads(used["arguments"]) == {"card": "[masked]", "cents": 5}
    assert json.loads(used["result"]) == {"receipt": {"token": "[masked]", "cents": 5}}
    assert '"4242' not in json.dumps(sent) and "tok_" not in json.dumps(sent)


def test_a_webhook_is_tried_again_after_a_restart(tmp_path):
    with receiver() as listener:
        listener.status = 503
        with Server(tmp_path, CONFIG.format(url=listener.url, secret=SECRET)) as server:
            session_id = server.create()
            eventually(lambda: "will be sent again" in server.log)
            server.kill()
            listener.status = 200
            server.start()
            eventually(lambda: hooks(listener, session_id), timeout=60)
    assert len({(post[1]["webhook-id"], post[2]) for post in listener.posts}) == 1


def test_a_webhook_is_signed_with_the_time_after_a_step_of_the_clock(tmp_path, monkeypatch):
    with receiver() as listener:
        (config := tmp_path / "stayline.toml").write_text(
            CONFIG.format(url=listener.url, secret=SECRET)
        )
        with Stayline(config=config, data=tmp_path) as client, Agent(client).create_session():
            eventually(lambda: listener.posts)
            before = time.time
            monkeypatch.setattr(time, "time", lambda: before() + 3_600)
    _, headers, body, _ = next(post for post in listener.posts if b'"session.ended"' in post[2])
    assert int(headers["webhook-timestamp"]) == pytest.approx(time.time(), abs=300)
    assert json.loads(body)["reason"] == "requested"


def test_an_embedded_session_ends_once_however_it_ends(tmp_path):
    with receiver() as listener:
        (config := tmp_path / "stayline.toml").write_text(
            CONFIG.format(url=listener.url, secret=SECRET)
        )
        with Stayline(config=config, data=tmp_path) as client:
            with Agent(client).create_session() as stopped:
                pass
            (deleted := Agent(client).create_session()).start()
            deleted.delete()
            with pytest.raises(ProviderError), Agent(client, llm=Broken()).create_session():
                pass
    ends = [json.loads(body) for _, _, body, _ in listener.posts if b'"session.ended"' in body]
    reasons = {end["session"]["id"]: end["reason"] for end in ends}
    assert len(ends) == len(reasons) == 3
    assert (reasons[stopped.id], reasons[deleted.id]) == ("requested", "deleted")


def scrape(server):
    text = server.api.get(f"{server.url}/metrics", headers={"Connection": "close"}).text
    return [s for family in text_string_to_metric_families(text) for s in family.samples]


def test_one_scrape_has_every_workers_metrics(server, session_id):
    eventually(lambda: len({sample.labels["worker"] for sample in scrape(server)}) == 2)

    def total(name, **labels):
        return sum(
            s.value for s in scrape(server) if s.name == name and labels.items() <= s.labels.items()
        )

    assert total("stayline_turns_total", outcome="error") == 1
    assert total("stayline_tool_calls_total", outcome="ok") == 1
    assert total("stayline_sessions_ended_total", reason="requested") == 1
    assert total("stayline_turn_latency_seconds_count") == 2
    assert httpx2.get(f"{server.url}/metrics", trust_env=False).status_code == 401


def test_each_turn_is_a_trace_with_its_stages_and_tools(listener, session_id):
    def spans():
        bodies = (body for path, _, body, _ in listener.posts if path == "/v1/traces")
        batches = (
            r for body in bodies for r in ExportTraceServiceRequest.FromString(body).resource_spans
        )
        return [span for batch in batches for scope in batch.scope_spans for span in scope.spans]

    eventually(lambda: [span.name for span in spans()].count("turn") == 3, timeout=60)
    first, *_, last = [span for span in spans() if span.name == "turn"]
    assert {"think", "tool charge"} <= {
        s.name for s in spans() if s.parent_span_id == first.span_id
    }
    assert last.status.message == "provider_failed" and not first.parent_span_id


def test_the_log_is_json_and_has_no_words_or_keys(server, session_id):
    lines = [json.loads(line) for line in server.log.splitlines()]
    assert {"A turn ended", "A session is stopped"} <= {
        line["message"] for line in lines if line.get("session") == session_id
    }
    assert not any(secret in server.log for secret in ("charge me", "Paid", KEY, SECRET))


def test_a_new_worker_goes_on_the_series_of_the_one_that_it_replaces(server):
    """It takes a worker's counts with it, so it comes last."""

    def started():
        name = "process_start_time_seconds"
        return {s.labels["worker"]: s.value for s in scrape(server) if s.name == name}

    eventually(lambda: len(started()) == 2)
    before = started()
    children = psutil.Process(server.process.pid).children()
    next(child for child in children if "stayline._supervised" in child.cmdline()).kill()
    eventually(lambda: "is being replaced" in server.log, timeout=60)
    eventually(lambda: len(now := started()) == 2 and now != before, timeout=120)
    assert started().keys() == before.keys() == {"0", "1"}


async def test_a_receiver_that_hangs_gets_one_try_at_a_time(monkeypatch):
    monkeypatch.setattr(webhooks, "_SEND_S", 0.01)
    tried, hangs = [], True

    async def answer(request):
        tried.append(request)
        await (asyncio.Event().wait() if hangs else asyncio.sleep(0))
        return httpx2.Response(200)

    outbound = Mock(http=httpx2.AsyncClient(transport=httpx2.MockTransport(answer)))
    settings = WebhookSettings(url="http://127.0.0.1/hook", secret=SECRET)
    sender = webhooks.Webhooks([settings], Mock(), outbound, Mock(now_ms=lambda: 0), Mock(), Mock())
    (name,) = sender._targets

    async def tries_of_five():
        tried.clear()
        await asyncio.gather(*(sender._try(name, "msg", b"{}") for _ in range(5)))
        return len(tried)

    assert [await tries_of_five(), await tries_of_five()] == [5, 1]
    hangs = False
    monkeypatch.setattr(webhooks, "_SEND_S", 60)
    assert [await tries_of_five(), await tries_of_five()] == [1, 5]
