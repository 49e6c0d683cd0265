"""Request bodies as the engine's specs and commands."""

import re
from contextlib import suppress
from typing import Any, Literal
from urllib.parse import unquote

from stayline.protocol import commands
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.fields import Language
from stayline.protocol.llm_settings import instructions_from
from stayline.protocol.presets import PRESETS
from stayline.protocol.specs import AgentSpec, PastMessage, Role, SessionSpec
from stayline.server.dialects.agora import conversation, mllm, stand_ins
from stayline.server.dialects.agora.tools import tool_settings
from stayline.server.dialects.agora.vendors import speech_provider, think_options, think_provider
from stayline.server.dialects.fields import Fields, given

_MAX_DURATION_S = 72 * 3_600
_UNASKED_LANGUAGE = "en-US"
_SPEECH_BLOCKS: dict[Role, str] = {"listen": "asr", "speak": "tts"}
# What the official client sends unasked, and what describes how Stayline works anyway.
_NO_NEWS = {
    "parameters.audio_scenario": "default",
    "advanced_features.enable_mllm": False,
    "llm.input_modalities": ["text"],
    "llm.output_modalities": ["text"],
}


def session(body: Fields) -> SessionSpec:
    name, properties = body.require("name", str), _properties(body)
    speech_to_speech = mllm.is_enabled(properties)
    for field, value in _NO_NEWS.items():
        properties.allow(field, value)
    presets = SessionSpec.model_validate({"preset": body.take("preset", str) or ""}).preset
    pipeline = body.take("pipeline_id", str) or None
    vendors = {role: vendor for role, vendor, _ in (PRESETS[p] for p in presets if p in PRESETS)}
    if speech_to_speech:
        (agent, history), replaced = _model_agent(properties, pipeline), {}
    else:
        for role, block in _SPEECH_BLOCKS.items():
            if vendor := properties.take(f"{block}.vendor", str):
                vendors[role] = vendor
        replaced = stand_ins.needed(vendors)
        agent, history = _agent(properties, pipeline, vendors), []
    return SessionSpec(
        name=name,
        channel=properties.require("channel", str),
        agent=agent,
        history=history,
        preset=stand_ins.presets_left(presets, replaced),
        metadata=stand_ins.as_metadata(replaced),
        max_duration=_MAX_DURATION_S,
        **given(
            agent_uid=properties.take("agent_rtc_uid", str),
            remote_uids=properties.take("remote_rtc_uids", list[str]),
            labels=properties.take("labels", dict[str, str]),
            idle_timeout=properties.take("idle_timeout", float),
            variables=properties.take("llm.template_variables", dict[str, str]),
        ),
    )


def say(body: Fields) -> commands.Say:
    return commands.Say(
        text=body.require("text", str),
        **given(
            priority=body.take("priority", str), interruptable=body.take("interruptable", bool)
        ),
    )


def think(body: Fields) -> commands.Think:
    def action(state: str, kind: Any) -> Any:
        return body.take(f"on_{state}_action", kind)

    return commands.Think(
        text=body.require("text", str),
        on_listening=action("listening", Literal[commands.WhenBusy, "inject"]) or "interrupt",
        on_thinking=action("thinking", commands.WhenBusy) or "interrupt",
        on_speaking=action("speaking", commands.WhenBusy) or "ignore",
        **given(
            interruptable=body.take("interruptable", bool),
            metadata=body.take("metadata", dict[str, Any]),
        ),
    )


def update(body: Fields, thinker: str | None) -> commands.Update:
    """`thinker` is the vendor of the agent's language model, if it has one."""
    properties = _properties(body)
    llm = properties.block("llm")
    instructions = _instructions(llm)
    params = llm.take("params", dict[str, Any]) if thinker else None
    if instructions is None:
        instructions = properties.take("mllm.params.instructions", str)
    changes = given(instructions=instructions) | conversation.settings(properties)
    return commands.Update(
        agent=AgentSpec(**changes) if changes else None,
        options={} if params is None else {"think": think_options(params, thinker or "")},
    )


def farewell_seconds(body: Fields, current: float = 0) -> float:
    return conversation.farewell_seconds(_properties(body), current)


def ignored(body: Fields) -> list[str]:
    """Call once the body has been translated."""
    return sorted(name.removeprefix("properties.") for name in body.unread())


def _properties(body: Fields) -> Fields:
    properties = body.block("properties")
    properties.take("token", str)  # It admits the agent to Agora's network, and is always sent.
    return properties


def _model_agent(properties: Fields, pipeline: str | None) -> tuple[AgentSpec, list[PastMessage]]:
    fields, history = mllm.settings(properties)
    shared = given(extends=pipeline, language=_language(properties, pipeline))
    return AgentSpec(**shared | conversation.settings(properties) | fields), history


def _agent(properties: Fields, pipeline: str | None, vendors: dict[Role, str]) -> AgentSpec:
    llm, replaced = properties.block("llm"), stand_ins.needed(vendors)
    spoken = _recognisers_language(properties) if "listen" in replaced else None
    keyterm = properties.take("asr.params.keyterm", str)
    return AgentSpec(
        **tool_settings(properties, llm),
        **conversation.settings(properties),
        **given(
            keyterms=_keyterms(keyterm) if keyterm else None,
            extends=pipeline,
            instructions=_instructions(llm),
            greeting=llm.take("greeting_message", str),
            failure_message=llm.take("failure_message", str),
            max_history=llm.take("max_history", int),
            language=_language(properties, pipeline, spoken),
            listen=speech_provider("listen", properties.block("asr"), vendors.get("listen")),
            think=think_provider(llm, inherits=bool(pipeline) and "think" not in vendors),
            speak=speech_provider("speak", properties.block("tts"), vendors.get("speak")),
        ),
    )


def _instructions(llm: Fields) -> str | None:
    messages = llm.take("system_messages", list[dict[str, Any]])
    return None if messages is None else instructions_from([_plain(each) for each in messages])


def _plain(message: dict[str, Any]) -> dict[str, Any]:
    """Gemini's messages hold `parts` in place of `content`."""
    parts = message.get("parts")
    if not isinstance(parts, list):
        return message
    texts = [str(part.get("text", "")) for part in parts if isinstance(part, dict)]
    return {"content": "\n".join(texts), **message}


def _keyterms(keyterm: str) -> list[str]:
    """Agora has one string, which may be written as it would be in Deepgram's query."""
    terms = (term.strip() for term in re.split(",|&keyterm=", unquote(keyterm)))
    return [term for term in terms if term]


def _recognisers_language(properties: Fields) -> str | None:
    """For its stand-in. A word of the vendor's own, such as `auto`, names no language."""
    kind: Any = Language
    for name in ("language", "language_code"):
        with suppress(InvalidRequest):
            if language := properties.take(f"asr.params.{name}", kind):
                return str(language)
    return None


def _language(properties: Fields, pipeline: str | None, spoken: str | None = None) -> str | None:
    """The client's default cannot be told from a choice, so a named agent's language beats it."""
    named = [properties.take(f"{block}.language", str) for block in ("asr", "turn_detection")]
    chosen = next((name for name in named if name and name != _UNASKED_LANGUAGE), spoken)
    return chosen or (_UNASKED_LANGUAGE if any(named) and not pipeline else None)
