"""Calls that we make."""

from contextlib import suppress

from stayline.config.settings import TwilioSettings
from stayline.engine.engine import Engine
from stayline.protocol import commands
from stayline.protocol.base import did_you_mean
from stayline.protocol.errors import Forbidden, InvalidRequest, ProviderError, StaylineError
from stayline.protocol.phone import CallRequest, PhoneLine
from stayline.protocol.principal import Principal
from stayline.protocol.views import SessionInfo
from stayline.server.telephony.twilio import rest, urls
from stayline.server.telephony.twilio.ringing import Ringing
from stayline.server.telephony.twilio.switchboard import Switchboard, spec_for


async def place(
    engine: Engine, settings: TwilioSettings, ringing: Ringing, asker: Principal, asked: CallRequest
) -> SessionInfo:
    """The agent is started first, so nobody is rung by one that cannot talk."""
    if not asked.to.startswith(tuple(settings.may_call)):
        raise Forbidden(f"{asked.to} may not be called. The operator can add to [twilio] may_call.")
    own = asked.from_number or _number_for(settings, asked.agent)
    if own not in settings.numbers:
        hint = did_you_mean(own, settings.numbers)
        raise InvalidRequest(f"from_number: {own} is not in [twilio] numbers. {hint}")
    who = asker.delegate("operator")  # Only the operator may give a session a line.
    line = PhoneLine(direction="outbound", caller_number=asked.to, own_number=own)
    extras = asked.model_dump(include={"variables", "metadata", "labels"})
    spec = spec_for(line, asked.agent or settings.numbers[own], asked.timeout, **extras)
    session_id, switchboard = (await engine.create(who, spec)).id, Switchboard(engine, settings)
    await engine.execute(who, session_id, commands.Start())
    form: rest.Fields = {
        "To": asked.to,
        "From": own,
        "Timeout": str(asked.timeout),
        "Url": urls.call_url(engine.config, session_id, "next"),
        "StatusCallback": urls.call_url(engine.config, session_id, "status"),
        "StatusCallbackEvent": ["ringing", "answered", "completed"],
    }
    try:
        call_id = await rest.post(engine.outbound, settings, "Calls", form)
    except ProviderError:
        with suppress(StaylineError):  # If the phone rings after all, it is hung up on.
            await switchboard.tell(session_id, "call", "failed", {})
        raise
    await ringing.watch(who.project, session_id, call_id)
    await switchboard.tell(session_id, "call", "dialling", {"CallSid": call_id})
    return await engine.info(who, session_id)


def _number_for(settings: TwilioSettings, agent: str | None) -> str:
    if not settings.numbers:
        raise InvalidRequest("There is no number to call from. Add one to [twilio] numbers.")
    its_own = [number for number, name in settings.numbers.items() if name == agent]
    return (its_own or list(settings.numbers))[0]
