"""No default, preset or documented model is one that a vendor's pinned SDK calls deprecated."""

import re
from datetime import date, datetime
from pathlib import Path

import openai
import pytest
from anthropic.resources.messages.messages import DEPRECATED_MODELS

from stayline.config.settings import Config
from stayline.net.outbound import Outbound
from stayline.protocol.presets import PRESETS, with_presets
from stayline.protocol.specs import AgentSpec
from stayline.providers._registry.catalog import Catalog
from stayline.providers._registry.retirements import retirements, shutdown
from stayline.providers._registry.vendors import built_in

ROOT = Path(__file__).parents[2]
OPENAI_LISTS = (
    "shared/chat_model.py",
    "audio_model.py",
    "audio/speech_model.py",
    "realtime/realtime_session_create_request.py",
    "realtime/audio_transcription.py",
)


def deprecated():
    """Each vendor, model and day. The other vendors' SDKs list no deprecations."""
    for name in OPENAI_LISTS:
        text = " ".join((Path(openai.__file__).parent / "types" / name).read_text().split())
        lists = re.findall(r'- ((?:"[^"]+",? ?)+): Announced shutdown date: ([\d-]{10})', text)
        assert lists, f"{name} no longer lists its deprecations in this form"
        for models, day in lists:
            for model in re.findall('"([^"]+)"', models):
                yield "openai", model, date.fromisoformat(day)
    for model, day in DEPRECATED_MODELS.items():
        day = re.sub(r"(?<=\d)(st|nd|rd|th)", "", day)
        yield "anthropic", model, datetime.strptime(day, "%B %d, %Y").date()


DEPRECATED = {model for _, model, _ in deprecated()}


def models_of(agent):
    """What the adapters settle on at the vendors' own addresses. None is opened."""
    keys = {name: {"api_key": "k"} for name in built_in()}
    catalog = Catalog(Config(vendors=keys), Outbound(), local_stands_in=False)
    providers = [choice.provider for stage in catalog.choose(agent).values() for choice in stage]
    options = (str(value) for each in providers for value in each.options.model_dump().values())
    return {*options, *(provider.model for provider in providers)}


def test_no_default_is_deprecated():
    for name, vendor in built_in().items():
        for role in (role for role, served in vendor.stages.items() if served.adapter):
            assert not models_of(AgentSpec(**{role: name})) & DEPRECATED


def test_no_preset_is_deprecated():
    for name, (role, vendor, model) in PRESETS.items():
        assert model not in DEPRECATED
        if built_in()[vendor].stages[role].adapter:
            assert not models_of(with_presets(AgentSpec(), [name])) & DEPRECATED


def test_no_documented_model_is_deprecated():
    examples = (p for p in (ROOT / "examples").rglob("*") if p.suffix in (".md", ".py", ".toml"))
    for path in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md"), *examples):
        words = set(re.findall(r"\w[\w.-]*\w", path.read_text()))
        assert not words & DEPRECATED, path


def test_doctor_knows_each_shutdown_that_the_sdks_list():
    for vendor, model, day in deprecated():
        assert shutdown(vendor, model) == day, model


@pytest.mark.parametrize(
    ("stage", "warning"),
    [
        ({"think": {"model": "gpt-4o"}}, "gpt-4o will be shut down by openai on 2027-01-14"),
        ({"think": {"model": "gpt-5-mini"}}, "gpt-5-mini was shut down by openai on 2026-12-11"),
        ({"model": {"transcription_model": "whisper-1"}}, "Leave transcription_model out"),
        ({"speak": {"model": "tts-1"}}, "tts-1 will be shut down"),
        ({"listen": {"model": "whisper-1", "base_url": "http://127.0.0.1:8000/v1"}}, None),
        ({"think": {"model": "gpt-5.4"}}, None),
    ],
)
def test_a_retired_model_is_warned_about(stage, warning):
    agent = AgentSpec(**{role: {"provider": "openai", **spec} for role, spec in stage.items()})
    warnings = list(retirements(agent, Config(), date(2027, 1, 2)))
    assert [warning in each for each in warnings] == ([True] if warning else [])
