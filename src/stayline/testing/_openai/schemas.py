"""What OpenAI refuses in a tool's parameters."""

from typing import Any

from stayline.testing._replies import require

_NOT_AT_THE_TOP = {"oneOf", "anyOf", "allOf", "enum", "not"}


def check_schema(name: str, parameters: Any) -> None:
    if parameters:
        invalid = f"Invalid schema for function '{name}':"
        require(
            parameters.get("type") == "object" and not _NOT_AT_THE_TOP & parameters.keys(),
            f"{invalid} the top must have type 'object', and none of {sorted(_NOT_AT_THE_TOP)}.",
        )
        require(not _lacks_items(parameters), f"{invalid} array schema missing items.")


def _lacks_items(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return isinstance(schema, list) and any(map(_lacks_items, schema))
    if schema.get("type") == "array" and not isinstance(schema.get("items"), dict | bool):
        return True
    return any(_lacks_items(v) for key, v in schema.items() if key not in ("default", "examples"))
