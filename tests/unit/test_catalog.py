"""Whose key goes where. The providers are made and never opened, so nothing is dialled."""

import pytest

from stayline.config.settings import Config
from stayline.net.outbound import Outbound
from stayline.protocol.errors import ProviderError
from stayline.protocol.specs import AgentSpec
from stayline.providers import Think
from stayline.providers._registry.catalog import Catalog

GEMINI = "https://generativelanguage.googleapis.com"
SCRIPTED = {
    role: {"provider": f"stayline.testing:Scripted{role.title()}"}
    for role in ("listen", "think", "speak")
}


class Mine(Think):
    def __init__(self, headers):
        self.headers = headers

    async def think(self, prompt):
        yield ""


def made(role, **spec):
    keys = {vendor: {"api_key": "operator"} for vendor in ("elevenlabs", "gemini")}
    catalog = Catalog(Config(vendors=keys), Outbound(), local_stands_in=False)
    return catalog.choose(AgentSpec(**SCRIPTED | {role: spec}))[role][0].provider


@pytest.mark.parametrize("path", ["", "/v1", "/elsewhere"])
def test_any_path_at_the_vendor_gets_the_operators_key_and_path(path):
    voice = made("speak", provider="elevenlabs", base_url=f"https://api.elevenlabs.io{path}")
    assert voice.endpoint.base_url == "https://api.elevenlabs.io/v1"
    assert voice.endpoint.key == "operator"


def test_a_stored_option_that_is_refused_now_leaves_the_fallback_or_is_named():
    outdated = {"provider": "cartesia", "api_key": "k", "speed": 2}
    catalog = Catalog(Config(), Outbound(), local_stands_in=False)
    agent = AgentSpec(**SCRIPTED | {"speak": [outdated, SCRIPTED["speak"]]})
    assert [choice.info.provider for choice in catalog.choose(agent)["speak"]] == ["ScriptedSpeak"]
    with pytest.raises(ProviderError, match=r"speak: cartesia: speed: .* 1\.5"):
        catalog.choose(AgentSpec(**SCRIPTED | {"speak": outdated}))


def test_another_host_gets_no_key():
    assert not made("think", provider="gemini", base_url="http://127.0.0.1:9/v1").endpoint.key


def test_a_client_with_its_own_key_may_choose_the_apis_version():
    model = made("think", provider="gemini", base_url=f"{GEMINI}/v1alpha", api_key="mine")
    assert (model.endpoint.base_url, model.endpoint.key) == (f"{GEMINI}/v1alpha", "mine")


def test_no_key_is_asked_for_where_there_is_no_adapter(monkeypatch):
    monkeypatch.delenv("MINIMAX_API_KEY", raising=False)
    with pytest.raises(ProviderError, match="no adapter for minimax"):
        made("speak", provider="minimax")


def test_a_class_of_ones_own_is_given_its_headers():
    assert made("think", provider=f"{__name__}:Mine", headers={"x-a": "b"}).headers == {"x-a": "b"}
