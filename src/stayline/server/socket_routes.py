"""Every WebSocket of the server, by its path."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from websockets.http11 import Request

from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.engine import Engine
from stayline.protocol.errors import NotFound
from stayline.protocol.principal import Principal
from stayline.server.dialects import agentbay, deepgram
from stayline.server.http.guard import Guard
from stayline.server.telephony import twilio
from stayline.server.transports.websocket.native import NativeSocket
from stayline.server.transports.websocket.sockets import Handler, Router, Socket, credential

_NO_SOCKET = "There is no socket here. A session's is /api/v1/sessions/{id}/socket."
_ANY_QUERY = r"(?:\?.*)?"


@dataclass(frozen=True, slots=True)
class _Upgrade:
    engine: Engine
    request: Request
    named: dict[str, str]
    socket: Socket
    tasks: BackgroundTasks

    def authenticate(self) -> Principal:
        self.socket.principal = who = self.engine.authenticate(credential(self.request))
        return who


def _native(to: _Upgrade) -> Handler:
    return NativeSocket(to.engine, to.authenticate(), to.named["session_id"], to.socket, to.tasks)


def _deepgram(to: _Upgrade) -> Handler:
    return deepgram.AgentSocket(to.engine, to.authenticate(), to.socket, to.tasks)


def _agentbay(to: _Upgrade) -> Handler:
    session_id = to.named["session_id"]
    return agentbay.SessionSocket(to.engine, to.request, session_id, to.socket, to.tasks)


def _twilio(to: _Upgrade) -> Handler:
    if not to.engine.config.twilio:
        raise NotFound(_NO_SOCKET)
    return twilio.Stream(to.engine, to.socket, to.tasks)


SOCKETS: dict[re.Pattern[str], Callable[[_Upgrade], Handler]] = {
    re.compile(rf"/api/v1/sessions/(?P<session_id>[\w-]+)/socket{_ANY_QUERY}"): _native,
    re.compile(deepgram.SOCKET_PATH + _ANY_QUERY): _deepgram,
    agentbay.SOCKET_PATH: _agentbay,
    re.compile(twilio.STREAM_PATH): _twilio,
}


def socket_router(engine: Engine, tasks: BackgroundTasks) -> Router:
    guard = Guard(engine.config)

    def route(request: Request, socket: Socket) -> Handler:
        host, origin = (",".join(request.headers.get_all(name)) for name in ("Host", "Origin"))
        guard.check(host, origin)
        for path, opener in SOCKETS.items():
            if found := path.fullmatch(request.path):
                return opener(_Upgrade(engine, request, found.groupdict(), socket, tasks))
        raise NotFound(_NO_SOCKET)

    return route
