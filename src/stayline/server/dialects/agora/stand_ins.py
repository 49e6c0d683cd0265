"""Agora's recognisers and voices that have no adapter here. The server's own stand in."""

from typing import cast

from pydantic import JsonValue

from stayline.protocol.errors import InvalidRequest
from stayline.protocol.presets import PRESETS
from stayline.protocol.specs import Role, SessionSpec
from stayline.protocol.views import SessionInfo
from stayline.providers._registry.vendors import known_to

# The rest of the vendors in agora-agents 2.12.0. They are listed so that a misspelling is refused.
_WITHOUT_ADAPTER: dict[Role, frozenset[str]] = {
    "listen": frozenset({
        "amazon", "assemblyai", "gemini", "google", "microsoft", "sarvam", "smallestai",
        "speechmatics", "tencent", "xai", "xfyun", "xfyun_bigmodel", "xfyun_dialect",
    }),
    "speak": frozenset({
        "amazon", "bytedance", "bytedance_duplex", "cosyvoice", "fishaudio", "generic_http",
        "google", "gradium", "humeai", "microsoft", "minimax", "mistral", "murf", "rime", "sarvam",
        "smallestai", "stepfun", "tencent", "typecast", "xai",
    }),
}  # fmt: skip
_METADATA_KEY = "agora.stand_ins"
_NOUNS = {"listen": "recogniser", "speak": "voice"}


def lacks_adapter(role: Role, vendor: str) -> bool:
    """A plug-in may serve any of them."""
    return vendor in _WITHOUT_ADAPTER.get(role, ()) and vendor not in known_to("agora", role)


def needed(vendors: dict[Role, str]) -> dict[str, str]:
    """Of the vendor that a join names for each stage, those with no adapter."""
    return {role: name for role, name in vendors.items() if lacks_adapter(role, name)}


def presets_left(presets: list[str], replaced: dict[str, str]) -> list[str]:
    """Without those of the vendors that are replaced."""
    left = []
    for name in presets:
        role, vendor, _ = PRESETS.get(name, ("", "", None))
        if role not in replaced:
            left.append(name)
        elif replaced[role] != vendor:
            raise InvalidRequest(
                f"The preset {name} and the vendor {replaced[role]} both serve {role}. Remove one."
            )
    return left


def as_metadata(replaced: dict[str, str]) -> dict[str, JsonValue]:
    return {_METADATA_KEY: dict(replaced)} if replaced else {}


def replaced_in(session: SessionSpec | SessionInfo) -> dict[str, str]:
    """For each stage that has a stand-in, the vendor that the join named."""
    replaced = session.metadata.get(_METADATA_KEY)  # The native API can write anything there.
    return cast(dict[str, str], replaced) if isinstance(replaced, dict) else {}


def warnings(spec: SessionSpec, *, allowed: bool) -> list[str]:
    """One for each stand-in, or a refusal if the operator allows none."""
    messages = []
    for role, vendor in replaced_in(spec).items():
        lack = f"There is no adapter for the {vendor} {_NOUNS[role]}"
        if not allowed:
            raise InvalidRequest(
                f"{lack}, and this server has [agora] stand_ins = false. Choose another vendor, "
                "or name one of the server's agents in pipeline_id."
            )
        messages.append(f"{lack}: the server's own stands in.")
    return messages
