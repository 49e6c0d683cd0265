"""Agora's `asr`, `llm` and `tts` blocks as providers."""

import re
from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import parse_qsl

from stayline.protocol.errors import InvalidRequest
from stayline.protocol.llm_settings import options_from
from stayline.protocol.specs import ProviderSpec, Role
from stayline.providers._registry.vendors import known_to, vendors
from stayline.server.dialects.agora.stand_ins import lacks_adapter
from stayline.server.dialects.aliases import take_settings
from stayline.server.dialects.fields import Fields, Missing, given

_SERVERS_OWN: dict[Role, Collection[str]] = {"listen": ("ares", "fengming"), "speak": ()}
_LLM_STYLES = ("openai", "anthropic", "gemini")
_OPENAI_COMPATIBLE = ("aliyun", "azure", "bytedance", "deepseek", "tencent")
_LLM_VENDORS = ("custom", "groq", *_LLM_STYLES, *_OPENAI_COMPATIBLE)
_GROQ = "https://api.groq.com/"
_GEMINI_URL = re.compile(r"(?P<base>[^?]+)/models/(?P<model>[^/:?]+):\w+(?:\?(?P<query>.*))?")


def speech_provider(role: Role, block: Fields, vendor: str | None) -> ProviderSpec | None:
    """None leaves the stage to the preset, or to the server's agent."""
    if vendor is None or vendor in _SERVERS_OWN[role] or lacks_adapter(role, vendor):
        return None
    known = known_to("agora", role)
    check_served(block.name("vendor"), vendor, [*known, *_SERVERS_OWN[role]])
    (name, alias), params = known[vendor], block.block("params")
    keys = ("api_key", "base_url", *vendors()[name].stages[role].options.model_fields)
    return ProviderSpec(provider=name, **take_settings(params, alias, keys))


def think_provider(llm: Fields, *, inherits: bool) -> ProviderSpec | None:
    """Where the model is inherited, only an address or a key replaces it."""
    style, vendor = llm.take("style", str) or "openai", llm.take("vendor", str) or "custom"
    check_served(llm.name("style"), style, _LLM_STYLES)
    check_served(llm.name("vendor"), vendor, _LLM_VENDORS)
    url, key = llm.take("url", str) or "", llm.take("api_key", str)
    if vendor in _OPENAI_COMPATIBLE and not url:  # Its key would otherwise be sent to OpenAI.
        raise Missing(f"{llm.name('url')} is required for the vendor {vendor}.")
    if inherits and not url and not key:
        return None
    access = _in_url(style, url) | given(
        api_key=key or None, headers=llm.take("headers", dict[str, str]) or None
    )
    params = llm.take("params", dict[str, Any]) or {}
    if not access and not params and style == "openai":
        return None
    at_groq = style == "openai" and (vendor == "groq" or url.startswith(_GROQ))
    options = given(**think_options(params, style))
    return ProviderSpec(provider="groq" if at_groq else style, **access | options)


def think_options(params: Mapping[str, Any], vendor: str) -> dict[str, Any]:
    params = dict(params)
    if vendor == "gemini" and "top_k" in params:
        config = params.get("generationConfig")
        top_k = {"topK": params.pop("top_k")}
        params["generationConfig"] = top_k | config if isinstance(config, dict) else top_k
    renamed = {"max_output_tokens": "max_tokens"}  # As the client spells it for Gemini.
    return options_from({renamed.get(name, name): value for name, value in params.items()})


def _in_url(style: str, url: str) -> dict[str, Any]:
    """Agora's `url` is a whole request's. Gemini's also holds the model and the key."""
    if style == "gemini" and (found := _GEMINI_URL.fullmatch(url)):
        key = dict(parse_qsl(found["query"] or "")).get("key")
        return given(base_url=found["base"], model=found["model"], api_key=key)
    return given(base_url=url or None)


def check_served(field: str, value: str, served: Collection[str]) -> None:
    if value not in served:
        raise InvalidRequest(
            f"{field}: Stayline does not serve '{value}'. Choose from {', '.join(sorted(served))}, "
            "or name one of the server's agents in pipeline_id."
        )
