"""Which numbers may be rung, and from which of the operator's."""

from stayline.protocol.base import did_you_mean
from stayline.protocol.errors import Forbidden, InvalidRequest
from stayline.protocol.phone import CallRequest, PhoneLine
from stayline.server.telephony.carrier import Carrier


def outbound_line(carrier: Carrier, call: CallRequest) -> PhoneLine:
    numbers, section = carrier.settings.numbers, f"[{carrier.name}]"
    if not call.to.startswith(tuple(carrier.settings.may_call)):
        raise Forbidden(f"{call.to} may not be called. The operator can add to {section} may_call.")
    agents_own = (number for number, agent in numbers.items() if agent == call.agent)
    if not (own := call.from_number or next(agents_own, None) or next(iter(numbers), None)):
        raise InvalidRequest(f"There is no number to call from. Add one to {section} numbers.")
    if own not in numbers:
        hint = did_you_mean(own, numbers)
        raise InvalidRequest(f"from_number: {own} is not in {section} numbers. {hint}")
    return PhoneLine(direction="outbound", caller_number=call.to, own_number=own)
