"""One suite, run four ways: sync and async, embedded and remote."""

import asyncio
import inspect

import pytest

from stayline import Agent, Stayline
from stayline.testing import OpenAIStandIn
from tests.servers import KEY, SCRIPTED, Server

CONFIG = (
    SCRIPTED
    + """
[outbound]
allow = ["127.0.0.1"]

[agents.scripted.think]
provider = "stayline.testing:ScriptedThink"
default = "Got {last}"
replies."lookup call" = "Got {last}"
replies."lookup did" = "Got {last}"
replies.slowly = { wait_ms = 60000 }
replies.lookup = { tool = "lookup", arguments = { ticket_id = 7 } }
replies.fail = { error = "no luck" }
"""
)


class Awaitable:
    """Lets async test code drive a sync object, by calling its methods on a thread."""

    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        value = getattr(self.inner, name)
        if name == "raw":
            return Awaitable(value)
        if not inspect.ismethod(value) or name in ("on", "off"):
            return value

        async def call(*args, **kwargs):
            result = await asyncio.to_thread(value, *args, **kwargs)
            return Awaitable(result) if name in ("say", "think", "attach") else result

        return call

    async def __aenter__(self):
        await asyncio.to_thread(self.inner.__enter__)
        return self

    async def __aexit__(self, *error):
        await asyncio.to_thread(self.inner.__exit__, *error)

    def events(self):
        iterator = self.inner.events()

        async def iterate():
            while event := await asyncio.to_thread(next, iterator, None):
                yield event

        return iterate()


class Way:
    def __init__(self, client, sync):
        self.client, self._sync = client, sync
        self.sessions = Awaitable(client.sessions) if sync else client.async_sessions

    def agent(self, **settings):
        return Agent(client=self.client, **{"extends": "scripted"} | settings)

    def session(self, agent=None, **options):
        agent = agent or self.agent()
        if self._sync:
            return Awaitable(agent.create_session(**options))
        return agent.create_async_session(**options)


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), CONFIG) as server:
        yield server
    assert "Traceback" not in server.log


@pytest.fixture(params=["embedded", "remote"])
def client(request, tmp_path):
    (tmp_path / "c.toml").write_text(CONFIG)
    if request.param == "remote":
        client = Stayline(request.getfixturevalue("server").url, api_key=KEY)
    else:
        client = Stayline(config=tmp_path / "c.toml", data=tmp_path / "data")
    with client:
        yield client


@pytest.fixture(params=["sync", "async"])
def way(request, client):
    return Way(client, request.param == "sync")


@pytest.fixture
def openai():
    with OpenAIStandIn(replies=["From the vendor."]) as stand_in:
        yield stand_in
