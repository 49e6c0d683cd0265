"""What may serve each of an agent's stages, and how it becomes a spec."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Union

from stayline.protocol.errors import InvalidRequest
from stayline.protocol.specs import ProviderSpec, Role
from stayline.sdk import _objects
from stayline.sdk._agent.vendors import (
    LlmSettings,
    ModelSettings,
    SttSettings,
    TtsSettings,
    VendorSettings,
    provider_spec,
    split_settings,
)

if TYPE_CHECKING:  # They import numpy.
    from stayline.providers._interfaces.realtime import Realtime
    from stayline.providers._interfaces.stages import Listen, Speak, Think

_Named = str | Mapping[str, Any]  # As in the config file.
Stt = Union[SttSettings, "Listen", type["Listen"], _Named]
Llm = Union[LlmSettings, "Think", type["Think"], _Named]
Tts = Union[TtsSettings, "Speak", type["Speak"], _Named]
Model = Union[ModelSettings, "Realtime", type["Realtime"], _Named]

STAGES: dict[str, Role] = {"stt": "listen", "llm": "think", "tts": "speak", "model": "model"}
_SERVED_BY: dict[str, tuple[type[VendorSettings], str]] = {
    "stt": (SttSettings, "transcribe"),
    "llm": (LlmSettings, "think"),
    "tts": (TtsSettings, "speak"),
    "model": (ModelSettings, "connect"),
}


def stage_specs(keyword: str, stage: object) -> list[ProviderSpec]:
    """`stage` is one provider, or a list of them in fallback order."""
    (ours, method), specs = _SERVED_BY[keyword], []
    for provider in stage if isinstance(stage, list | tuple) else [stage]:
        if isinstance(provider, ours):
            specs.append(provider_spec(provider))
        elif isinstance(provider, str | Mapping):
            given = {"provider": provider} if isinstance(provider, str) else dict(provider)
            specs.append(ProviderSpec.model_validate(given))
        elif hasattr(provider, method) and hasattr(provider, "open"):
            specs.append(ProviderSpec(provider=_objects.name_for(provider)))
        else:
            name = provider.__name__ if isinstance(provider, type) else type(provider).__name__
            raise InvalidRequest(
                f"{name} cannot be an agent's {keyword}. Give an instance of one of Stayline's "
                f"{keyword.upper()} classes, or your own subclass from stayline.providers."
            )
    return specs


def without_agent_settings(llm: object) -> dict[str, Any]:
    """Moves the agent's settings off its language model, so that a later change can win."""
    first, *rest = llm if llm and isinstance(llm, list | tuple) else [llm]
    if not isinstance(first, LlmSettings):
        return {}
    bare, settings = split_settings(first)
    return {"llm": [bare, *rest], **settings}
