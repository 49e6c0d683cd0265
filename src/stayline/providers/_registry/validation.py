"""What is wrong with an agent's providers, whoever names them. Nothing is connected to."""

from collections.abc import Iterable, Iterator

from pydantic import ValidationError

from stayline.net.urls import address
from stayline.protocol.base import KeyPath, did_you_mean, problems
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.specs import CASCADE, ROLES, AgentSpec, ProviderSpec, Role
from stayline.providers._registry.custom import make_custom
from stayline.providers._registry.vendors import vendors, why_left_out

_NEVER_HEADER = {"host", "content-length", "transfer-encoding", "connection", "upgrade"}
_NEVER_EXTRA = {"url", "base_url", "endpoint", "headers", "api_key", "key", "authorization"}


def mistakes(agent: AgentSpec) -> Iterator[tuple[KeyPath, str]]:
    for role in ROLES:
        specs = getattr(agent, role)
        for index, spec in enumerate(specs):
            for path, message in _spec_mistakes(role, spec):
                yield ((role, index, *path) if len(specs) > 1 else (role, *path)), message
    if any(spec.provider == CASCADE for spec in agent.model[:-1]):
        yield ("model",), f"{CASCADE} can only come last"


def unknown_vendors(names: Iterable[str]) -> Iterator[tuple[KeyPath, str]]:
    """Among those that have settings. A broken plug-in's are let be, as no agent may need it."""
    hosted = [name for name, vendor in vendors().items() if vendor.hosted]
    for name in names:
        if name not in hosted and not why_left_out(name):
            yield ("vendors", name), f"unknown key. {did_you_mean(name, hosted)}"


def _spec_mistakes(role: Role, spec: ProviderSpec) -> Iterator[tuple[KeyPath, str]]:
    try:
        if ":" in spec.provider:
            make_custom(role, spec)
            return
        if role == "model" and spec == ProviderSpec(provider=CASCADE):
            return
        vendor = vendors().get(spec.provider)
        if not vendor or not (stage := vendor.stages.get(role)):
            names = (name for name, each in vendors().items() if role in each.stages)
            hint = why_left_out(spec.provider) or did_you_mean(spec.provider, names)
            yield ("provider",), f"there is no {role} provider named '{spec.provider}'. {hint}"
            return
        for name in _NEVER_EXTRA & {key.lower() for key in spec.extra}:
            yield ("extra", name), "extra cannot set a URL, a header or a credential"
        for name, value in spec.headers.items():
            text = value.get_secret_value()
            if name in _NEVER_HEADER or not (text.isascii() and text.isprintable()):
                yield ("headers", name), "this header cannot be set, or not to such a value"
        if not vendor.base_url:
            for name in ("base_url", "api_key", "headers", "extra"):
                if getattr(spec, name):
                    hint = 'For a model behind a URL, use provider = "openai".'
                    yield (name,), f"the {spec.provider} provider takes none. {hint}"
        elif spec.base_url is not None:
            address(spec.base_url)
            if "?" in spec.base_url and not stage.takes_api_version:
                yield ("base_url",), f"{spec.provider}'s {role} takes no query"
        options = stage.options
        for name in spec.options.keys() - options.model_fields.keys():
            hint = did_you_mean(name, {*options.model_fields, *ProviderSpec.model_fields})
            yield (name,), f"unknown key. {hint}"
            return
        options.model_validate(spec.options)
    except ValidationError as error:
        yield from problems(error)
    except InvalidRequest as error:
        yield (), str(error)
