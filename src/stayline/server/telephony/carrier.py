"""What the server needs of a phone carrier, besides its own routes and sockets."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Protocol

from fastapi import Depends, Request

from stayline.config.settings import NO_CARRIER, CarrierSettings, Config
from stayline.net.outbound import Outbound
from stayline.protocol.errors import NotFound
from stayline.protocol.phone import LineStatus, PhoneLine


class Carrier(Protocol):
    """Each request raises `ProviderError` if the carrier refuses it, or does not answer."""

    name: ClassVar[str]
    """Of its section in the config file."""
    statuses: ClassVar[Mapping[str, LineStatus]]
    """Ours, by the carrier's own."""

    def __init__(self, config: Config, outbound: Outbound) -> None: ...

    @property
    def settings(self) -> CarrierSettings: ...

    async def place(self, session_id: str, line: PhoneLine, ring_s: int) -> str:
        """Returns the call's id. It is never tried again, as that could ring someone twice."""

    async def cancel(self, call_id: str) -> None:
        """Stops a call that is still ringing."""

    def setup_advice(self) -> list[str]:
        """For `doctor`: how to point the carrier at this server, and then what else it needs."""

    async def check_account(self) -> str:
        """For `doctor --live`: says that the account can carry calls, or raises why not."""


async def _carrier(request: Request) -> Carrier:
    carrier: Carrier | None = request.app.state.carrier
    if not carrier:
        raise NotFound(NO_CARRIER)
    return carrier


TheCarrier = Annotated[Carrier, Depends(_carrier)]
