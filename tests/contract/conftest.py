from contextlib import ExitStack

import pytest

from stayline.net.outbound import Outbound
from stayline.providers._shared.adapter import Endpoint
from tests.contract.vendors import KEY, OPENAI


@pytest.fixture
def vendor():
    """Replaced by the parameter of the same name in the suites that all vendors share."""
    return OPENAI


@pytest.fixture
def serve(vendor):
    with ExitStack() as stack:
        yield lambda **script: stack.enter_context(vendor.stand_in(**script))


@pytest.fixture
async def connect(vendor, serve):
    """Depends on `serve` so that adapters are closed before their stand-ins."""
    outbound, made = Outbound(), []

    def connect(role, server, *, base_url=None, api_key=KEY, extra=None, spoken="en", **options):
        kind = vendor.adapters[role]
        endpoint = Endpoint(outbound, base_url or server.base_url, api_key, extra or {})
        made.append(kind(kind.Options(**options), endpoint, spoken))
        return made[-1]

    yield connect
    for adapter in made:
        await adapter.close()
    await outbound.close()
