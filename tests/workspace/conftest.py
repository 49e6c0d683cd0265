"""Real sandboxes. `box` is embedded; `remote` goes through a real server."""

import pytest

from stayline import Stayline
from tests.programs import need
from tests.servers import KEY, Server


@pytest.fixture(autouse=True, scope="session")
def _bubblewrap():
    need("bwrap")


@pytest.fixture
def client(tmp_path):
    with Stayline(data=tmp_path / "data") as client:
        yield client


@pytest.fixture
def box(client):
    with client.create_session(workspace=True) as box:
        yield box


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def remote(server):
    with Stayline(server.url, KEY) as client:
        yield client


@pytest.fixture(params=["client", "remote"])
def either_box(request):
    with request.getfixturevalue(request.param).create_session(workspace=True) as box:
        yield box
