"""A phone call's session, at any carrier."""

from contextlib import suppress

from stayline.engine.engine import Engine
from stayline.protocol import commands
from stayline.protocol.errors import NotFound
from stayline.protocol.phone import CallRequest, Leg, LineStatus, PhoneLine
from stayline.protocol.principal import Principal
from stayline.protocol.specs import AgentSpec, SessionSpec

_RECONNECT_S = 30
_LONGEST_CALL_S = 5 * 3_600  # A transfer pauses the session, and carriers allow up to four hours.


def session_spec(line: PhoneLine, agent: str, request: CallRequest | None = None) -> SessionSpec:
    """An outbound call comes with its request."""
    given = request.model_dump(include={"variables", "metadata", "labels"}) if request else {}
    numbers = {"caller_number": line.caller_number, "own_number": line.own_number}
    return SessionSpec.model_validate(
        {
            **given,
            "agent": AgentSpec(extends=agent, text_only=False),
            "phone": line,
            "channel": line.call_id or None,
            "variables": numbers | given.get("variables", {}),
            "stop_on_hang_up": True,
            "idle_timeout": (request.timeout if request else 0) + 60,
            "reconnect_timeout": _RECONNECT_S,
            "pause_timeout": _LONGEST_CALL_S,
        }
    )


async def report_status(
    engine: Engine, who: Principal, session_id: str, leg: Leg, status: LineStatus, call_id: str = ""
) -> None:
    """The session may have been deleted meanwhile."""
    command = commands.LineStatus(leg=leg, status=status, call_id=call_id[:256])
    with suppress(NotFound):
        await engine.execute(who, session_id, command)
