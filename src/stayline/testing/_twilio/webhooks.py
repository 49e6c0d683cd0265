"""The signed requests that an account makes. They reach only loopback."""

import base64
import hmac
from collections.abc import Mapping
from urllib.parse import parse_qs, urlsplit

import httpx2

from stayline.net.addresses import is_loopback
from stayline.protocol.errors import InvalidRequest

_WEBHOOK_S = 15


class Webhooks:
    def __init__(self, auth_token: str) -> None:
        self._auth_token = auth_token
        self.tunnels: dict[str, str] = {}

    def on_loopback(self, url: str) -> str:
        secure = url.replace("ws", "http", 1) if url.startswith("ws") else url
        for public, server in self.tunnels.items():
            if secure.startswith(f"{public}/"):
                secure = server + secure.removeprefix(public)
        if not is_loopback(urlsplit(secure).hostname or ""):
            raise InvalidRequest(f"{url} is not on loopback. Call tunnel(public_url, server_url).")
        return secure

    async def post(self, url: str, form: Mapping[str, str]) -> bytes:
        """The URL's fragment says how often to try again, and is neither sent nor signed."""
        url, _, overrides = url.partition("#")
        retries = int(parse_qs(overrides).get("rc", ["1"])[0])
        signed = url + "".join(name + form[name] for name in sorted(form))
        digest = hmac.digest(self._auth_token.encode(), signed.encode(), "sha1")
        headers = {"X-Twilio-Signature": base64.b64encode(digest).decode()}
        async with httpx2.AsyncClient(trust_env=False, verify=False, timeout=_WEBHOOK_S) as client:
            while True:
                try:
                    answer = await client.post(self.on_loopback(url), data=form, headers=headers)
                    return answer.raise_for_status().content
                except httpx2.HTTPError as error:
                    refused = isinstance(error, httpx2.HTTPStatusError)
                    if (retries := retries - 1) < 0 or (refused and answer.status_code < 500):
                        raise
