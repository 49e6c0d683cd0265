"""A tool's JSON Schema, as Gemini Live is given it."""

import json
from datetime import date
from typing import Literal

from google.genai import types
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from stayline.providers._vendors.gemini.live.schema import parameters_of
from stayline.testing._gemini import check_parameters

STRING, INTEGER = {"type": "STRING"}, {"type": "INTEGER"}


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]
    pups: list["Dog"] = Field(default_factory=list)


class Booking(BaseModel):
    day: date = Field(description="When.")
    title: str | None = None
    seats: Literal[2, 4] = 2
    at: tuple[int, str]
    pet: Cat | Dog = Field(discriminator="kind")
    cats: dict[str, Cat]


def accepted(schema):
    check_parameters(converted := parameters_of(schema))
    types.Schema.model_validate(converted)
    return converted


def test_a_pydantic_model():
    converted = accepted(Booking.model_json_schema())
    assert converted["required"] == ["day", "at", "pet", "cats"]
    day, title, seats, at, pet, cats = converted["properties"].values()
    assert day == {**STRING, "description": 'When.\nMust also fit: {"format": "date"}'}
    assert title == {**STRING, "nullable": True}
    assert seats == {**INTEGER, "description": 'Must also fit: {"enum": [2, 4]}', "default": 2}
    assert (at["items"], at["minItems"], at["maxItems"]) == ({"anyOf": [INTEGER, STRING]}, 2, 2)
    cat, dog = (each["properties"] for each in pet["anyOf"])
    assert cat == {"kind": {**STRING, "enum": ["cat"]}}
    assert dog["pups"] == {"type": "ARRAY", "items": {"type": "OBJECT"}}
    assert '"const": "cat"' in cats["description"] and "$ref" not in json.dumps(converted)


def test_schemas_as_mcp_servers_write_them():
    fields = {
        "mask": {"type": ["object", "null"], "properties": {"a": {"type": "string"}}},
        "id": {"type": ["string", "integer"], "minLength": 1, "minimum": 0},
        "same": {"$ref": "#/properties/id", "description": "Another."},
        "both": {"allOf": [{"$ref": "#/definitions/a~1b"}, {"properties": {"y": {"enum": ["y"]}}}]},
        "tags": {"type": "array"},
    }
    named = {"a/b": {"properties": {"x": {"type": "integer"}}, "required": ["x", "absent"]}}
    either = [{"required": ["id"]}, {"required": ["tags"]}]
    converted = accepted({"properties": fields, "definitions": named, "anyOf": either})
    mask, one, same, both, tags = converted["properties"].values()
    assert mask == {"type": "OBJECT", "properties": {"a": STRING}, "nullable": True}
    assert one == {"anyOf": [{**STRING, "minLength": 1}, {**INTEGER, "minimum": 0}]}
    assert same == {**one, "description": "Another."}
    assert (list(both["properties"]), both["required"]) == (["x", "y"], ["x"])
    assert STRING in tags["items"]["anyOf"]
    assert json.dumps(either) in converted["description"]


def test_references_that_multiply_stay_small():
    def level(n):
        return {"properties": {name: {"$ref": f"#/$defs/{n + 1}"} for name in "abcdefghij"}}

    converted = accepted({**level(0), "$defs": {str(n): level(n) for n in range(1, 40)}})
    assert len(json.dumps(converted)) < 500_000


KINDS = st.sampled_from(["string", "integer", "number", "boolean", "array", "object", "null"])
VALUES = st.sampled_from(["a", "", 1, 1.5, True, None])
LEAVES = {
    "type": KINDS | st.lists(KINDS, max_size=3),
    "enum": st.lists(VALUES, max_size=3),
    "const": VALUES,
    "$ref": st.sampled_from(["#", "#/properties/a", "#/anyOf/0", "#/absent", "other.json"]),
    "required": st.lists(st.sampled_from("abc"), max_size=2),
}


def around(inner):
    some, fields = st.lists(inner, max_size=2), st.dictionaries(st.sampled_from("ab"), inner)
    unions = dict.fromkeys(("anyOf", "oneOf", "allOf", "prefixItems"), some)
    nested = {"properties": fields, "items": inner | some, "additionalProperties": inner}
    return st.fixed_dictionaries({}, optional=LEAVES | unions | nested)


SCHEMAS = st.recursive(st.booleans() | st.fixed_dictionaries({}, optional=LEAVES), around)


@given(around(SCHEMAS))
def test_any_schema_becomes_one_that_is_accepted(schema):
    assert accepted(schema).get("properties", {}).keys() >= schema.get("properties", {}).keys()
