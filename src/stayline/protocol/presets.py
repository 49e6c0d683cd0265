"""Short names for a vendor's model, served with the operator's key."""

from collections.abc import Sequence

from stayline.protocol.base import did_you_mean
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.specs import AgentSpec, ProviderSpec, Role

# With no model, a preset stands for the provider's default, as OpenAI has retired the one named.
PRESETS: dict[str, tuple[Role, str, str | None]] = {
    "deepgram_nova_2": ("listen", "deepgram", "nova-2"),
    "deepgram_nova_3": ("listen", "deepgram", "nova-3"),
    "openai_gpt_4o_mini": ("think", "openai", None),
    "openai_gpt_4_1_mini": ("think", "openai", None),
    "openai_gpt_5_nano": ("think", "openai", None),
    "openai_gpt_5_mini": ("think", "openai", None),
    "openai_tts_1": ("speak", "openai", None),
    "minimax_speech_2_6_turbo": ("speak", "minimax", "speech-2.6-turbo"),
    "minimax_speech_2_8_turbo": ("speak", "minimax", "speech-2.8-turbo"),
}


def with_presets(agent: AgentSpec, presets: Sequence[str]) -> AgentSpec:
    """A preset chooses its stage's vendor and model. Other options for that vendor are kept."""
    stages: dict[Role, list[ProviderSpec]] = {}
    for name in presets:
        if name not in PRESETS:
            raise InvalidRequest(f"There is no preset '{name}'. {did_you_mean(name, PRESETS)}")
        role, vendor, model = PRESETS[name]
        first, *fallbacks = getattr(agent, role) or [ProviderSpec(provider=vendor)]
        if role in stages or first.provider != vendor:
            other = "another preset" if role in stages else f"the provider {first.provider}"
            raise InvalidRequest(f"The preset {name} and {other} both serve {role}. Remove one.")
        stages[role] = [first.with_options({"model": model}), *fallbacks]
    return agent.with_stages(stages)
