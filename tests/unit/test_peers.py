"""Workers' requests, over real TLS on loopback."""

import asyncio
import hashlib
import os
import resource
import ssl
from contextlib import asynccontextmanager

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from stayline.engine.base import peer_messages as messages
from stayline.engine.base.peers import NoAnswer, Peers
from stayline.engine.base.workspace_address import Address
from stayline.net import peer_tcp, peer_tls
from stayline.net.peer_channel import Gone
from stayline.net.peer_tcp import TcpNetwork
from stayline.protocol import commands, places
from stayline.protocol.errors import NotFound
from stayline.protocol.principal import Principal
from stayline.protocol.workspace import Workspace

SECRET = bytes(32)
CANCEL = messages.CancelTool(call_id="call_1")


NETWORKS = []


@pytest.fixture(autouse=True)
async def _networks_close():
    yield
    while NETWORKS:
        NETWORKS.pop().close()
    await asyncio.sleep(0.01)


def network(secret=SECRET):
    NETWORKS.append(TcpNetwork("127.0.0.1", secret))
    return NETWORKS[-1]


def worker(secret=SECRET):
    return Peers(network(secret))


async def settled(asker):
    await asyncio.gather(*asker._network._ending)


@asynccontextmanager
async def listening(handler=None):
    """A worker's name, and the requests that it has been given."""

    async def keep(request, exchange):
        asked.append(request)

    owner, asked = worker(), []
    owner.on(messages.CancelTool, handler or keep)
    await owner.listen()
    try:
        yield owner.name, asked
    finally:
        await owner.close()


async def test_a_request_is_answered_or_refused_and_an_ended_worker_is_dead():
    async def handler(request, exchange):
        if request != CANCEL:
            raise NotFound("No such call.")

    async with listening(handler) as (name, _):
        assert await worker().ask(name, CANCEL) == messages.Done()
        with pytest.raises(NotFound, match="No such call"):
            await worker().ask(name, messages.CancelTool(call_id="call_2"))
        assert not await worker().is_dead(name)
    assert await worker().is_dead(name)


async def test_requests_share_a_connection_and_get_nothing_of_each_others():
    async def handler(request, exchange):
        exchanges.append(exchange)
        for each in exchanges:
            for _ in range(3):
                each.send(request.call_id.encode() * 100_000)

    asker, exchanges, askings = worker(), [], []
    async with listening(handler) as (name, _):
        for call_id in "abcdef":
            with await asker.begin(name, messages.CancelTool(call_id=call_id)) as asking:
                for closed in askings:
                    closed.send(CANCEL)
                    with pytest.raises(NoAnswer):
                        await closed.receive()
                askings.append(asking)
                assert await asking.receive() == call_id.encode() * 100_000
            await settled(asker)
        assert len(exchanges) == 6 and len({e._channel.connection for e in exchanges}) == 1
    assert await asker.is_dead(name)


async def test_a_kept_connection_that_has_broken_is_not_a_dead_worker():
    asker = worker()
    async with listening() as (name, asked):
        await asker.ask(name, CANCEL)
        await settled(asker)
        while not (waiting := NETWORKS[-1]._awaiting):  # noqa: ASYNC110
            await asyncio.sleep(0)
        next(iter(waiting)).abort()
        await asker.ask(name, CANCEL)
    assert asked == [CANCEL, CANCEL]


async def test_running_out_of_files_does_not_make_another_worker_dead():
    async with listening() as (name, _):
        asker, limits = worker(), resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        try:
            dead = await asker.is_dead(name)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert not dead


async def test_closing_wakes_the_readers_at_both_ends():
    async def handler(request, exchange):
        try:
            await exchange.receive()
        finally:
            ended.set()

    ended = asyncio.Event()
    async with listening(handler) as (name, _):
        with await worker().begin(name, CANCEL) as asking:
            reading = asyncio.create_task(asking.receive())
            await asyncio.sleep(0)
        with pytest.raises(NoAnswer) as gone:
            await reading
        await asyncio.wait_for(ended.wait(), 10)
    assert gone.value.dead


async def test_a_ports_next_owner_does_not_answer_for_the_last():
    async with listening() as (name, asked):
        earlier = name.replace("wrk_", "wrk_1")
        with pytest.raises(NoAnswer):
            await worker().ask(earlier, CANCEL)
        assert await worker().is_dead(earlier) and not asked


