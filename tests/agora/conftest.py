import httpx2
import pytest

from stayline.testing import OpenAIStandIn
from tests.agora.projects import APP, CUSTOMER, aimed_at, config
from tests.servers import Server


@pytest.fixture(scope="session")
def vendor():
    with OpenAIStandIn(ms_per_char=5) as vendor:
        yield vendor


@pytest.fixture(scope="session")
def server(tmp_path_factory, vendor):
    with Server(tmp_path_factory.mktemp("agora"), config(vendor)) as server:
        yield server
    assert "Traceback" not in server.log


@pytest.fixture(scope="session")
def client(server):
    """Has only the certificate, and so signs a token for each call."""
    return aimed_at(server)


@pytest.fixture(scope="session")
def customer(server):
    return aimed_at(server, **CUSTOMER)


@pytest.fixture(scope="session")
def rest(server):
    """For what the official client would not send."""
    url = f"{server.url}/api/conversational-ai-agent/v2/projects/{APP}/"
    with httpx2.Client(base_url=url, auth=tuple(CUSTOMER.values()), trust_env=False) as rest:
        yield rest
