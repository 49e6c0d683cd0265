"""An agent's settings, checked, and the specs and commands that follow from them."""

from collections.abc import Mapping
from typing import Any

from stayline.protocol import commands
from stayline.protocol.base import did_you_mean
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.llm_settings import instructions_from, options_from
from stayline.protocol.specs import CASCADE, AgentSpec, SessionSpec, ToolSpec
from stayline.protocol.views import Message
from stayline.sdk._agent.hooks import Hooks
from stayline.sdk._agent.settings import Changes, SessionOptions
from stayline.sdk._agent.stages import STAGES, stage_specs, without_agent_settings
from stayline.sdk._agent.tools import ToolFunction, runnable
from stayline.sdk._checked import checked, refuse_unknown

_LLM_PROPERTIES = {"system_messages", "params"}


class Definition:
    """`spec` goes to the server. `functions` and `hooks` run in this process."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        given = {key: value for key, value in settings.items() if value is not None}
        for key in given.keys() & {"tools", "hooks"}:
            if not isinstance(given[key], list | tuple):
                raise InvalidRequest(f"Agent's {key} must be a list.")
            given[key] = tuple(given[key])
        if "llm" in given:
            given |= without_agent_settings(given["llm"])
        self._settings = given
        self.hooks = Hooks(given.get("hooks", ()))

        tools = [t if isinstance(t, ToolSpec) else runnable(t) for t in given.get("tools", ())]
        self.functions = {t.spec.name: t for t in tools if isinstance(t, ToolFunction)}
        fields = {key: value for key, value in given.items() if key not in (*STAGES, "hooks")}
        if "tools" in given:
            fields["tools"] = [t if isinstance(t, ToolSpec) else t.spec for t in tools]
        with checked("Agent"):
            fields |= {role: stage_specs(k, given[k]) for k, role in STAGES.items() if k in given}
            self.spec = AgentSpec.model_validate(fields)

    def changed(self, changes: Mapping[str, Any]) -> "Definition":
        settings = {**self._settings, **changes}
        falls_back = any(spec.provider == CASCADE for spec in self.spec.model)
        if changes.keys() & {"stt", "llm", "tts"} and "model" not in changes and not falls_back:
            settings.pop("model", None)
        return Definition(settings)

    def session_spec(self, options: SessionOptions) -> SessionSpec:
        refuse_unknown("create_session", options, SessionOptions)
        fields: dict[str, Any] = {k: v for k, v in options.items() if v is not None}
        own = {key: fields.pop(key) for key in ("language", "text_only") if key in fields}
        if "history" in fields:
            fields["history"] = [_as_past(each) for each in fields["history"]]
        with checked("create_session"):
            agent = AgentSpec.model_validate(own).over(self.spec)
            return SessionSpec.model_validate({**fields, "agent": agent})


def update_for(changes: dict[str, Any]) -> tuple[commands.Update, dict[str, Any]]:
    """The command that makes these changes, and those of them that are the agent's settings."""
    refuse_unknown("update", changes, Changes)
    labels, options = changes.pop("labels", None), {}
    if isinstance(llm := changes.get("llm"), Mapping) and "provider" not in llm:
        del changes["llm"]
        for name in llm.keys() - _LLM_PROPERTIES:
            raise InvalidRequest(
                f"llm has no option '{name}'. {did_you_mean(name, _LLM_PROPERTIES)}"
            )
        if llm.get("system_messages") is not None:
            changes["instructions"] = instructions_from(llm["system_messages"])
        if llm.get("params") is not None:
            options["think"] = options_from(llm["params"])
    change = Definition(changes).spec if changes else None
    command = commands.Update.model_validate(
        {"agent": change, "options": options, "labels": labels}
    )
    return command, changes


def _as_past(message: Any) -> Any:
    """Takes what `get_history` and `messages` give."""
    data: Any = message.as_data() if isinstance(message, Message) else message
    if not isinstance(data, Mapping):
        return data
    call = {
        key: value
        for key, value in (data.get("tool") or {}).items()
        if key in ("name", "arguments")
    }
    return {key: value for key, value in data.items() if key not in ("interrupted", "tool")} | call
