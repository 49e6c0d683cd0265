"""HTTP tools, against servers on loopback."""

import asyncio
from urllib.parse import parse_qsl, quote, urlsplit

import pytest

from stayline.tools import toolbox as toolbox_module

KEY = {"Authorization": "Bearer secret-token"}
AWKWARD = 'a/b?c=d&e#f "é" \\ {{variables.private}} %41\r\nX-More: 1'


@pytest.fixture
def call(toolbox):
    async def call(url, arguments=None, *, variables=None, allow=(), **http):
        box = await toolbox(variables, allow, tools=[{"name": "t", "http": {"url": url, **http}}])
        return await box.run("t", arguments or {}, "call-1")

    return call


async def test_the_arguments_are_the_body(call, web):
    assert await call(web.url, {"seats": 2}, headers=KEY) == ("ok", "done")
    (seen,) = web.seen
    assert (seen.method, seen.body) == ("POST", {"seats": 2})
    assert seen.headers["idempotency-key"] == "call-1"
    assert seen.headers["authorization"] == "Bearer secret-token"


async def test_a_gets_arguments_cannot_override_its_query(call, web):
    arguments = {"user": "other", "tag": ["a", "b"], "all": True, "none": None}
    await call(
        web.url + "/?user={{variables.user}}", arguments, variables={"user": 7}, method="get"
    )
    assert web.seen[0].target == "/?user=7&tag=a&tag=b&all=true"


async def test_values_stay_text(call, web):
    body = {
        "same": "{{args.x}}",
        "within": ["<{{ args.x }}>", "{{args.n}}", "n={{args.n}}"],
        "absent": "{{args.absent}}",
        "id": "{{call_id}}",
    }
    url = web.url + "/a/{{args.x}}/b?q={{args.x}}"
    await call(url, {"x": AWKWARD, "n": 2}, variables={"private": "no"}, body=body)
    (seen,) = web.seen
    target = urlsplit(seen.target)
    assert target.path == f"/a/{quote(AWKWARD, safe='')}/b"
    assert parse_qsl(target.query) == [("q", AWKWARD)]
    assert seen.body == {"same": AWKWARD, "within": [f"<{AWKWARD}>", 2, "n=2"], "id": "call-1"}


@pytest.mark.parametrize(
    "value", [".", "..", "", None, "../admin", "..;", "\ud800", "x" * 70_000], ids=range(8)
)
async def test_a_value_cannot_leave_its_path_segment(call, web, value):
    outcome, _ = await call(web.url + "/orders/{{args.id}}", {"id": value}, method="DELETE")
    assert (outcome, web.seen) == ("error", [])


@pytest.mark.parametrize(
    ("template", "why"), [("{{args.x}}", "line break"), ("{{variables.x}}", "no variable 'x'")]
)
async def test_a_header_that_cannot_be_filled(call, web, template, why):
    outcome, text = await call(web.url, {"x": AWKWARD}, headers={"x-note": template})
    assert (outcome, web.seen) == ("error", []) and why in text


async def test_a_required_argument(toolbox, web):
    tool = {"name": "t", "parameters": {"required": ["id"]}, "http": {"url": web.url}}
    outcome, text = await (await toolbox(tools=[tool])).run("t", {}, "call-1")
    assert (outcome, web.seen) == ("error", []) and "'id' is required" in text


async def test_failures_are_told_apart_and_never_retried(call, web, nowhere):
    assert await call(f"{web.url}/?status=503") == ("error", "HTTP 503: done")
    assert (await call(nowhere))[0] == "error"
    assert (await call(f"{web.url}/drop"))[0] == "unknown"
    assert len(web.seen) == 2


async def test_an_answer_is_bounded(call, web):
    outcome, text = await call(f"{web.url}/endless")
    assert (outcome, len(text)) == ("ok", 32_000)
    assert text.endswith("x [cut: over 262144 characters in all]")


async def test_the_text_of_a_500_goes_only_to_the_log(call, web, caplog):
    outcome, text = await call(f"{web.url}/repeat?status=500", {"trace": "db password"})
    assert outcome == "error" and text.startswith("HTTP 500") and "password" not in text
    assert "db password" in caplog.text


async def test_a_key_in_the_url_or_body_is_hidden_when_it_is_echoed(call, web):
    body = {"auth": {"apiKey": "body-key"}, "token": "{{variables.v}}", "status": "pending"}
    url, variables = f"{web.url}/repeat/T0123456789abcdefg?key=url-key", {"v": "own-key"}
    _, text = await call(url, body=body, variables=variables)
    assert "-key" not in text and "pending" in text and "T0123456789abcdefg" in text
    _, text = await call(f"{url}&status=404", body=body, variables=variables)
    assert "-key" not in text and "/repeat/[hidden]" in text


async def test_echoed_secrets_are_hidden(call, web):
    headers = KEY | {"x-api-key": "{{variables.key}}", "x-customer": "{{variables.name}}"}
    variables = {"key": 'secret-"quoted"', "name": "Ada Lovelace"}
    _, text = await call(f"{web.url}/echo", headers=headers, variables=variables)
    assert "secret-" not in text and "Bearer [hidden]" in text and "Ada Lovelace" in text


@pytest.mark.parametrize(
    ("status", "method", "body"),
    [(301, "POST", {"a": 1}), (303, "GET", None), (307, "POST", {"a": 1})],
)
async def test_a_redirect_within_the_origin(call, web, status, method, body):
    assert await call(f"{web.url}/?status={status}&to=/new", {"a": 1}, headers=KEY) == (
        "ok",
        "done",
    )
    seen = web.seen[1]
    assert (seen.target, seen.method, seen.body) == ("/new", method, body)
    assert "authorization" in seen.headers


async def test_a_redirect_elsewhere_must_be_allowed_and_carries_no_headers(call, web, other):
    url = f"{web.url}/?to={other.url}&status="
    assert (await call(f"{url}307", headers=KEY))[0] == "error"
    assert (await call(f"{url}303", headers=KEY))[0] == "unknown"
    assert other.seen == []
    assert await call(f"{url}307", headers=KEY, allow=[other.host]) == ("ok", "done")
    assert "authorization" not in other.seen[0].headers


async def test_redirects_are_bounded(call, web):
    outcome, _ = await call(f"{web.url}/?status=307&to=self")
    assert (outcome, len(web.seen)) == ("error", 4)


async def test_a_result_is_still_awaited_after_the_timeout_and_by_close(toolbox, web):
    box = await toolbox(tools=[{"name": "t", "timeout": 1e-6, "http": {"url": f"{web.url}/hold"}}])
    running = asyncio.create_task(box.run("t", {}, "call-1"))
    await asyncio.to_thread(web.holding.wait, 20)
    closing = asyncio.create_task(box.close())
    web.release.set()
    await closing
    assert await running == ("ok", "done")
    assert (await box.run("t", {}, "call-2"))[0] == "error"


@pytest.mark.parametrize("bound", ["LATE_S", "CLOSE_S"])
async def test_neither_wait_is_endless(toolbox, web, monkeypatch, bound):
    monkeypatch.setattr(toolbox_module, bound, 0)
    box = await toolbox(tools=[{"name": "t", "timeout": 0.1, "http": {"url": f"{web.url}/hold"}}])
    running = asyncio.create_task(box.run("t", {}, "call-1"))
    if bound == "CLOSE_S":
        await asyncio.to_thread(web.holding.wait, 20)
        await box.close()
    assert (await running)[0] == "unknown"