async def test_a_worker_with_another_secret_is_not_talked_to(caplog):
    async with listening() as (name, asked):
        with pytest.raises(NoAnswer):
            await worker(b"x" * 32).ask(name, CANCEL)
    assert not asked and "the same STAYLINE_SECRET" in caplog.text


def without_a_certificate():
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def with_another_secret():
    return peer_tls.context(b"x" * 32, server=False)


def before_tls_1_3():
    tls = peer_tls.context(SECRET, server=False)
    tls.minimum_version = tls.maximum_version = ssl.TLSVersion.TLSv1_2
    return tls


@pytest.mark.parametrize("client", [without_a_certificate, with_another_secret, before_tls_1_3])
async def test_the_listener_checks_the_asker_too(client):
    asker = worker()
    tls = asker._network._as_client = client()
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    async with listening() as (name, asked):
        with pytest.raises(NoAnswer):
            await asker.ask(name, CANCEL)
    assert not asked


def test_the_certificate_is_the_same_in_every_release():
    made = peer_tls.certificate(Ed25519PrivateKey.from_private_bytes(SECRET))
    assert hashlib.sha256(made).hexdigest()[:16] == "07b8a4ecf5018a7e"


async def test_a_slow_reader_holds_up_a_stream_and_gets_all_of_it():
    chunk, sent = os.urandom(places.CHUNK_BYTES), []

    async def stream(request, exchange):
        for _ in range(200):
            exchange.send(chunk)
            await exchange.drain()
            sent.append(1)

    async with listening(stream) as (name, _):
        with await worker().begin(name, CANCEL) as asking:
            for count in range(200):
                assert await asking.receive() == chunk
                assert len(sent) - count < 100
                await asyncio.sleep(0.001)
            await asking.answer()


async def test_a_channel_that_falls_far_behind_is_closed(monkeypatch):
    monkeypatch.setattr(peer_tcp, "_MAX_UNSENT_BYTES", 2**20)

    async def flood(request, exchange):
        for _ in range(200):
            exchange.send(bytes(places.CHUNK_BYTES))

    async with listening(flood) as (name, _):
        with await worker().begin(name, CANCEL) as asking, pytest.raises(NoAnswer):
            for _ in range(200):
                await asking.receive()


@pytest.mark.parametrize(
    ("change", "refused_as"),
    [
        ({"body": {"call_id": "call_1", "added": True}}, None),
        ({"version": messages.VERSION + 1}, "messages of version"),
        ({"kind": "Added"}, "does not know the message Added"),
        ({"body": {"call_id": []}}, "cannot read CancelTool"),
    ],
)
async def test_a_later_release_may_add_a_field_and_is_otherwise_refused(change, refused_as):
    async with listening() as (name, asked):
        channel = await network().dial(name)
        channel.send(messages.encode(CANCEL) | change)
        answer = messages.decode(await channel.receive())
        with pytest.raises(Gone):
            await channel.receive()
        channel.close()
    if refused_as:
        assert answer.code == "unavailable" and refused_as in answer.message and not asked
    else:
        assert answer == messages.Done() and asked == [CANCEL]


def test_a_principal_goes_by_its_fields_names():
    who = Principal("caller", "acme", "ses_1")
    sent = messages.encode(messages.Execute(who=who, session_id="ses_1", command=commands.Stop()))
    assert sent["body"]["who"] == {"kind": "caller", "project": "acme", "session_id": "ses_1"}
    sent["body"]["who"]["added"] = True
    assert messages.decode(sent).who == who


def test_a_command_keeps_its_id_its_keys_and_which_settings_were_given():
    agent = {"greeting": "", "think": {"provider": "openai", "api_key": "sk-1"}}
    command = commands.Update(agent=agent)
    for message, field in (
        (messages.Execute(who=Principal("client"), session_id="s", command=command), "command"),
        (messages.Relayed(message=command), "message"),
    ):
        got = getattr(messages.decode(messages.encode(message)), field)
        assert (got.id, got.agent.model_fields_set) == (command.id, {"greeting", "think"})
        assert got.agent.think[0].api_key.get_secret_value() == "sk-1"


@pytest.mark.parametrize(
    "source",
    [places.WorkspaceFile("s", "/a"), places.ShownFile("s", "f"), places.Replay("s", "html")],
)
def test_a_job_keeps_its_source_and_its_workspaces_secrets(source):
    address = Address("acme", "s", "node", Workspace(env={"TOKEN": "t"}), "key_1")
    job = messages.Download(address=address, source=source)
    got = messages.decode(messages.encode(job))
    assert got.source == source and got.address.spec.env == address.spec.env
