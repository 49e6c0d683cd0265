"""The account: its calls in and out, and the signed requests that it makes."""

import asyncio
import base64
import hmac
import json
import queue
import secrets
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Literal
from urllib.parse import parse_qs, urlsplit

import httpx2

from stayline.net.addresses import is_loopback
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.specs import Role
from stayline.testing._stand_in import Rejected, Request, Response, StandIn
from stayline.testing._twilio.call import Call

Person = Literal["answers", "busy", "no_answer", "hangs_up"]
_WEBHOOK_S = 15


class TwilioStandIn(StandIn):
    """Give its `base_url` to `[twilio]`. It reaches only loopback: see `tunnel`.

    `people` says what each number does when a call is put through to it. By default it answers.
    A `trial` account says that it cannot stream or dial a number, in place of doing so.
    """

    _roles: ClassVar[Mapping[str, Role]] = {"/2010-04-01/Accounts/*.json": "model"}

    def __init__(self, account_sid: str, auth_token: str, *, trial: bool = False) -> None:
        super().__init__()
        self.account_sid, self._auth_token = account_sid, auth_token
        self.trial = trial
        self.people: dict[str, Person] = {}
        self._tunnels: dict[str, str] = {}
        self._made: dict[str, Call] = {}
        self._outbound: queue.SimpleQueue[Call] = queue.SimpleQueue()

    def tunnel(self, public_url: str, server_url: str) -> None:
        """What is meant for the first goes to the second, as through a proxy."""
        self._tunnels[public_url] = server_url

    def call(self, webhook: str, *, to: str, from_number: str = "+14155550123") -> Call:
        """A call to one of the account's numbers. `async with` makes it, and then hangs up."""
        return Call(self, _sid("CA"), "inbound", from_number, to, webhook)

    async def ringing(self, timeout: float = 30) -> Call:
        """The next call that the server has made. Answer it with `async with`, or `refuse` it."""
        call = await asyncio.to_thread(self._outbound.get, timeout=timeout)
        await call._report("ringing")
        return call

    async def _respond(self, request: Request) -> Response | None:
        """The account is read with a GET, which has no role."""
        return await super()._respond(replace(request, role=self._role(request.path)))

    def _answer(self, request: Request) -> Response:
        credentials = base64.b64encode(f"{self.account_sid}:{self._auth_token}".encode()).decode()
        authorised = request.headers.get("authorization") == f"Basic {credentials}"
        account = f"/2010-04-01/Accounts/{self.account_sid}"
        if not authorised or not request.path.startswith((f"{account}/", f"{account}.")):
            raise Rejected(401, "Authenticate")
        if request.path == f"{account}.json":
            kind = "Trial" if self.trial else "Full"
            about = {"sid": self.account_sid, "status": "active", "type": kind}
            return Response([json.dumps(about).encode()])
        form = request.body
        if not request.path.endswith("/Calls.json"):
            return self._cancel(request.path.rpartition("/")[2].removesuffix(".json"), form)
        if missing := [name for name in ("To", "From", "Url") if name not in form]:
            raise Rejected(400, f"{missing[0]} is required.")
        (to,), (own,), (url,) = form["To"], form["From"], form["Url"]
        call = Call(self, _sid("CA"), "outbound-api", own, to, url)
        call._status_url = next(iter(form.get("StatusCallback", ())), None)
        call._reports = form.get("StatusCallbackEvent", ["completed"])
        self._made[call.sid] = call
        self._outbound.put(call)
        made = {"sid": call.sid, "account_sid": self.account_sid, "to": to, "from": own}
        return Response([json.dumps(made | {"status": "queued"}).encode()], status=201)

    def _cancel(self, sid: str, form: Mapping[str, list[str]]) -> Response:
        """One that has been answered goes on."""
        if not (call := self._made.get(sid)):
            raise Rejected(404, "The requested resource was not found")
        if form != {"Status": ["canceled"]}:
            raise Rejected(400, "The stand-in can only cancel a call.")
        call.ended |= not call._answered
        status = "in-progress" if call._answered else "canceled"
        return Response([json.dumps({"sid": sid, "status": status}).encode()])

    def _error(self, status: int, message: str) -> object:
        return {"code": 20003 if status == 401 else 21201, "message": message, "status": status}

    def _on_loopback(self, url: str) -> str:
        secure = url.replace("ws", "http", 1) if url.startswith("ws") else url
        for public, server in self._tunnels.items():
            if secure.startswith(f"{public}/"):
                secure = server + secure.removeprefix(public)
        if not is_loopback(urlsplit(secure).hostname or ""):
            raise InvalidRequest(f"{url} is not on loopback. Call tunnel(public_url, server_url).")
        return secure

    async def _post(self, url: str, form: Mapping[str, str]) -> bytes:
        """The URL's fragment says how often to try again, and is neither sent nor signed."""
        url, _, overrides = url.partition("#")
        retries = int(parse_qs(overrides).get("rc", ["1"])[0])
        signed = url + "".join(name + form[name] for name in sorted(form))
        digest = hmac.digest(self._auth_token.encode(), signed.encode(), "sha1")
        headers = {"X-Twilio-Signature": base64.b64encode(digest).decode()}
        async with httpx2.AsyncClient(trust_env=False, verify=False, timeout=_WEBHOOK_S) as client:
            while True:
                try:
                    answer = await client.post(self._on_loopback(url), data=form, headers=headers)
                    return answer.raise_for_status().content
                except httpx2.HTTPError as error:
                    refused = isinstance(error, httpx2.HTTPStatusError)
                    if (retries := retries - 1) < 0 or (refused and answer.status_code < 500):
                        raise


def _sid(kind: str) -> str:
    return kind + secrets.token_hex(16)
