"""A tool's JSON Schema, in the form that hosted models insist on. No I/O."""

import json
from typing import Any

from stayline.protocol.prompt import declared
from stayline.protocol.specs import ToolSpec

_NOT_AT_THE_TOP = ("allOf", "anyOf", "oneOf", "enum", "not")
_HOLD_SCHEMAS = {
    *("additionalProperties", "contains", "items", "not", "if", "then", "else"),
    *("allOf", "anyOf", "oneOf", "prefixItems"),
}
_NAME_SCHEMAS = {"$defs", "definitions", "dependentSchemas", "patternProperties", "properties"}


def offered(tool: ToolSpec) -> dict[str, Any]:
    """A tool's name, description and parameters. One loose schema would fail every request."""
    told = declared(tool)
    schema = told["parameters"] = {"properties": {}, **_with_items(told["parameters"])}
    schema["type"] = "object"
    # These are refused at the top of a schema, so the model is told of them in words.
    if rules := {key: schema.pop(key) for key in _NOT_AT_THE_TOP if key in schema}:
        rule = f"The input must also fit: {json.dumps(rules)}"
        told["description"] = f"{tool.description}\n{rule}".lstrip()
    return told


def _with_items(schema: Any) -> Any:
    """Gives each array the `items` that OpenAI requires. Defaults and examples stay as they are."""
    if isinstance(schema, list):
        return [_with_items(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    whole = dict(schema)
    for key, value in schema.items():
        if key in _HOLD_SCHEMAS:
            whole[key] = _with_items(value)
        elif key in _NAME_SCHEMAS and isinstance(value, dict):
            whole[key] = {name: _with_items(each) for name, each in value.items()}
    if isinstance(whole.get("items"), list):  # A tuple, as older drafts write it.
        whole["prefixItems"] = whole.pop("items")
    kinds = whole.get("type")
    if "array" in (kinds if isinstance(kinds, list) else [kinds]):
        whole.setdefault("items", {})
    return whole
