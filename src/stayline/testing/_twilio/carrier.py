"""The account: its calls in and out."""

import asyncio
import base64
import json
import queue
import secrets
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from stayline.protocol.specs import Role
from stayline.testing._stand_in import Rejected, Request, Response, StandIn
from stayline.testing._twilio.call import Call, Person
from stayline.testing._twilio.webhooks import Webhooks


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
        self._webhooks = Webhooks(auth_token)
        self._made: dict[str, Call] = {}
        self._outbound: queue.SimpleQueue[Call] = queue.SimpleQueue()

    def tunnel(self, public_url: str, server_url: str) -> None:
        """What is meant for the first goes to the second, as through a proxy."""
        self._webhooks.tunnels[public_url] = server_url

    def call(self, webhook: str, *, to: str, from_number: str = "+14155550123") -> Call:
        """A call to one of the account's numbers. `async with` makes it, and then hangs up."""
        return Call(self, self._webhooks, _sid("CA"), "inbound", from_number, to, webhook)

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
        call = Call(self, self._webhooks, _sid("CA"), "outbound-api", own, to, url)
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


def _sid(kind: str) -> str:
    return kind + secrets.token_hex(16)
