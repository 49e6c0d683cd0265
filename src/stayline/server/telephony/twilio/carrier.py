"""Twilio as a `Carrier`: its REST API, and its statuses."""

import asyncio
from collections.abc import Mapping
from typing import ClassVar

import httpx2

from stayline.config.settings import Config
from stayline.net.outbound import Outbound
from stayline.protocol.errors import ProviderError, Unavailable
from stayline.protocol.phone import LineStatus, PhoneLine
from stayline.server.telephony.twilio import urls

# https://www.twilio.com/docs/usage/trials/try-out-voice, under "Blocked verbs"
ON_TRIAL = "A trial account can neither stream nor transfer a call. Upgrade it in Twilio's console"
_REQUEST_S = 15
_Form = dict[str, str | list[str]]


class Twilio:
    name: ClassVar[str] = "twilio"
    statuses: ClassVar[Mapping[str, LineStatus]] = {
        "queued": "dialling",
        "initiated": "dialling",
        "ringing": "ringing",
        "in-progress": "answered",
        "completed": "completed",
        "busy": "busy",
        "no-answer": "no_answer",
        "failed": "failed",
        "canceled": "canceled",
    }

    def __init__(self, config: Config, outbound: Outbound) -> None:
        assert config.twilio
        self.settings, self._config, self._outbound = config.twilio, config, outbound

    async def place(self, session_id: str, line: PhoneLine, ring_s: int) -> str:
        form: _Form = {
            "To": line.caller_number,
            "From": line.own_number,
            "Timeout": str(ring_s),
            "Url": urls.call_url(self._config, session_id, "next"),
            "StatusCallback": urls.call_url(self._config, session_id, "status"),
            "StatusCallbackEvent": ["ringing", "answered", "completed"],
        }
        return await self._ask("/Calls", form, "sid")

    async def cancel(self, call_id: str) -> None:
        await self._ask(f"/Calls/{call_id}", {"Status": "canceled"}, "sid")

    def setup_advice(self) -> list[str]:
        url = urls.voice_url(self._config)
        advice = [
            f"give Twilio this as each number's voice webhook, by POST: {url}",
            "the account must be an upgraded one, since a trial cannot stream",
        ]
        if not url.startswith("https"):
            advice.append("Twilio opens streams only over TLS: public_url has to begin with https")
        return advice

    async def check_account(self) -> str:
        if await self.is_trial():
            raise Unavailable(f"it is a trial. {ON_TRIAL}.")
        return "Twilio takes the token, and the account is upgraded"

    async def is_trial(self) -> bool:
        return await self._ask("", None, "type") == "Trial"

    async def _ask(self, path: str, form: _Form | None, wanted: str) -> str:
        sid, token = self.settings.account_sid, self.settings.auth_token.get_secret_value()
        url = f"{self.settings.base_url}/2010-04-01/Accounts/{sid}{path}.json"
        method, asked = ("POST", "call") if form else ("GET", "request")
        try:
            async with asyncio.timeout(_REQUEST_S):
                answer = await self._outbound.http.request(
                    method, url, data=form, auth=(sid, token)
                )
            body = answer.json()
            if answer.is_success:
                return str(body[wanted])
            said = f"{body.get('message')} (error {body.get('code')})".replace(token, "...")
        except (httpx2.HTTPError, TimeoutError, OSError, ValueError, LookupError, AttributeError):
            raise ProviderError("Twilio did not answer as it should. Check its status.") from None
        fix = ". Check account_sid and auth_token in [twilio]." if answer.status_code == 401 else ""
        raise ProviderError(f"Twilio refused the {asked}: {said[:500]}{fix}")
