"""Twilio's REST API: calls, and the account."""

import asyncio

import httpx2

from stayline.config.settings import TwilioSettings
from stayline.net.outbound import Outbound
from stayline.protocol.errors import ProviderError

# https://www.twilio.com/docs/usage/trials/try-out-voice, under "Blocked verbs"
ON_TRIAL = "A trial account can neither stream nor transfer a call. Upgrade it in Twilio's console"
_REQUEST_S = 15
Fields = dict[str, str | list[str]]


async def post(outbound: Outbound, settings: TwilioSettings, resource: str, form: Fields) -> str:
    """Returns the call's id. It is never tried again, as that could ring someone twice."""
    return await _ask(outbound, settings, f"/{resource}", form, "sid")


async def is_trial(outbound: Outbound, settings: TwilioSettings) -> bool:
    return await _ask(outbound, settings, "", None, "type") == "Trial"


async def _ask(
    outbound: Outbound, settings: TwilioSettings, path: str, form: Fields | None, wanted: str
) -> str:
    sid, token = settings.account_sid, settings.auth_token.get_secret_value()
    url = f"{settings.base_url}/2010-04-01/Accounts/{sid}{path}.json"
    method, asked = ("POST", "call") if form else ("GET", "request")
    try:
        async with asyncio.timeout(_REQUEST_S):
            response = await outbound.http.request(method, url, data=form, auth=(sid, token))
        body = response.json()
        if response.is_success:
            return str(body[wanted])
        said = f"{body.get('message')} (error {body.get('code')})".replace(token, "...")
    except (httpx2.HTTPError, TimeoutError, OSError, ValueError, LookupError, AttributeError):
        raise ProviderError("Twilio did not answer as it should. Check its status.") from None
    fix = ". Check account_sid and auth_token in [twilio]." if response.status_code == 401 else ""
    raise ProviderError(f"Twilio refused the {asked}: {said[:500]}{fix}")
