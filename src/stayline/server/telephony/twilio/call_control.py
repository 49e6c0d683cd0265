"""What Twilio is to do next with a call. Its session alone says, so any worker knows."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from xml.etree.ElementTree import Element

from pydantic import BaseModel

from stayline.config.log import log
from stayline.engine.engine import Engine
from stayline.protocol import commands
from stayline.protocol.errors import Forbidden, NotFound, StaylineError, WrongState
from stayline.protocol.phone import UNANSWERED, Leg, LineStatus, PhoneLine
from stayline.protocol.principal import Principal
from stayline.protocol.specs import AgentSpec
from stayline.protocol.views import SessionInfo
from stayline.server.telephony.sessions import report_status, session_spec
from stayline.server.telephony.twilio import urls
from stayline.server.telephony.twilio.carrier import ON_TRIAL, Twilio
from stayline.server.telephony.twilio.twiml import say, verb

Form = Mapping[str, str]
_START_S = 4  # Twilio waits 15 s, of which a hook may take 10. A longer start goes on meanwhile.
_ACCOUNT_S = 2  # The caller is waiting for the fallback meanwhile.
_HELD_MS = 3_000
_TOKEN_S = 60
_MOST_TRIES = 5
_TRIES_FOR_ROOM = 3
_SERVER_FAILURES = ("store_failed", "caller_lost")
_APOLOGIES = {
    "en": "Sorry, we cannot take your call just now. Please try again later.",
    "es": "Lo sentimos, no podemos atender su llamada. Inténtelo de nuevo más tarde.",
}


class Attempt(BaseModel):
    """The last stream, as its TwiML's redirect gives it back: when, and how many have failed."""

    seq: int = 0
    at_ms: int = 0
    tries: int = 0


