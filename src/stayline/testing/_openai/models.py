"""What OpenAI's reasoning models refuse. A model by any other name takes everything."""

import re
from typing import Any

from stayline.testing._replies import require

_REASONS = re.compile(r"gpt-(5\.[46]|6)")
_ALWAYS_REASONS = re.compile(r"gpt-6(\.\d)?-astra|gpt-6\.[12]-sol")


def check_tuning(body: dict[str, Any], *, chat: bool) -> None:
    if not _REASONS.match(model := body["model"]):
        return
    effort = body.get("reasoning_effort") if chat else (body.get("reasoning") or {}).get("effort")
    refused = {"minimal", *["none"] * bool(_ALWAYS_REASONS.match(model)), *["max"] * chat}
    require(
        effort not in refused,
        f"Unsupported value: 'reasoning_effort' does not support '{effort}' with this model."
        if chat
        else f"Unsupported value: '{effort}' is not supported with the '{model}' model.",
    )
    require(
        "max_tokens" not in body,
        "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
    )
    if effort == "none" or (effort is None and model.startswith("gpt-5.4")):
        return
    for name in ("temperature", "top_p"):
        require(body.get(name, 1) == 1, f"Unsupported parameter: '{name}', with this model.")
    require(
        not (chat and body.get("tools")),
        f"Function tools with reasoning_effort are not supported for {model} in "
        "/v1/chat/completions. To use function tools, use /v1/responses or set "
        "reasoning_effort to 'none'.",
    )
