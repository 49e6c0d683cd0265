"""What may serve each of an agent's stages, and how it becomes a spec."""

from collections.abc import AsyncIterator, Awaitable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from stayline.protocol.errors import InvalidRequest
from stayline.protocol.prompt import Prompt, ToolCall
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

if TYPE_CHECKING:
    from stayline.audio.pcm import Audio


# The classes of `stayline.providers`, by their shape, since the SDK does not import that package.
class _Listen(Protocol):
    def transcribe(self, audio: "Audio", language: str, /) -> Awaitable[str]: ...


class _Think(Protocol):
    def think(self, prompt: Prompt, /) -> AsyncIterator[str | ToolCall]: ...


class _Speak(Protocol):
    def speak(self, text: str, language: str, /) -> AsyncIterator[object]: ...


class _Realtime(Protocol):
    def connect(self, prompt: Prompt, handle: str | None, /) -> Awaitable[object]: ...


_Named = str | Mapping[str, Any]  # As in the config file.
Stt = SttSettings | _Listen | type[_Listen] | _Named
Llm = LlmSettings | _Think | type[_Think] | _Named
Tts = TtsSettings | _Speak | type[_Speak] | _Named
Model = ModelSettings | _Realtime | type[_Realtime] | _Named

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
