"""Twilio's webhooks, each of which must carry its signature, and the route that makes a call."""

import hmac
from typing import Annotated
from xml.etree.ElementTree import Element

from fastapi import APIRouter, Depends, Query, Request, Response

from stayline.config.settings import TwilioSettings
from stayline.engine.base.peers import Json
from stayline.engine.engine import Engine
from stayline.protocol.errors import Forbidden, NotFound
from stayline.protocol.phone import CallRequest
from stayline.protocol.views import SessionInfo
from stayline.server.http.message_limits import parse_form
from stayline.server.http.requests import ERRORS, JsonRoute, TheEngine, Who
from stayline.server.telephony.twilio import dialling, twiml, urls
from stayline.server.telephony.twilio.switchboard import STATUSES, Attempt, Form, Switchboard

_NEW_CALL = "phone call"


async def _settings(engine: TheEngine) -> TwilioSettings:
    if not engine.config.twilio:
        raise NotFound("This server has no phone line. Add [twilio] to its config file.")
    return engine.config.twilio


Settings = Annotated[TwilioSettings, Depends(_settings)]


async def _signed_form(request: Request, engine: TheEngine, settings: Settings) -> Form:
    """Checked against `public_url`, since a proxy changes the scheme and the host."""
    form = await parse_form(await request.body())
    query = request.scope["query_string"].decode(errors="replace")
    target = request.scope["path"] + (f"?{query}" if query else "")
    given = request.headers.get("X-Twilio-Signature", "").encode()
    token = settings.auth_token.get_secret_value()
    signatures = (urls.signature(token, url, form) for url in urls.as_signed(engine.config, target))
    if not any(hmac.compare_digest(given, each.encode()) for each in signatures):
        raise Forbidden(
            "This request is not signed by Twilio. Check [twilio] auth_token, and that public_url "
            "is how the URL given to Twilio begins."
        )
    return dict(form)


async def _switchboard(engine: TheEngine, settings: Settings) -> Switchboard:
    return Switchboard(engine, settings)


Signed = Annotated[Form, Depends(_signed_form)]
Board = Annotated[Switchboard, Depends(_switchboard)]
router = APIRouter(prefix="/twilio", dependencies=[Depends(_signed_form)], include_in_schema=False)
calls_router = APIRouter(prefix="/api/v1", route_class=JsonRoute, responses=ERRORS)


def take_overflow(engine: Engine) -> None:
    """From now on, answers the calls that other workers have no room for."""

    async def take(form: Json) -> Json:
        verbs = await Switchboard(engine, await _settings(engine)).answer(form)
        return {"twiml": twiml.document(*verbs).decode()}

    engine.accept_overflow(_NEW_CALL, take)


def _answer(verbs: list[Element]) -> Response:
    return Response(twiml.document(*verbs), media_type="text/xml")


@router.post("/voice")
async def voice(engine: TheEngine, board: Board, form: Signed) -> Response:
    if taken := await engine.pass_overflow(_NEW_CALL, dict(form)):
        return Response(taken["twiml"], media_type="text/xml")
    return _answer(await board.answer(form))


@router.post("/calls/{session_id}/next")
async def go_on(
    board: Board, form: Signed, session_id: str, last: Annotated[Attempt, Query()]
) -> Response:
    return _answer(await board.next(session_id, form, last))


@router.post("/calls/{session_id}/summary")
async def summary(board: Board, session_id: str) -> Response:
    return _answer(await board.summary(session_id))


@router.post("/calls/{session_id}/dialled")
async def dialled(board: Board, form: Signed, session_id: str) -> Response:
    return _answer(await board.dialled(session_id, form))


@router.post("/calls/{session_id}/status", status_code=204)
async def status(board: Board, form: Signed, session_id: str) -> None:
    if known := STATUSES.get(form.get("CallStatus", "")):
        await board.tell(session_id, "call", known, form)


@calls_router.post("/calls", status_code=201)
async def create_call(
    engine: TheEngine, who: Who, settings: Settings, request: Request, call: CallRequest
) -> SessionInfo:
    """Rings a number. The session's `phone.status` then says whether it was answered."""
    who = await engine.authorize_dialling(who, settings.project, "twilio")
    return await dialling.place(engine, settings, request.app.state.ringing, who, call)
