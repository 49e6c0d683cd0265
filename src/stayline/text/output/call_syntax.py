"""Reads tool calls that a model wrote as text, in any family's form.

It reads all of a text or none of it, so that no call is run with only some of its arguments.
"""

import ast
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

Call = tuple[str, dict[str, Any]]
Schemas = Mapping[str, Mapping[str, Any]]  # Each tool's parameters, by its name.

NAME_KEYS = ("name", "tool_name", "tool", "function", "action", "recipient_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "action_input")
_WRAPPING_KEYS = ("tool_calls", "tool_call", "function_call", "function", "tool_uses")
_IDLE_KEYS = ("id", "type", "index", "tool_call_id")
CALL_KEYS = {*NAME_KEYS, *_ARGUMENT_KEYS, *_WRAPPING_KEYS, *_IDLE_KEYS}
NAMESPACES = ("functions.", "default_api.", "call:")

_NAMED = re.compile(rf"""\b(?:{"|".join(NAME_KEYS)})["']?\s*:\s*["']([\w.:-]+)["']""")
_TOKEN = r"</?[\w:|｜▁.-]+>|\]<\]minimax\[>\["
_BETWEEN = re.compile(
    rf"(?:[\s,;]|<[|｜]constrain[|｜]> ?\w*|{_TOKEN}|\[(?:TOOL_CALLS|ARGS)\]|\[CALL_ID\]\w+"
    r"|```\w*|to=|(?:(?:function|code)(?=<)|functools|json|commentary|analysis)\b)*+"
)
_NAME = re.compile(r"[\w.:-]+")
_FAMILY = r"(?:\w+:|\w+\||[|｜]DSML[|｜])?"
_INVOKE = re.compile(
    rf"""<{_FAMILY}(?:function|invoke)(?:=|\ name=)["']?([\w.-]+)["']?>
       | <{_FAMILY}tool_call(?::\w+)?>\s*([\w.-]+)\s*(?=<{_FAMILY}(?:arg_key|/tool_call))""",
    re.VERBOSE,
)
_PARAMETER = re.compile(
    rf"""\s*(?: <{_FAMILY}param(?:eter)?(?:=|\ name=)["']?([\w.-]+)[^<>]*>
                (.*?) </{_FAMILY}param(?:eter)?>
              | <{_FAMILY}arg_key(?::\w+)?> ([^<>]+) </[^<>]+> \s*
                <{_FAMILY}arg_value(?::\w+)?> (.*?) </{_FAMILY}arg_value(?::\w+)?> )""",
    re.VERBOSE | re.DOTALL,
)
_INVOKED = re.compile(rf"\s*</{_FAMILY}(?:function|invoke|tool_call)(?::\w+)?>")
_GEMMA_QUOTE = re.compile(r'<\|"\|>|<escape>')


class Brackets:
    """Follows JSON or Python, from an opening bracket to the one that closes it."""

    def __init__(self) -> None:
        self.closed = False
        self._depth, self._quote, self._escaped = 0, "", False

    def takes(self, character: str) -> bool:
        """False for a character that is past the end, or cannot belong."""
        if self.closed or not character or (character in "<`" and not self._quote):
            return False
        if self._escaped:
            self._escaped = False
        elif self._quote:
            self._escaped = character == "\\"
            self._quote = "" if character == self._quote else self._quote
        elif character in "\"'":
            self._quote = character
        else:
            self._depth += (character in "{[(") - (character in "}])")
            self.closed = not self._depth
        return True


def tool_name(written: str) -> str:
    """Without what families put around it, as in Kimi's `functions.get_weather:0`."""
    for namespace in NAMESPACES:
        written = written.removeprefix(namespace)
    return written.partition(":")[0]


def names_in(text: str) -> set[str]:
    """The tools that some JSON names, even if it is broken."""
    return {tool_name(name) for name in _NAMED.findall(text)}


def is_whole(source: str) -> bool:
    try:
        json.loads(source, strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def read_calls(text: str, schemas: Schemas) -> list[tuple[str, str]]:
    """The name and the arguments, as JSON, of each call. Empty if the text is anything else."""
    try:
        return [
            (tool_name(name), json.dumps(arguments, ensure_ascii=False, allow_nan=False))
            for name, arguments in _calls(_from_gemma(text), schemas)
        ]
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return []


def _calls(text: str, schemas: Schemas) -> Iterator[Call]:
    at = 0
    while (at := _past_tokens(text, at)) < len(text):
        if invoke := _INVOKE.match(text, at):
            name = invoke[1] or invoke[2]
            arguments, at = _elements(text, invoke.end(), schemas.get(tool_name(name), {}))
            yield name, arguments
            continue
        named = _NAME.match(text, at)
        start = _past_tokens(text, named.end()) if named else at
        source = _bracketed(text, start)
        at = start + len(source)
        if not named:
            is_python = re.match(r"\[\s*[\w.]+\(", source)
            yield from _in_python(source) if is_python else _in_json(_value(source), schemas)
        elif source[0] == "(":
            yield from _in_python(named[0] + source)
        else:
            yield named[0], _arguments(source)


def _past_tokens(text: str, at: int) -> int:
    """Stops at a tag that holds the tool's name."""
    between = _BETWEEN.match(text, at)
    assert between
    tag = text.rfind("<", at, between.end())
    return tag if tag >= 0 and _INVOKE.match(text, tag) else between.end()


def _bracketed(text: str, start: int) -> str:
    brackets, end = Brackets(), start
    while brackets.takes(text[end : end + 1]):
        end += 1
    if not text.startswith(("{", "[", "("), start) or not brackets.closed:
        raise ValueError
    return text[start:end]


def _value(source: str) -> Any:
    try:
        return json.loads(source, strict=False)
    except ValueError:
        return ast.literal_eval(source)


def _arguments(given: Any) -> dict[str, Any]:
    arguments = _value(given or "{}") if isinstance(given, str) else {} if given is None else given
    if not isinstance(arguments, dict):
        raise ValueError
    return arguments


def _in_json(value: Any, schemas: Schemas) -> Iterator[Call]:
    if isinstance(value, list):
        for item in value:
            yield from _in_json(item, schemas)
        return
    fields = {key: item for key, item in _arguments(value).items() if key not in _IDLE_KEYS}
    if name := next((key for key in NAME_KEYS if isinstance(fields.get(key), str)), None):
        tool = fields.pop(name)
        given = fields.pop(next((key for key in _ARGUMENT_KEYS if key in fields), ""), None)
        # A name alone is as likely to be a person's.
        if fields or (given is None and tool_name(tool) not in schemas):
            raise ValueError
        yield tool, _arguments(given)
        return
    [(key, inner)] = fields.items()
    if key in schemas:  # Apertus
        yield key, _arguments(inner)
    elif key in _WRAPPING_KEYS:
        yield from _in_json(inner, schemas)
    else:
        raise ValueError


def _in_python(source: str) -> Iterator[Call]:
    tree = ast.parse(source, mode="eval").body
    if isinstance(tree, ast.Call) and ast.unparse(tree.func) == "print":  # Gemma 3, Gemini
        tree = ast.List(tree.args)
    for node in tree.elts if isinstance(tree, ast.List) else [tree]:
        if not isinstance(node, ast.Call) or not all(word.arg for word in node.keywords):
            raise ValueError
        arguments = {str(word.arg): ast.literal_eval(word.value) for word in node.keywords}
        for given in node.args:
            arguments |= _arguments(ast.literal_eval(given) or {})
        yield ast.unparse(node.func), arguments


def _elements(text: str, at: int, schema: Mapping[str, Any]) -> tuple[dict[str, Any], int]:
    """Arguments as XML, where only the schema tells 42 from "42". Llama puts JSON there."""
    arguments = {}
    if opening := re.compile(r"\s*(?=\{)").match(text, at):
        source = _bracketed(text, opening.end())
        arguments, at = _arguments(source), opening.end() + len(source)
    while parameter := _PARAMETER.match(text, at):
        name, value = (parameter[1] or parameter[3]).strip(), parameter[2] or parameter[4] or ""
        arguments[name], at = _typed(value.strip("\n"), schema, name), parameter.end()
    if not (closing := _INVOKED.match(text, at)):
        raise ValueError
    return arguments, closing.end()


def _typed(value: str, schema: Mapping[str, Any], name: str) -> Any:
    properties = schema.get("properties")
    wanted = properties.get(name) if isinstance(properties, dict) else None
    if isinstance(wanted, dict):
        choices = [wanted, *wanted.get("anyOf", ())]
        kinds = str([choice.get("type") for choice in choices if isinstance(choice, dict)])
        if "string" in kinds and not ("null" in kinds and value in ("null", "None")):
            return value
    try:
        return _value(value)
    except (ValueError, SyntaxError):
        return value


def _from_gemma(text: str) -> str:
    """Gemma writes `call:name{key:<|"|>value<|"|>}`, which is JSON but for its quotes."""
    if not re.match(r"(?:<[^<>]*>)?\s*call:", text):
        return text
    return "".join(
        json.dumps(part) if index % 2 else re.sub(r"(?<=[{,])\s*+([\w-]+):", r'"\1":', part)
        for index, part in enumerate(_GEMMA_QUOTE.split(text))
    )
