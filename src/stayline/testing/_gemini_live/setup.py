"""What the vendor makes of a setup: what it refuses, and what it ignores."""

from typing import Any

from stayline.providers._vendors.gemini.live.messages import Json
from stayline.providers._vendors.gemini.wire import version_of
from stayline.testing._gemini import check_parameters
from stayline.testing._replies import require


class Setup:
    """Raises `Rejected` with the vendor's reason."""

    def __init__(self, fields: Json) -> None:
        self.fields, self.version = fields, version_of(fields["model"])
        self._tools = {
            declared["name"]: declared
            for tool in fields.get("tools", ())
            for declared in tool.get("functionDeclarations", ())
        }
        level = fields.get("generationConfig", {}).get("thinkingConfig", {}).get("thinkingLevel")
        deep = str(level).upper() in ("LOW", "MEDIUM", "HIGH")
        if fields["model"].endswith("-extended-thinking"):
            require(deep, "Thinking level must be specified for this model.")
        elif self.version == (3, 8):
            require(not level, "Thinking level is not supported for this model.")
        self.reasons = deep and self.version >= (3, 8)
        """Whether the model reasons in the background, so that it waits for no tool."""
        for declared in self._tools.values():
            blocking = declared.get("behavior") == "BLOCKING"
            require(not (blocking and self.reasons), "BLOCKING function calls are not supported.")
            if "parameters" in declared:
                check_parameters(declared["parameters"])

    def waits_for(self, tool: str) -> bool:
        if tool not in self._tools:
            return True
        usual = "NON_BLOCKING" if self.version >= (3, 8) else "BLOCKING"
        return bool(self._tools[tool].get("behavior", usual) == "BLOCKING")

    def understood(self, tool: str, arguments: Json) -> dict[str, Any]:
        """The model knows only the arguments in `parameters`, and none in JSON Schema."""
        if tool not in self._tools:
            return arguments
        known = self._tools[tool].get("parameters", {}).get("properties", {})
        return {name: value for name, value in arguments.items() if name in known}
