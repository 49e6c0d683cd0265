"""Real workspaces, and curl and Python between them."""

from contextlib import ExitStack

import httpx2
import psutil
import pytest

from stayline import Stayline, Unsupported, Workspace
from stayline.protocol.commands import Start
from stayline.protocol.operations.command import Run
from stayline.protocol.operations.network import DescribeNetwork
from stayline.protocol.principal import Principal
from stayline.protocol.specs import SessionSpec
from stayline.sdk._channel.embedded import EmbeddedChannel, embed
from tests.postgres import Postgres
from tests.programs import need
from tests.servers import KEY, SCRIPTED, Server
from tests.workspace import ordinary_user
from tests.workspace.waiting import eventually

LISTED = "packages.example.com"  # Never asked for. It only turns the proxy on.
CONFIG = f'{SCRIPTED}\n[workspace]\nallow_hosts = ["{LISTED}"]'
SLOW_REQUEST = r"""
exec 3<>/dev/tcp/%s && touch connected
until [ -e go ]; do sleep 0.05; done
printf 'GET /page HTTP/1.0\r\n\r\n' >&3
cat <&3
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It has two workers, and is not root."""
    folder = tmp_path_factory.mktemp("server")
    with Server(folder, CONFIG, "--workers", "2", prefix=ordinary_user.prefix(folder)) as server:
        yield server
    assert "Traceback" not in server.log


@pytest.fixture
def join():
    need("curl")
    with ExitStack() as sessions:

        def join(client, network="team", **more):
            workspace = Workspace(network=network, **more)
            return sessions.enter_context(client.create_session(workspace=workspace))

        yield join


def serve(box, text, port=8000, host="0.0.0.0"):
    """Returns where the others would find it."""
    box.fs.write("page", text)
    server = box.command.start(f"python3 -u -m http.server -b {host} {port}")
    assert "Serving" in str(next(iter(server)))
    return f"{box.info().vpc_ip}:{port}"


def fetch(box, place, *options):
    """The page, or curl's exit code."""
    done = box.command.run(f"curl -s -m 20 {' '.join(options)} {place}/page")
    return done.exit_code or done.stdout


def described(server, name):
    response = server.api.post("network/describe", json={"name": name})
    assert response.is_success, response.text
    return response.json()


@pytest.mark.parametrize("way", ["client", "remote"])
def test_members_serve_on_one_port_and_only_members_reach_them(way, request):
    need("curl")
    create = request.getfixturevalue(way).create_session
    hosts_own = psutil.net_if_addrs()
    with (
        create(workspace=Workspace(network="team")) as one,
        create(workspace=Workspace(network="team")) as two,
        create(workspace=Workspace(network="other")) as stranger,
        create(workspace=True) as loner,
    ):
        assert one.info().vpc_id == two.info().vpc_id != stranger.info().vpc_id
        assert (loner.info().vpc_id, loner.info().vpc_ip) == ("", "")
        first, second = serve(one, "one"), serve(two, "two")
        for box in (one, two):
            assert [fetch(box, first), fetch(box, second)] == ["one", "two"]
        assert fetch(two, serve(one, "one", 8001, "127.0.0.1")) == 7
        assert [fetch(stranger, first), fetch(loner, first)] == [7, 7]
        assert psutil.net_if_addrs() == hosts_own  # The host has no link to any of them.


def test_udp_carries_the_senders_address(remote, join):
    one, two = join(remote), join(remote)
    udp = "import socket; s = socket.socket(type=socket.SOCK_DGRAM)"
    listen = f"{udp}; s.bind(('', 5000)); print(flush=True); print(s.recvfrom(9)[1][0])"
    listener = one.command.start(f'python3 -c "{listen}"')
    next(iter(listener))
    two.command.run(f"python3 -c \"{udp}; s.sendto(b'hi', ('{one.info().vpc_ip}', 5000))\"")
    assert listener.wait().stdout.strip() == two.info().vpc_ip


def test_members_come_and_go(server, remote, join):
    one = join(remote, "shifts")
    place = serve(one, "one")
    one.pause()
    two = join(remote, "shifts")
    one.resume()
    assert fetch(two, place) == "one"
    network = described(server, "shifts")
    assert network["id"] == one.info().vpc_id
    listed = {member["session_id"]: member["address"] for member in network["members"]}
    assert listed == {box.id: box.info().vpc_ip for box in (one, two)}

    one.stop()
    assert [member["session_id"] for member in described(server, "shifts")["members"]] == [two.id]
    one.start()
    assert serve(one, "again") == place and fetch(two, place) == "again"
    assert described(server, "unheard-of")["members"] == []


