"""The `listen`, `think` and `speak` sections, as Settings and the updates both give them."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from stayline.protocol.base import explain
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.specs import AgentSpec, ProviderSpec, Role, ToolSpec
from stayline.server.dialects.deepgram.vendors import provider_for
from stayline.server.dialects.fields import Fields, given
from stayline.text.template import literal

_CHARS_PER_MESSAGE = 100
_WHOLE_HISTORY = 100_000
_ANY_LISTENERS = {"type", "keyterms", "language"}


@dataclass(slots=True)
class Sections:
    """Each method returns keys of an `AgentSpec`. `own` is the agent that fills the gaps."""

    own: AgentSpec
    opts_out: bool = False
    ignored: list[str] = field(default_factory=list)
    _listener: dict[str, Any] = field(default_factory=dict)

    def listen(self, holder: Fields) -> dict[str, Any]:
        """Laid over the last provider given, less its language hints and what no longer fits."""
        section = holder.block("listen")
        update = given(**(section.take("provider", dict[str, Any]) or {}))
        kept = {name: v for name, v in self._listener.items() if name != "language_hints"}
        if "model" in update and _is_flux(update) != _is_flux(kept):
            kept = {name: kept[name] for name in kept.keys() & _ANY_LISTENERS}
        merged = kept | update
        entry = Fields({"provider": merged}, section.name(""))
        keyterms = entry.take("provider.keyterms", list[str])
        keys = given(keyterms=keyterms) | self._stage("listen", [entry])
        self._listener = merged
        return keys

    def think(self, holder: Fields) -> dict[str, Any]:
        """All entries of a fallback list share the first prompt and functions that it holds.

        Deepgram fills no {{name}} in a prompt, so its braces reach the model as they are.
        """
        entries, keys = _entries(holder, "think"), dict[str, Any]()
        for entry in entries:
            for name, key, value in (
                ("prompt", "instructions", literal(entry.take("prompt", str) or "") or None),
                ("functions", "tools", self._tools(entry) or None),
                ("context_length", "max_history", _max_history(entry)),
            ):
                if value is not None and keys.setdefault(key, value) != value:
                    self.ignored.append(entry.name(name))
        return keys | self._stage("think", entries)

    def speak(self, holder: Fields) -> dict[str, Any]:
        keys = self._stage("speak", _entries(holder, "speak"))
        if self._listener.get("language") not in (None, "multi"):
            keys.pop("language", None)  # The listener's comes first.
        return keys

    def _stage(self, role: Role, entries: list[Fields]) -> dict[str, Any]:
        """The stage is left out if it is only the server's own."""
        keys: dict[str, Any] = {}
        named: list[ProviderSpec | None] = []
        for entry in entries:
            language = None if role == "think" else _language(entry.block("provider"))
            if language and language != "multi":
                keys.setdefault("language", language)
            spec = provider_for(role, entry, language, self.ignored)
            if spec and spec.provider == "deepgram" and self.opts_out:
                spec = spec.model_copy(update={"extra": {"mip_opt_out": True}})
            named.append(spec)
            self.ignored += entry.unread()
        if any(named):
            own = getattr(self.own, role) or [ProviderSpec(provider="local")]
            keys[role] = [each for spec in named for each in ([spec] if spec else own)]
        return keys

    def _tools(self, entry: Fields) -> list[ToolSpec]:
        tools = []
        for function in listed(entry, "functions"):
            function.take("defer_until_eot", bool)  # No call starts before the turn has ended.
            endpoint = function.block("endpoint")
            http = given(
                url=endpoint.take("url", str) or None,
                method=endpoint.take("method", str) or None,
                headers=endpoint.take("headers", dict[str, str]) or None,
            )
            tool = given(
                name=function.require("name", str),
                description=function.take("description", str),
                parameters=function.take("parameters", dict[str, Any]) or None,
                **({"http": http} if http else {"executor": "caller"}),
            )
            try:
                tools.append(ToolSpec.model_validate(tool))
            except ValidationError as error:
                raise InvalidRequest(function.name(explain(error))) from None
            self.ignored += function.unread()
        return tools


def listed(holder: Fields, name: str) -> list[Fields]:
    items = holder.take(name, list[dict[str, Any]]) or []
    return [Fields(item, f"{holder.name(name)}[{at}].") for at, item in enumerate(items)]


def _entries(holder: Fields, name: str) -> list[Fields]:
    """One object or a list of them. .NET wraps its list in an object, under the same name."""
    value = holder.take(name, object)
    if isinstance(value, dict) and value.get(name):
        value = value[name]
    section = Fields({name: value}, holder.name(""))
    return listed(section, name) if isinstance(value, list) else [section.block(name)]


def _is_flux(provider: dict[str, Any]) -> bool:
    return str(provider.get("model")).startswith("flux")


def _language(provider: Fields) -> str | None:
    language, code = provider.take("language", str), provider.take("language_code", str)
    return language or code


def _max_history(entry: Fields) -> int | None:
    length = entry.take("context_length", object)
    if length is None:
        return None
    if length == "max":
        return _WHOLE_HISTORY
    if not isinstance(length, int | float) or length <= 0:
        raise InvalidRequest(f"{entry.name('context_length')}: give 'max', or a positive number.")
    return max(2, int(length // _CHARS_PER_MESSAGE))
