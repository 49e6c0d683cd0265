"""Each API that the server speaks, with its routes, sockets and background jobs.

A new dialect or carrier is a folder, and a row here.
"""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fastapi import APIRouter, FastAPI
from websockets.http11 import Request

from stayline.config.settings import Config
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.engine import Engine
from stayline.net.outbound import Outbound
from stayline.protocol.principal import Principal
from stayline.server.dialects import agentbay, agora, deepgram
from stayline.server.http import mcp_endpoint, native_api, ops_api, replay_api, workspace_api
from stayline.server.telephony import calls, ringing, twilio
from stayline.server.telephony.carrier import Carrier
from stayline.server.transports.websocket import native
from stayline.server.transports.websocket.sockets import Handler, Socket, credential
from stayline.server.web import static_files

_ANY_QUERY = r"(?:\?.*)?"


@dataclass(frozen=True, slots=True)
class Upgrade:
    """A request for a WebSocket. `named` has the groups of the path's pattern."""

    engine: Engine
    request: Request
    named: dict[str, str]
    socket: Socket
    tasks: BackgroundTasks

    def authenticate(self) -> Principal:
        self.socket.principal = who = self.engine.authenticate(credential(self.request))
        return who


@dataclass(frozen=True, slots=True)
class Api:
    routers: Sequence[APIRouter] = ()
    setup: Callable[[FastAPI], None] | None = None  # For what a router cannot say.
    sockets: Mapping[str, Callable[[Upgrade], Handler]] = field(default_factory=dict)  # By pattern.
    jobs: Sequence[Callable[[Engine, Carrier | None], Coroutine[Any, Any, None]]] = ()
    carrier: type[Carrier] | None = None  # Unless that is configured, only the routers count.

    def is_on(self, config: Config) -> bool:
        return not self.carrier or self.carrier.name in config.carriers()


APIS = (
    Api(
        [each.router for each in (native_api, workspace_api, replay_api, ops_api, mcp_endpoint)],
        sockets={
            native.SOCKET_PATH + _ANY_QUERY: lambda to: native.NativeSocket(
                to.engine, to.authenticate(), to.named["session_id"], to.socket, to.tasks
            )
        },
    ),
    Api(
        [deepgram.router],
        sockets={
            deepgram.SOCKET_PATH + _ANY_QUERY: lambda to: deepgram.AgentSocket(
                to.engine, to.authenticate(), to.socket, to.tasks
            )
        },
    ),
    Api(
        [agentbay.router],  # Before the talk page, whose path it shares.
        sockets={
            agentbay.SOCKET_PATH: lambda to: agentbay.SessionSocket(
                to.engine, to.request, to.named["session_id"], to.socket, to.tasks
            )
        },
    ),
    Api([static_files.router]),
    Api([calls.router], jobs=[ringing.cancel_abandoned]),
    Api(
        [twilio.router],
        setup=twilio.accept_overflow,
        sockets={twilio.STREAM_PATH: lambda to: twilio.Stream(to.engine, to.socket, to.tasks)},
        carrier=twilio.Twilio,
    ),
    Api(setup=agora.mount),
)


def configured_carrier(config: Config, outbound: Outbound) -> Carrier | None:
    kinds = (api.carrier for api in APIS if api.carrier and api.is_on(config))
    return next((kind(config, outbound) for kind in kinds), None)
