"""Twilio's webhooks, each of which must carry its signature."""

import hmac
from typing import Annotated, Any
from xml.etree.ElementTree import Element

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response

from stayline.config.settings import NO_CARRIER
from stayline.protocol.errors import Forbidden, NotFound
from stayline.server.http.message_limits import parse_form
from stayline.server.http.requests import TheEngine
from stayline.server.telephony.carrier import TheCarrier
from stayline.server.telephony.twilio import twiml, urls
from stayline.server.telephony.twilio.call_control import Attempt, CallControl, Form
from stayline.server.telephony.twilio.carrier import Twilio

_NEW_CALL = "phone call"


async def _twilio(carrier: TheCarrier) -> Twilio:
    if not isinstance(carrier, Twilio):
        raise NotFound(NO_CARRIER)
    return carrier


TheTwilio = Annotated[Twilio, Depends(_twilio)]


async def _signed_form(request: Request, engine: TheEngine, twilio: TheTwilio) -> Form:
    """Checked against `public_url`, since a proxy changes the scheme and the host."""
    form = await parse_form(await request.body())
    query = request.scope["query_string"].decode(errors="replace")
    target = request.scope["path"] + (f"?{query}" if query else "")
    given = request.headers.get("X-Twilio-Signature", "").encode()
    token = twilio.settings.auth_token.get_secret_value()
    signatures = (urls.signature(token, url, form) for url in urls.as_signed(engine.config, target))
    if not any(hmac.compare_digest(given, each.encode()) for each in signatures):
        raise Forbidden(
            "This request is not signed by Twilio. Check [twilio] auth_token, and that public_url "
            "is how the URL given to Twilio begins."
        )
    return dict(form)


async def _call_control(engine: TheEngine, twilio: TheTwilio) -> CallControl:
    return CallControl(engine, twilio)


Signed = Annotated[Form, Depends(_signed_form)]
Control = Annotated[CallControl, Depends(_call_control)]
router = APIRouter(prefix="/twilio", dependencies=[Depends(_signed_form)], include_in_schema=False)


def accept_overflow(app: FastAPI) -> None:
    """From now on, answers the calls that other workers have no room for."""

    async def take(form: dict[str, Any]) -> dict[str, Any]:
        verbs = await CallControl(app.state.engine, await _twilio(app.state.carrier)).answer(form)
        return {"twiml": twiml.document(*verbs).decode()}

    app.state.engine.accept_overflow(_NEW_CALL, take)


def _answer(verbs: list[Element]) -> Response:
    return Response(twiml.document(*verbs), media_type="text/xml")


@router.post("/voice")
async def voice(engine: TheEngine, control: Control, form: Signed) -> Response:
    if taken := await engine.pass_overflow(_NEW_CALL, dict(form)):
        return Response(taken["twiml"], media_type="text/xml")
    return _answer(await control.answer(form))


@router.post("/calls/{session_id}/next")
async def go_on(
    control: Control, form: Signed, session_id: str, last: Annotated[Attempt, Query()]
) -> Response:
    return _answer(await control.next(session_id, form, last))


@router.post("/calls/{session_id}/summary")
async def summary(control: Control, session_id: str) -> Response:
    return _answer(await control.summary(session_id))


@router.post("/calls/{session_id}/dialled")
async def dialled(control: Control, form: Signed, session_id: str) -> Response:
    return _answer(await control.dialled(session_id, form))


@router.post("/calls/{session_id}/status", status_code=204)
async def status(control: Control, form: Signed, session_id: str) -> None:
    if known := Twilio.statuses.get(form.get("CallStatus", "")):
        await control.report(session_id, "call", known, form)