def test_http_clients_reach_members_through_the_proxy(remote, join):
    one, two = join(remote), join(remote, allow_hosts=[LISTED])
    first, second = serve(one, "one"), serve(two, "two")
    assert [fetch(two, first), fetch(two, second)] == ["one", "two"]
    assert fetch(two, first, "--proxytunnel") == "one"
    script = f"import urllib.request as r; print(r.urlopen('http://{first}/page').read())"
    assert two.command.run(f'python3 -c "{script}"').stdout == "b'one'\n"
    assert "Connection refused" in fetch(two, serve(one, "one", 8001, "127.0.0.1"))
    assert "may not connect" in fetch(join(remote, "other", allow_hosts=[LISTED]), first)


def test_a_link_leads_to_no_other_member(remote, join):
    one, two = join(remote), join(remote)
    place = serve(one, "one")
    assert fetch(two, place) == "one"
    link = two.get_link("http", 8000).url
    assert httpx2.get(f"{link}page", trust_env=False, timeout=60).status_code == 502
    serve(two, "two")
    named = httpx2.get(f"{link}page", headers={"Host": place}, trust_env=False, timeout=60)
    assert named.text == "two"


def test_a_connection_outlasts_the_workers_of_both_ends(server):
    def worker_of(box):
        return psutil.Process(int(client.sessions.get(box.id).worker.split("_")[1]))

    def member():
        """A new client makes a new connection, which any worker may take."""
        own = ends.enter_context(Stayline(server.url, KEY))
        return ends.enter_context(own.create_session(workspace=Workspace(network="crew")))

    with Stayline(server.url, KEY) as client, ExitStack() as ends:
        one = member()
        first = worker_of(one)
        for _ in range(50):
            if worker_of(two := member()) != first:
                break
            two.stop()
        workers = {first, worker_of(two)}
        assert len(workers) == 2
        place = serve(one, "one")
        two.fs.write("slow.sh", SLOW_REQUEST % place.replace(":", "/"))
        two.command.start("bash slow.sh > answer")
        eventually(lambda: two.command.run("test -e connected").exit_code == 0)

        for worker in workers:
            worker.kill()
        eventually(lambda: not any(worker.is_running() for worker in workers), 60)
        two.fs.write("go", "")
        eventually(lambda: two.fs.read("answer").endswith("one"))
        assert fetch(member(), place) == "one"


async def test_one_name_is_another_network_in_another_project(tmp_path):
    async def started(channel):
        session = await channel.create(SessionSpec(agent=None, workspace=Workspace(network="team")))
        await channel.execute(session.id, Start())
        return session

    async def run(channel, session, command):
        return await channel.operate(session.id, Run(command=command))

    ours = embed(None, tmp_path)
    theirs = EmbeddedChannel(ours.engine, Principal("client", "other"))
    try:
        one, two, stranger = [await started(channel) for channel in (ours, ours, theirs)]
        assert one.workspace.vpc_id != stranger.workspace.vpc_id
        ask = f"{need('curl')} -s -m 20 {one.workspace.vpc_ip}:8000"
        await run(ours, one, "python3 -m http.server >/dev/null 2>&1 &")
        assert (await run(ours, two, f"until {ask}; do sleep 0.05; done")).exit_code == 0
        assert (await run(theirs, stranger, ask)).exit_code == 7
        network = await theirs.operate(None, DescribeNetwork(name="team"))
        assert [member.session_id for member in network.members] == [stranger.id]
    finally:
        await ours.close()


def test_a_cluster_refuses_a_network(tmp_path):
    with Postgres(tmp_path / "postgres") as postgres:
        options = ("--database", postgres.url("networks"))
        with (
            Server(tmp_path, SCRIPTED, *options, STAYLINE_SECRET="s" * 32) as node,
            Stayline(node.url, KEY) as client,
            pytest.raises(Unsupported, match="cannot span the nodes"),
        ):
            client.create_session(workspace=Workspace(network="team")).start()
