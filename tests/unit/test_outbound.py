"""The outbound policy after name resolution, against loopback servers of our own."""

import asyncio
import socket

import pytest
from websockets.asyncio.server import serve

from stayline.net.outbound import Outbound
from stayline.protocol.errors import Forbidden
from stayline.testing import OpenAIStandIn


@pytest.fixture
async def names(monkeypatch):
    """Every name resolves to loopback, as one whose owner is up to something would."""

    async def getaddrinfo(host, port, **_):
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]

    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", getaddrinfo)


@pytest.fixture
def server():
    with OpenAIStandIn() as server:
        server.port = int(server.base_url.split(":")[2].split("/")[0])
        yield server


@pytest.mark.parametrize(
    ("allow", "is_own_port", "refusal"),
    [
        (["partner.test"], False, "resolves to 127.0.0.1"),
        (["partner.test", "127.0.0.1"], True, "is this server"),
        (["partner.test", "127.0.0.1"], False, None),
    ],
)
async def test_a_name_is_checked_again_once_resolved(names, server, allow, is_own_port, refusal):
    outbound = Outbound(allow, server.port if is_own_port else None)
    url = f"http://partner.test:{server.port}/"
    outbound.check(url)
    if refusal:
        for attempt in (outbound.http.post(url), outbound.socket(url, {})):
            with pytest.raises(Forbidden, match=refusal):
                await attempt
        assert server.requests == []
    else:
        await outbound.http.post(url)
        assert server.requests[0].headers["host"] == f"partner.test:{server.port}"
    await outbound.close()


async def test_a_socket_follows_no_redirect(server):
    def redirect(connection, request):
        response = connection.respond(307, "")
        response.headers["Location"] = f"ws://127.0.0.1:{server.port}/"
        return response

    async with serve(None, "127.0.0.1", 0, process_request=redirect) as first:
        with pytest.raises(ValueError, match="redirect"):
            await Outbound().socket(f"ws://127.0.0.1:{first.sockets[0].getsockname()[1]}/", {})
    assert server.requests == []
