"""How every adapter fails, whatever its vendor and role."""

import asyncio
import json
import socket
import traceback

import pytest
from pydantic import ValidationError

from stayline.protocol.errors import InvalidRequest, ProviderError
from stayline.testing._stand_in import Response
from tests.contract.vendors import KEY, every_vendor, use

pytestmark = pytest.mark.parametrize(
    ("vendor", "role"),
    [pytest.param(v, role, id=f"{v.name}-{role}") for v in every_vendor() for role in v.adapters],
)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("refuse", "503.*fallback"),
        ("rate_limit", "429.*rate limit"),
        ("hang_up", "did not answer"),
        ("drop", "broke off"),
        ("garbage", "base_url"),
        (Response([b"{}"], status=404), "404.*model and base_url"),
        (Response([], status=307, headers={"location": "/v2"}), "Redirects are not followed"),
        (Response([b"Busy"], status=500, then="drop"), "500"),
        (Response([b'{"error": "no model loaded"}']), "no model loaded"),
    ],
)
async def test_a_fault_is_named_and_not_retried(serve, connect, role, fault, words):
    server = serve()
    adapter = connect(role, server)
    server.fail(fault, times=1)
    with pytest.raises(ProviderError, match=words):
        await use(role, adapter)
    assert len(server.requests) == 1
    assert await use(role, adapter)


async def test_the_key_is_checked(serve, connect, role):
    server = serve(api_key=KEY)
    assert await use(role, connect(role, server, api_key=f"{KEY}\n"))
    with pytest.raises(ProviderError, match="Check api_key") as caught:
        await use(role, connect(role, server, api_key="sk-mistaken"))
    assert "mistaken" not in str(caught.value)
    with pytest.raises(ProviderError, match="Set api_key"):
        await use(role, connect(role, server, api_key=None))
    assert "authorization" not in server.requests[-1].headers


@pytest.mark.parametrize("status", [200, 403])
@pytest.mark.parametrize("padding", [0, 285])
async def test_an_echoed_key_is_never_shown(serve, connect, role, status, padding):
    server = serve()
    body = json.dumps({"error": {"message": "." * padding + KEY}})
    server.fail(Response([body.encode()], status=status))
    with pytest.raises(ProviderError, match=r"\[key\]") as caught:
        await use(role, connect(role, server))
    assert KEY[:8] not in "".join(traceback.format_exception(caught.value))


async def test_an_endless_error_is_cut_short(serve, connect, role):
    server = serve()
    server.fail(Response([b"x" * 100_000], status=500, then="stall"))
    with pytest.raises(ProviderError) as caught:
        await use(role, connect(role, server))
    assert len(str(caught.value)) < 600


async def test_a_refused_connection_names_the_address(connect, role):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        where = f"127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(ProviderError, match=f"Cannot connect to {where}"):
            await use(role, connect(role, None, base_url=f"http://{where}/v1"))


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


async def test_mistakes_are_refused_before_any_request(serve, connect, role):
    server = serve()
    assert connect(role, server, model="mine").model == "mine"
    with pytest.raises(ValidationError, match="Did you mean 'model'"):
        connect(role, server, modle="mine")
    with pytest.raises(InvalidRequest, match="api_key"):
        connect(role, server, api_key="sk-…")
    assert server.requests == []
