"""The Settings message as a session, and as choices about what the client is sent."""

from dataclasses import dataclass
from typing import Any

from stayline.config.settings import Config
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.principal import Principal
from stayline.protocol.specs import AgentSpec, AudioFormat, PastMessage, SessionSpec
from stayline.server.dialects.deepgram.formats import audio_format, container_header
from stayline.server.dialects.deepgram.sections import Sections, listed
from stayline.server.dialects.fields import Fields, given

MAX_DURATION_S = 2 * 3_600
_ABANDONED_S = 60  # No client can rejoin a session that a restart has cut off.


@dataclass(frozen=True, slots=True)
class Settings:
    session: SessionSpec
    sections: Sections
    audio_in: AudioFormat
    audio_out: AudioFormat
    audio_header: bytes
    sends_history: bool
    experimental: bool
    ignored: list[str]


def read_settings(message: Fields, config: Config, who: Principal, request_id: str) -> Settings:
    chosen = message.take("agent", object)
    name = chosen if isinstance(chosen, str) else None
    block = message.block("agent") if name else Fields({"agent": chosen}).block("agent")
    tags = [*(message.take("tags", list[str]) or []), *(block.take("tags", list[str]) or [])]
    opts_out = bool(message.take("mip_opt_out", bool))

    agent, history = AgentSpec(extends=name), []
    # A guest gets the named agent as it is, and a grant gets none. Neither is told another's name.
    if who.kind == "guest" or (name and not who.controls):
        sections = Sections(AgentSpec())
    else:
        config = config if who.controls else config.for_grants()
        sections = Sections(config.resolve(agent), opts_out)
        if not name:
            agent, history = _agent(block, sections), _history(block, sections.ignored)

    output = message.block("audio").block("output")
    audio_out = audio_format(output)
    return Settings(
        session=SessionSpec(
            agent=agent,
            history=history,
            labels=dict.fromkeys(tags, "true") | {"deepgram.request_id": request_id},
            stop_on_hang_up=True,
            idle_timeout=_ABANDONED_S,
            max_duration=MAX_DURATION_S,
        ),
        sections=sections,
        audio_in=audio_format(message.block("audio").block("input")),
        audio_out=audio_out,
        audio_header=container_header(output, audio_out),
        sends_history=message.take("flags.history", bool) is not False,
        experimental=bool(message.take("experimental", bool)),
        ignored=[*message.unread(), *block.unread(), *sections.ignored],
    )


def _agent(block: Fields, sections: Sections) -> AgentSpec:
    """An agent has one language: the listener's, else the voice's, else `agent.language`."""
    block.allow("language", "multi")
    keys: dict[str, Any] = given(
        greeting=block.take("greeting", str), language=block.take("language", str) or None
    )
    keys |= sections.think(block) | sections.speak(block) | sections.listen(block)
    return AgentSpec.model_validate(keys)


def _history(block: Fields, ignored: list[str]) -> list[PastMessage]:
    history = []
    for message in listed(block.block("context"), "messages"):
        message.allow("type", "History")
        calls = listed(message, "function_calls")
        for call in calls:
            call.take("client_side", bool)
            history.append(
                PastMessage(
                    role="tool",
                    name=call.require("name", str),
                    content=call.require("response", str),
                    arguments=call.take("arguments", str) or "{}",
                    ref=call.take("id", str) or "",
                )
            )
            ignored += call.unread()
        if not calls:
            role, content = message.require("role", str), message.require("content", str)
            if role not in ("user", "assistant"):
                raise InvalidRequest(f"{message.name('role')}: give user or assistant.")
            history.append(PastMessage.model_validate({"role": role, "content": content}))
        ignored += message.unread()
    return history
