import asyncio

import pytest

from stayline.net.outbound import Outbound
from stayline.protocol.specs import AgentSpec
from stayline.tools.toolbox import Toolbox
from tests.tools import backends


@pytest.fixture
def web():
    with backends.web() as server:
        yield server


@pytest.fixture
def other():
    with backends.web() as server:
        yield server


@pytest.fixture
def nowhere():
    with backends.closed_port() as url:
        yield url


@pytest.fixture(scope="package")
def shop():
    with backends.mcp_over_http() as url:
        yield url


@pytest.fixture
async def toolbox():
    """Opens toolboxes, and checks that closing them leaves no task behind."""
    made, before = [], asyncio.all_tasks()

    async def make(variables=None, allow=(), **agent):
        outbound = Outbound(allow)
        box = Toolbox(outbound, AgentSpec(**agent), variables or {})
        made.extend([box, outbound])
        box.warnings = []
        box.found = await box.open(lambda *warning: box.warnings.append(warning))
        return box

    yield make
    for each in made:
        await each.close()
    left = asyncio.all_tasks() - before - {asyncio.current_task()}
    assert not [task for task in left if "async_generator_athrow" not in repr(task)]