class CallControl:
    def __init__(self, engine: Engine, twilio: Twilio) -> None:
        self._engine, self._twilio, self._settings = engine, twilio, twilio.settings
        key_id = engine.key_id(twilio.settings.key)
        self._who = Principal("operator", twilio.settings.project, key_id=key_id)

    async def answer(self, form: Form) -> list[Element]:
        """The call's id gives its session's, so a webhook that is sent again finds the same one."""
        engine, dialled = self._engine, form.get("To", "")
        if not (agent := self._settings.numbers.get(dialled)):
            log.warning(f"A call came for {dialled[:32]}. Give it an agent in [twilio] numbers")
            return self.fall_back(form)
        line = PhoneLine(
            direction="inbound",
            caller_number=form.get("From", "")[:256],
            own_number=dialled,
            call_id=form.get("CallSid", "")[:256],
        )
        session_id = engine.session_id_for(f"twilio {line.call_id}")
        try:
            with suppress(NotFound):
                return await self.go_on(await engine.info(self._who, session_id), form)
            engine.spend_request(self._who)
            info = await engine.create(self._who, session_spec(line, agent), session_id=session_id)
            return await self.go_on(info, form)
        except Forbidden:
            return [verb("Reject")]
        except StaylineError as error:
            log.warning(f"A call was not taken: {error}", call=line.call_id)
            return self.fall_back(form, engine.config.resolve(AgentSpec(extends=agent)).language)

    async def next(self, session_id: str, form: Form, last: Attempt) -> list[Element]:
        """The stream has closed, or a call that we made has been answered."""
        try:
            return await self._next(session_id, form, last)
        except NotFound:
            return [verb("Hangup")]
        except StaylineError as error:
            log.warning(f"A call cannot go on just now: {error}", session=session_id)
            if last.tries >= _MOST_TRIES:
                return self.fall_back(form)
            again = self._redirect(session_id, last.seq, last.tries + 1)
            return [verb("Pause", length=1), again]

    async def _next(self, session_id: str, form: Form, last: Attempt) -> list[Element]:
        info = await self._engine.info(self._who, session_id)
        if info.phone and info.phone.status in UNANSWERED:
            await self.report(session_id, "call", "answered", form)
        if form.get("CallStatus") == "completed":
            await self.report(session_id, "call", "completed", form)
            return [verb("Hangup")]
        # A stream that opens makes a record.
        held = info.last_seq > last.seq and self._engine.now_ms() - last.at_ms > _HELD_MS
        tries = 0 if held else last.tries + 1
        if tries > _MOST_TRIES and info.status in ("starting", "running"):
            url = urls.stream_url(self._engine.config)
            log.error(f"Twilio cannot hold {url}. {await self._why_no_stream()}")
            await self.report(session_id, "call", "failed", form)
            return self.fall_back(form, _language(info))
        waits = tries > 1 and not _seeks_room(info, tries)
        return [*[verb("Pause", length=1)] * waits, *await self.go_on(info, form, tries)]

    async def _why_no_stream(self) -> str:
        proxy = "Check the proxy, which has to carry WebSockets"
        try:
            async with asyncio.timeout(_ACCOUNT_S):
                on_trial = await self._twilio.is_trial()
        except (StaylineError, TimeoutError):
            return f"{proxy}, and the account. {ON_TRIAL}"
        return ON_TRIAL if on_trial else proxy

    async def summary(self, session_id: str) -> list[Element]:
        """For whoever has answered a transfer, before the caller is put through."""
        info = await self._engine.info(self._who, session_id)
        transfer = info.phone and info.phone.transfer
        return [say(transfer.summary, _language(info))] if transfer and transfer.summary else []

    async def dialled(self, session_id: str, form: Form) -> list[Element]:
        """One who hangs up during the summary has `completed` a call that was never bridged."""
        status = Twilio.statuses.get(form.get("DialCallStatus", ""), "failed")
        if status == "completed" and form.get("DialBridged") == "false":
            status = "no_answer"
        if status != "completed":
            gone = form.get("CallStatus") == "completed"
            status = "canceled" if gone else "no_answer" if status == "canceled" else status
        await self.report(session_id, "transfer", status, {"CallSid": form.get("DialCallSid", "")})
        return await self.next(session_id, form, Attempt())

    async def report(self, session_id: str, leg: Leg, status: LineStatus, form: Form) -> None:
        call_id = form.get("CallSid", "")
        await report_status(self._engine, self._who, session_id, leg, status, call_id)

    async def go_on(self, info: SessionInfo, form: Form, tries: int = 0) -> list[Element]:
        engine, config = self._engine, self._engine.config
        if info.status == "idle":
            with suppress(TimeoutError, WrongState):
                async with asyncio.timeout(_START_S):
                    await engine.execute(self._who, info.id, commands.Start())
        elif info.status == "error" or info.reason in _SERVER_FAILURES:
            return self.fall_back(form, _language(info))
        elif info.status in ("stopping", "stopped"):
            return [verb("Hangup")]
        elif info.phone and (transfer := info.phone.transfer):
            summary_url = urls.call_url(config, info.id, "summary") if transfer.summary else None
            dial = verb(
                "Dial",
                verb("Number", transfer.number, url=summary_url),
                action=urls.call_url(config, info.id, "dialled"),
                timeout=transfer.timeout,
                callerId=_caller_id(form),
                answerOnBridge="true",
            )
            await self.report(info.id, "transfer", "dialling", {})
            return [dial]
        token = (await engine.caller_token(self._who, info.id, _TOKEN_S)).token
        # A stream's URL can have no query, so the token comes in its first message.
        given = {"token": token, "seeks_room": "yes" if _seeks_room(info, tries) else "no"}
        parameters = (verb("Parameter", name=name, value=value) for name, value in given.items())
        stream = verb("Stream", *parameters, url=urls.stream_url(config))
        return [verb("Connect", stream), self._redirect(info.id, info.last_seq, tries)]

    def _redirect(self, session_id: str, seq: int, tries: int) -> Element:
        attempt = Attempt(seq=seq, at_ms=self._engine.now_ms(), tries=tries)
        return verb(
            "Redirect", urls.call_url(self._engine.config, session_id, "next", **dict(attempt))
        )

    def fall_back(self, form: Form, language: str = "en") -> list[Element]:
        if number := self._settings.fallback_number:
            return [verb("Dial", verb("Number", number), callerId=_caller_id(form))]
        known = language if language[:2].lower() in _APOLOGIES else "en"
        return [say(_APOLOGIES[known[:2].lower()], known), verb("Hangup")]


def _seeks_room(info: SessionInfo, tries: int) -> bool:
    """A call lives where its stream lands. At first, a full worker has it try for another."""
    return not info.turn_count and tries < _TRIES_FOR_ROOM


def _language(info: SessionInfo) -> str:
    return str(info.agent.get("language", "en"))


def _caller_id(form: Form) -> str | None:
    """By default it is the caller's, and carriers refuse one that is withheld (error 13214)."""
    if form.get("Direction", "inbound") != "inbound":
        return form.get("From")
    return None if re.fullmatch(r"\+\d{10,15}", form.get("From", "")) else form.get("To")
