"""What a model was found to accept is remembered from one session to the next."""

import pytest

from stayline.config.settings import Config
from stayline.net.outbound import Outbound
from stayline.protocol.specs import AgentSpec
from stayline.providers import Prompt, ProviderError
from stayline.providers._registry.catalog import Catalog, _learnt
from stayline.testing import GeminiStandIn
from stayline.testing._stand_in import Rejected
from tests.contract.test_think import ASK, TOOLS
from tests.contract.vendors import KEY, PROMPT, collect


def level_of(request):
    return request.body["generationConfig"].get("thinkingConfig", {}).get("thinkingLevel")


@pytest.fixture
def refused():
    return {"MINIMAL"}


@pytest.fixture
def server(refused):
    def choosy(request):
        if level_of(request) in refused:
            raise Rejected(400, "This model has no such thinking level.")
        return "Yes."

    with GeminiStandIn(replies=choosy) as server:
        yield server


@pytest.fixture
async def session(server):
    """Takes a new session through one reply. Returns the levels that it asked for."""
    outbound = Outbound()
    _learnt.cache_clear()

    async def session(prompt=PROMPT, **settings):
        catalog = Catalog(Config(), outbound, local_stands_in=False)  # As an embedded engine does.
        spec = {"provider": "gemini", "base_url": server.base_url, "api_key": KEY, **settings}
        [choice] = catalog.choose(AgentSpec(think=spec))["think"]
        server.requests.clear()
        await collect(choice.provider.think(prompt))
        return [level_of(request) for request in server.requests]

    yield session
    await outbound.close()


async def test_only_the_first_session_waits_for_a_refusal(session):
    assert await session() == ["MINIMAL", "LOW"]
    assert await session() == ["LOW"]


async def test_other_settings_learn_for_themselves(session, server, refused):
    for settings in (
        {"base_url": f"{server.base_url}/v1"},
        {"api_key": "another"},
        {"headers": {"x-route": "mine"}},
        {"model": "mine"},
        {"max_tokens": 1},
        {"extra": {"cachedContent": "mine"}},
        {"prompt": Prompt("", (ASK,), TOOLS)},
    ):
        assert await session(**settings) == ["MINIMAL", "LOW"]
    refused.clear()
    assert await session() == ["MINIMAL"]


async def test_a_request_that_fails_whatever_is_asked_teaches_nothing(session, refused):
    await session()
    refused |= {"LOW", None}
    with pytest.raises(ProviderError):
        await session()
    refused.clear()
    assert await session() == ["LOW"]


async def test_a_choice_is_learnt_again_when_the_model_changes(session, refused):
    await session()
    refused ^= {"MINIMAL", "LOW"}
    assert await session() == ["LOW", "MINIMAL"]
    assert await session() == ["MINIMAL"]


async def test_the_settings_unused_for_longest_are_forgotten(session):
    await session()
    for n in range(_learnt.cache_info().maxsize):
        _learnt(n.to_bytes(4))
    assert await session() == ["MINIMAL", "LOW"]
