"""The route that places a call."""

from contextlib import suppress

from fastapi import APIRouter

from stayline.protocol import commands
from stayline.protocol.errors import ProviderError, StaylineError
from stayline.protocol.phone import CallRequest
from stayline.protocol.views import SessionInfo
from stayline.server.http.requests import ERRORS, JsonRoute, TheEngine, Who
from stayline.server.telephony import ringing
from stayline.server.telephony.carrier import TheCarrier
from stayline.server.telephony.dial_policy import outbound_line
from stayline.server.telephony.sessions import report_status, session_spec

router = APIRouter(prefix="/api/v1", route_class=JsonRoute, responses=ERRORS)


@router.post("/calls", status_code=201)
async def create_call(
    engine: TheEngine, asker: Who, carrier: TheCarrier, call: CallRequest
) -> SessionInfo:
    """Rings a number. The session's `phone.status` then says whether it was answered."""
    who = await engine.authorize_dialling(asker, carrier.settings.project, carrier.name)
    line = outbound_line(carrier, call)
    agent = call.agent or carrier.settings.numbers[line.own_number]
    session_id = (await engine.create(who, session_spec(line, agent, call))).id
    # First, so that nobody is rung by an agent that cannot talk.
    await engine.execute(who, session_id, commands.Start())
    try:
        call_id = await carrier.place(session_id, line, call.timeout)
    except ProviderError:
        with suppress(StaylineError):  # If the phone rings after all, it is hung up on.
            await report_status(engine, who, session_id, "call", "failed")
        raise
    await ringing.watch(engine, who.project, session_id, call_id)
    await report_status(engine, who, session_id, "call", "dialling", call_id)
    return await engine.info(who, session_id)
