"""How every adapter fails, whatever its vendor and role."""

import asyncio
import json
import socket
import traceback

import pytest
from pydantic import ValidationError

from stayline.protocol.errors import InvalidRequest, ProviderError
from stayline.testing._stand_in import Response
from tests.contract.vendors import KEY, every_vendor, opened, use


def cases(*sockets):
    rows = [(v, r) for v in every_vendor() for r in v.adapters if v.keeps_socket(r) in sockets]
    params = [pytest.param(v, role, id=f"{v.name}-{role}") for v, role in rows]
    return pytest.mark.parametrize(("vendor", "role"), params)


every, over_http, over_socket = cases(False, True), cases(False), cases(True)
KEY_HEADERS = {"authorization", "x-api-key", "x-goog-api-key", "xi-api-key"}


@every
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("refuse", "503.*fallback"),
        ("rate_limit", "429.*rate limit"),
        (Response([b"{}"], status=404), "404.*model and base_url"),
        (Response([], status=307, headers={"location": "/v2"}), "Redirects are not followed"),
        (Response([b"Busy"], status=500, then="drop"), "500"),
    ],
)
async def test_a_refusal_is_named_and_not_retried(serve, connect, role, fault, words):
    server = serve()
    adapter = connect(role, server)
    server.fail(fault, times=1)
    with pytest.raises(ProviderError, match=words):
        await use(role, adapter)
    assert len(server.requests) == 1
    assert await use(role, adapter)


@over_http
@pytest.mark.parametrize(
    ("fault", "words"),
    [("hang_up", "did not answer"), ("drop", "broke off"), ("garbage", "base_url")],
)
async def test_a_broken_answer_is_named_and_not_retried(serve, connect, role, fault, words):
    await test_a_refusal_is_named_and_not_retried(serve, connect, role, fault, words)


@over_socket
@pytest.mark.parametrize("fault", ["hang_up", "drop", "garbage"])
async def test_a_broken_socket_is_named_and_replaced(serve, connect, role, fault):
    server = serve()
    adapter = await opened(connect(role, server))
    server.fail(fault)
    with pytest.raises(ProviderError, match=r"127\.0\.0\.1.*[Cc]heck"):
        await use(role, adapter)
    server.recover()
    assert await use(role, adapter)


@every
async def test_the_key_is_checked(serve, connect, role):
    server = serve(api_key=KEY)
    assert await use(role, connect(role, server, api_key=f"{KEY}\n"))
    with pytest.raises(ProviderError, match="Check api_key") as caught:
        await use(role, connect(role, server, api_key="sk-mistaken"))
    assert "mistaken" not in str(caught.value)
    server.requests.clear()
    with pytest.raises(ProviderError, match="Set api_key"):
        await use(role, connect(role, server, api_key=None))
    assert not any(KEY_HEADERS & request.headers.keys() for request in server.requests)


@every
@pytest.mark.parametrize("padding", [0, 285])
async def test_an_echoed_key_is_never_shown(serve, connect, role, padding):
    server = serve()
    body = json.dumps({"error": {"message": "." * padding + KEY}})
    server.fail(Response([body.encode()], status=403))
    with pytest.raises(ProviderError, match=r"\[key\]") as caught:
        await use(role, connect(role, server))
    assert KEY[:8] not in "".join(traceback.format_exception(caught.value))


@every
async def test_an_endless_error_is_cut_short(serve, connect, role):
    server = serve()
    server.fail(Response([b"x" * 100_000], status=500, then="stall"))
    with pytest.raises(ProviderError) as caught:
        await use(role, connect(role, server))
    assert len(str(caught.value)) < 600


@every
async def test_a_refused_connection_names_the_address(connect, role):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        where = f"127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(ProviderError, match=f"Cannot connect to {where}"):
            await use(role, connect(role, None, base_url=f"http://{where}/v1"))


@over_http
async def test_a_connection_is_reused_and_replaced_once_when_stale(serve, connect, role):
    server = serve()
    adapter = connect(role, server)
    await use(role, adapter)
    server.fail("hang_up", times=1)
    assert await use(role, adapter)
    first, stale, fresh = server.requests
    assert first.client_port == stale.client_port != fresh.client_port
    assert (stale.body, stale.files) == (fresh.body, fresh.files)

    server.fail("hang_up")
    with pytest.raises(ProviderError):
        await use(role, adapter)
    assert len(server.requests) == 5


@over_http
@pytest.mark.parametrize("fault", ["stall", "stall_midway"])
async def test_cancelling_closes_the_response(serve, connect, role, fault):
    server = serve()
    server.fail(fault)
    task = asyncio.create_task(use(role, connect(role, server)))
    while not (server.requests or task.done()):  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert await asyncio.to_thread(server.requests[0].abandoned.wait, 10)


@every
async def test_mistakes_are_refused_before_any_request(serve, connect, vendor, role):
    server = serve()
    name = "model" if "model" in vendor.adapters[role].Options.model_fields else "model_id"
    assert connect(role, server, **{name: "mine"}).model == "mine"
    with pytest.raises(ValidationError, match=f"Did you mean '{name}'"):
        connect(role, server, **{name.replace("model", "modle"): "mine"})
    with pytest.raises(InvalidRequest, match="api_key"):
        connect(role, server, api_key="sk-…")
    assert server.requests == []
