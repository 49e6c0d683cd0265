"""A session's WebSocket: terminals, streamed code, changes to files and a task's steps."""

import asyncio
import base64
import json
import secrets
from collections.abc import AsyncIterator, Coroutine
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field
from websockets.frames import CloseCode
from websockets.http11 import Request

from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.engine import Engine
from stayline.protocol.errors import InvalidRequest, StaylineError, WrongState
from stayline.protocol.operations import pty
from stayline.server.dialects.agentbay.calls import (
    Call,
    Json,
    session_scope,
    unsupported,
    validating,
)
from stayline.server.dialects.agentbay.tools import code, files, tasks
from stayline.server.http.message_limits import check_values
from stayline.server.transports.websocket.sockets import Socket

SOCKET_PATH = r"/agentbay/sessions/(?P<session_id>[\w-]+)/socket"
_MAX_WAITING = 1_024
_MAX_STREAMS = 64
_STREAMS = {"run_code": code.stream, "exec_task": tasks.stream}
_TERMINAL = {"shell": "command", "cwd": "cwd", "envs": "env"}
_SETTLE_S = 0.1
_PAUSED_S = 1


class _Data(BaseModel):
    method: str = ""
    params: Json = Field(default_factory=dict)


class _Frame(BaseModel):
    id: str = Field(alias="invocationId")
    target: str
    data: _Data


class SessionSocket:
    def __init__(
        self,
        engine: Engine,
        request: Request,
        session_id: str,
        socket: Socket,
        owner: BackgroundTasks,
    ) -> None:
        token = ",".join(request.headers.get_all("X-Access-Token"))
        socket.principal = who = engine.authenticate(token, session_scope(session_id))
        self._call, self._socket, self._owner = Call(engine, who, session_id), socket, owner
        self._waiting: asyncio.Queue[_Frame] = asyncio.Queue(_MAX_WAITING)
        self._streams: dict[str, asyncio.Task[None]] = {}
        self._serving = owner.spawn(self._serve())

    def on_text(self, data: bytes) -> None:
        try:
            check_values(data)
            self._waiting.put_nowait(_Frame.model_validate_json(data))
        except ValueError:
            self._socket.close(CloseCode.INVALID_DATA)
        except asyncio.QueueFull:
            self._socket.close(CloseCode.TRY_AGAIN_LATER)

    def on_binary(self, data: bytes) -> None:
        self._socket.close(CloseCode.UNSUPPORTED_DATA)

    def on_close(self) -> None:
        for task in (self._serving, *self._streams.values()):
            task.cancel()

    async def _serve(self) -> None:
        """One at a time, so that keystrokes keep their order."""
        while True:
            frame = await self._waiting.get()
            await self._reporting(frame, self._answer(frame))

    async def _reporting(self, frame: _Frame, work: Coroutine[Any, Any, None]) -> None:
        try:
            with validating():
                await work
        except StaylineError as error:
            problem = {"code": error.code, "message": str(error)}
            await self._send(frame.target, {"phase": "error", "error": problem}, frame.id)

    async def _answer(self, frame: _Frame) -> None:
        method, params = frame.data.method, frame.data.params
        path = str(params.get("path", ""))
        self._call.engine.spend_request(self._call.who)
        if method.startswith("pty."):
            result = await self._on_terminal(frame)
            if result is not None:
                await self._send(frame.target, {"result": result}, frame.id)
        elif method in _STREAMS:
            self._start(frame.id, frame, _STREAMS[method](self._call, params), frame.id)
        elif method == "subscribe_file_change":
            self._start(f"watch {path}", frame, files.stream(self._call, path))
            await self._send(frame.target, {"phase": "end"}, frame.id)
        elif method == "unsubscribe_file_change":
            if watching := self._streams.get(f"watch {path}"):
                watching.cancel()
        else:
            raise unsupported(f"'{method}' messages to {frame.target}")

    async def _on_terminal(self, frame: _Frame) -> Json | None:
        do, params = self._call.do, frame.data.params
        id_ = str(params.get("ptySessionId", ""))
        size = {side: params[side] for side in ("cols", "rows") if side in params}
        match frame.data.method:
            case "pty.create":
                given = {ours: params[name] for name, ours in _TERMINAL.items() if name in params}
                id_ = (await do(pty.Create(**given, **size))).id
            case "pty.connect":
                await do(pty.Read(id=id_))
            case "pty.list":
                every = (await do(pty.List())).processes
                return {"ptySessionIds": [each.id for each in every if each.exit_code is None]}
            case "pty.kill":
                await do(pty.Kill(id=id_))
                return {"ptySessionId": id_}
            case "pty.input":
                await do(pty.Send(id=id_, data=_typed(params)))
                return None
            case "pty.resize":
                await do(pty.Resize(id=id_, **size))
                return None
            case method:
                raise unsupported(method)
        self._start(f"pty {id_}", frame, self._terminal_output(id_))
        return {"ptySessionId": id_}

    async def _terminal_output(self, id_: str) -> AsyncIterator[Json]:
        # The client drops what comes before it has made its handle, and never says when that is.
        await asyncio.sleep(_SETTLE_S)
        about, cursor = {"ptySessionId": id_}, 0
        while True:
            try:
                read = await self._call.do(pty.Read(id=id_, after=cursor, wait=20))
            except StaylineError as error:
                with suppress(StaylineError):
                    if isinstance(error, WrongState) and await self._is_paused():
                        await asyncio.sleep(_PAUSED_S)
                        continue
                yield about | {"eventType": "pty.error", "error": str(error)}
                return
            cursor = read.cursor
            if data := base64.b64encode(read.data).decode():
                yield about | {"eventType": "pty.output", "encoding": "base64", "data": data}
            if read.exit_code is not None:
                yield about | {"eventType": "pty.exit", "exitCode": read.exit_code}
                return

    async def _is_paused(self) -> bool:
        return (await self._call.info()).status in ("paused", "starting")

    def _start(self, key: str, frame: _Frame, events: AsyncIterator[Json], id_: str = "") -> None:
        async def forward() -> None:
            async for event in events:
                await self._send(frame.target, event, id_)

        self._streams = {name: task for name, task in self._streams.items() if not task.done()}
        if key in self._streams:
            return
        if len(self._streams) >= _MAX_STREAMS:
            raise InvalidRequest(f"A socket carries {_MAX_STREAMS} streams at most. End one.")
        self._streams[key] = self._owner.spawn(self._reporting(frame, forward()))

    async def _send(self, source: str, data: Json, id_: str = "") -> None:
        """With no id it is a push, which needs a fresh one."""
        frame = {"invocationId": id_ or secrets.token_hex(16), "source": source, "target": "SDK"}
        self._socket.send_text(json.dumps({**frame, "data": data}).encode())
        await self._socket.drain()


def _typed(params: Json) -> bytes:
    text = str(params.get("data", ""))
    try:
        return base64.b64decode(text) if params.get("encoding") == "base64" else text.encode()
    except ValueError:
        raise InvalidRequest("data does not match its encoding.") from None
