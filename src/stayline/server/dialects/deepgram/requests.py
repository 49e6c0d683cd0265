"""The client's messages after Settings, as commands."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, Literal

from pydantic import ValidationError

from stayline.protocol import commands
from stayline.protocol.errors import InvalidRequest, StaylineError
from stayline.protocol.specs import AgentSpec
from stayline.protocol.views import SessionInfo
from stayline.server.dialects.deepgram import codes
from stayline.server.dialects.deepgram.reports import INJECTION_PREFIX, Reports
from stayline.server.dialects.deepgram.sections import Sections
from stayline.server.dialects.deepgram.wire import Fatal, Wire
from stayline.server.dialects.fields import Fields
from stayline.text.template import literal

_MAX_PROMPT_CHARS = 1_000_000
_PRIORITIES: dict[str, Literal["IGNORE", "APPEND", "INTERRUPT"]] = {
    "default": "IGNORE",
    "queue": "APPEND",
    "interrupt": "INTERRUPT",
}


class Requests:
    """A malformed message raises `Fatal`. One that is only refused leaves the call as it was."""

    def __init__(
        self,
        wire: Wire,
        sections: Sections,
        reports: Reports,
        execute: Callable[[commands.Command], Awaitable[None]],
        info: Callable[[], Awaitable[SessionInfo]],
    ) -> None:
        self._wire, self._sections, self._reports = wire, sections, reports
        self._execute, self._info = execute, info

    async def obey(self, kind: str, message: Fields) -> None:
        try:
            await self._obey(kind, message)
        except InvalidRequest as error:
            raise Fatal(codes.UNPARSABLE, f"{kind}: {error}") from None
        except ValidationError as error:
            self._refuse(kind, error)

    async def _obey(self, kind: str, message: Fields) -> None:
        match kind:
            case "KeepAlive":
                await self._try(kind, commands.KeepAlive())
            case "ForceEndTurn":
                await self._try(kind, commands.EndTurn())
            case "InjectUserMessage":
                await self._try(kind, _think(message, greeted=self._reports.greeted))
            case "InjectAgentMessage" if message.take("is_dynamic", bool):
                self._refuse(kind, InvalidRequest("is_dynamic needs think_live, which is absent."))
            case "InjectAgentMessage":
                await self._try(kind, _say(message))
            case "FunctionCallResponse":
                if result := self._reports.functions.answer(message):
                    await self._try(kind, result)
            case "UpdatePrompt" | "UpdateListen" | "UpdateThink" | "UpdateSpeak":
                await self._update(kind, message)
            case "UpdateThink_Live" | "__customToThinkProvider":
                self._refuse(kind, InvalidRequest("Stayline does not serve this message."))
            case _:
                raise InvalidRequest("there is no message of this type.")

    async def _try(self, kind: str, command: commands.Command) -> None:
        try:
            await self._execute(command)
        except StaylineError as error:
            self._refuse(kind, error)

    def _refuse(self, kind: str, error: Exception) -> None:
        if kind == "InjectAgentMessage":
            self._wire.send("InjectionRefused", message=codes.describe(error))
        else:
            self._wire.warn("MESSAGE_REFUSED", f"{kind}: {codes.describe(error)}")

    async def _update(self, kind: str, message: Fields) -> None:
        part = kind.removeprefix("Update")
        change = Fields({part.lower(): message.require(part.lower(), object)})
        sections = replace(self._sections, ignored=[])  # Kept only if the update succeeds.
        try:
            agent = AgentSpec.model_validate(await self._changes(part, change, sections))
            await self._execute(commands.Update(agent=agent))
        except (StaylineError, ValidationError) as error:
            self._wire.warn(codes.INVALID_SETTINGS, f"{kind}: {codes.describe(error)}")
            return
        self._sections = sections
        self._wire.send(f"{part}Updated")
        if ignored := [*sections.ignored, *change.unread(), *message.unread()]:
            self._wire.warn(codes.IGNORED, codes.ignored(ignored))

    async def _changes(self, part: str, change: Fields, sections: Sections) -> dict[str, Any]:
        own = sections.own
        if part == "Listen":
            return {"listen": own.listen} | sections.listen(change)
        if part == "Speak":
            return {"speak": own.speak} | sections.speak(change)
        if part == "Think":
            reset = {name: getattr(own, name) for name in ("think", "instructions", "max_history")}
            return reset | {"tools": []} | sections.think(change)
        addition = literal(change.require("prompt", str))
        prompt = f"{(await self._info()).agent['instructions']}\n{addition}"
        if len(prompt) > _MAX_PROMPT_CHARS:
            raise InvalidRequest("the prompt has grown too long. Replace it with UpdateThink.")
        return {"instructions": prompt}


def _think(message: Fields, *, greeted: bool) -> commands.Think:
    """Clients send text as soon as they have connected, and still expect the whole greeting."""
    return commands.Think(
        text=message.require("content", str),
        on_listening="inject",
        on_speaking="interrupt" if greeted else "append",
    )


def _say(message: Fields) -> commands.Say:
    text = message.take("content", str) or message.require("message", str)
    behavior = message.take("behavior", str) or "default"
    if behavior not in _PRIORITIES:
        raise InvalidRequest(f"behavior must be one of {', '.join(_PRIORITIES)}.")
    return commands.Say(
        id=INJECTION_PREFIX + secrets.token_hex(8),
        text=text,
        priority=_PRIORITIES[behavior],
        unless_user_speaking=behavior != "interrupt",
    )
