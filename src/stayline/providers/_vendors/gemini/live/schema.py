"""A tool's JSON Schema in the subset of OpenAPI that Live reads. No I/O.

Live ignores `parametersJsonSchema`, and refuses the whole setup over one keyword that `parameters`
does not have. A rule that the subset cannot hold is told to the model in words.
"""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

Json = dict[str, Any]

_KEYWORDS = {  # Each is refused on any other type.
    "string": ("minLength", "maxLength", "pattern"),
    "number": ("minimum", "maximum"),
    "integer": ("minimum", "maximum"),
    "boolean": (),
    "null": (),
    "array": ("minItems", "maxItems"),
    "object": ("minProperties", "maxProperties"),
}
_IN_WORDS = (
    *("format", "enum", "const", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("uniqueItems", "prefixItems", "additionalProperties", "patternProperties", "not"),
    *("anyOf", "oneOf", "dependentRequired"),
)
_TYPE_OF = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    type(None): "null",
}
_ANYTHING = {"anyOf": [{"type": kind} for kind in ("STRING", "NUMBER", "BOOLEAN", "OBJECT")]}
_DEEPEST = 24
_MOST_INLINED_CHARS = 200_000  # A few references to references can stand for gigabytes.
_LEAST_INLINED_CHARS = 100


def parameters_of(schema: Mapping[str, Any]) -> Json:
    converter = _Converter(schema)
    whole, inside = converter.flattened(schema, ("#",), 0)
    return converter.typed(whole, "object", inside, 0)


class _Converter:
    """`inside` holds the references being inlined, so that a recursive one keeps only its type."""

    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root, self._room = root, _MOST_INLINED_CHARS

    def flattened(
        self, schema: object, inside: tuple[str, ...], depth: int
    ) -> tuple[Json, tuple[str, ...]]:
        """One schema, with what its `$ref` and `allOf` stand for merged in."""
        if not isinstance(schema, Mapping) or depth > _DEEPEST:
            return {}, inside
        own = dict(schema)
        parts = _list(own.pop("allOf", None))
        if isinstance(ref := own.pop("$ref", None), str):
            target = self._target(ref)
            if self._room > 0 and ref not in inside:
                self._room -= _LEAST_INLINED_CHARS + len(json.dumps(target))
                parts, inside = [target, *parts], (*inside, ref)
            else:
                parts = [{"type": target.get("type", "object")}, *parts]
        flat = [self.flattened(part, inside, depth + 1) for part in parts]
        reached = [each for _, through in flat for each in through[len(inside) :]]
        return _merged([*(part for part, _ in flat), own]), (*inside, *reached)

    def typed(self, schema: Json, kind: str, inside: tuple[str, ...], depth: int) -> Json:
        schema = dict(schema)
        converted: Json = {"type": kind.upper()}
        converted |= {name: schema[name] for name in _KEYWORDS[kind] if name in schema}
        if kind == "string":
            values = [value for value in _values(schema) if value is not None]
            if values and all(value and isinstance(value, str) for value in values):
                converted["enum"] = values
                schema["enum"] = schema["const"] = None
            if schema.get("format") == "date-time":  # The only format that is always taken.
                converted["format"] = schema.pop("format")
        elif kind == "array":
            items = schema.get("items")
            places = _list(schema.get("prefixItems")) or _list(items)
            if places:
                items = {"anyOf": [*places, *([items] if isinstance(items, dict) else [])]}
            converted["items"] = self._value(items, inside, depth + 1)
        elif kind == "object" and (fields := _dict(schema.get("properties"))):
            converted["properties"] = {
                name: self._value(field, inside, depth + 1) for name, field in fields.items()
            }
            wanted = _list(schema.get("required"))
            if required := [name for name in wanted if isinstance(name, str) and name in fields]:
                converted["required"] = list(dict.fromkeys(required))
        if isinstance(schema.get("additionalProperties"), bool):
            del schema["additionalProperties"]
        rules = {name: schema[name] for name in _IN_WORDS if schema.get(name) is not None}
        if rules:
            words = json.dumps(self._spelt_out(rules, inside, depth), ensure_ascii=False)
            converted["description"] = f"Must also fit: {words}"
        return converted

    def _spelt_out(self, rule: object, inside: tuple[str, ...], depth: int) -> object:
        """With no references, since the model is not given what they point to."""
        if isinstance(rule, list) and depth <= _DEEPEST:
            return [self._spelt_out(each, inside, depth + 1) for each in rule]
        if not isinstance(rule, dict | list):
            return rule
        flat, inside = self.flattened(rule, inside, depth)
        return {name: self._spelt_out(each, inside, depth + 1) for name, each in flat.items()}

    def _value(self, given: object, inside: tuple[str, ...], depth: int) -> Json:
        schema, inside = self.flattened(given, inside, depth)
        union = _list(schema.get("anyOf")) or _list(schema.get("oneOf"))
        if union and not {"properties", "items"} & schema.keys():
            shared = {"type": schema["type"]} if "type" in schema else {}
            choices = [self._value(shared | _dict(each), inside, depth + 1) for each in union]
        else:
            choices = [self.typed(schema, kind, inside, depth) for kind in _kinds(schema)]
        converted = _one_of(choices)
        if said := [d["description"] for d in (schema, converted) if d.get("description")]:
            converted["description"] = "\n".join(map(str, said))
        if schema.get("nullable") is True:
            converted["nullable"] = True
        if schema.get("default") is not None:
            converted["default"] = schema["default"]
        return converted

    def _target(self, ref: str) -> Json:
        """Only a place in this schema."""
        start, *steps = ref.split("/")
        target: object = self._root if start == "#" else None
        for step in steps:
            step = unquote(step).replace("~1", "/").replace("~0", "~")
            if isinstance(target, list) and step.isdecimal() and len(step) < 9:
                target = target[int(step)] if int(step) < len(target) else None
            else:
                target = _dict(target).get(step)
        return _dict(target)


def _one_of(choices: list[Json]) -> Json:
    """Null is not a choice of its own, but a mark on the others."""
    values = [{k: v for k, v in each.items() if k != "nullable"} for each in choices]
    values = list({json.dumps(v): v for v in values if v.get("type") != "NULL"}.values())
    nullable = any(each.get("nullable") or each.get("type") == "NULL" for each in choices)
    if not values:
        return {"type": "NULL"} if nullable else dict(_ANYTHING)
    one = values[0] if len(values) == 1 else {"anyOf": values}
    return {**one, "nullable": True} if nullable else one


def _kinds(schema: Json) -> list[str]:
    """The types that a schema names, or else implies."""
    named = schema.get("type")
    if kinds := [kind for kind in _KEYWORDS if kind in (_list(named) or [named])]:
        return kinds
    if "properties" in schema:
        return ["object"]
    if "items" in schema or "prefixItems" in schema:
        return ["array"]
    return list(dict.fromkeys(_TYPE_OF.get(type(value), "object") for value in _values(schema)))


def _values(schema: Json) -> list[Any]:
    return [schema["const"]] if "const" in schema else _list(schema.get("enum"))


def _merged(parts: list[Json]) -> Json:
    whole = {name: value for part in parts for name, value in part.items()}
    if "properties" in whole:
        fields = (_dict(part.get("properties")) for part in parts)
        whole["properties"] = {name: field for each in fields for name, field in each.items()}
    if "required" in whole:
        whole["required"] = [name for part in parts for name in _list(part.get("required"))]
    return whole


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _dict(value: object) -> Json:
    return value if isinstance(value, dict) else {}
