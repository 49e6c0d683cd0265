"""The official Python SDK and a bare socket, aimed at loopback. Both check all that they read."""

import json
from contextlib import contextmanager

from deepgram import DeepgramClient, DeepgramClientEnvironment
from deepgram.agent.v1.socket_client import V1SocketClientResponse
from deepgram.agent.v1.types import AgentV1Settings
from pydantic import BaseModel, TypeAdapter
from websockets.exceptions import ConnectionClosedOK
from websockets.sync.client import connect

from tests.servers import KEY

_SERVER_MESSAGE = TypeAdapter(V1SocketClientResponse)

LOOKUP = {"name": "lookup_ticket", "description": "Finds a ticket."}
PCM_16K = {"encoding": "linear16", "sample_rate": 16_000}


def validated(message):
    """The message, if one of the SDK's models takes it with no field left over."""
    known = dict(message)
    if message["type"] == "Error":  # Only the .NET SDK has this field.
        assert known.pop("message") == message["description"]
    model = type(_SERVER_MESSAGE.validate_python(known)).model_validate(known)
    assert model.type == message["type"]
    _no_unknown_fields(model)
    return message


def _no_unknown_fields(value):
    if isinstance(value, BaseModel):
        assert not value.model_extra
        value = [field for _, field in value]
    if isinstance(value, list):
        for item in value:
            _no_unknown_fields(item)


class Transcript:
    """What the server has sent, as far as it has been read."""

    def __init__(self, socket):
        self.socket, self.messages, self.audio = socket, [], b""

    def send(self, kind, **fields):
        self.socket.send(json.dumps({"type": kind, **fields}))

    def read(self):
        frame = self.socket.recv(timeout=120)
        if isinstance(frame, bytes):
            self.audio += frame
            return {"type": "audio"}
        self.messages.append(validated(json.loads(frame)))
        return self.messages[-1]

    def until(self, kind, **fields):
        wanted = {"type": kind, **fields}
        while not wanted.items() <= (message := self.read()).items():
            assert message["type"] != "Error", message
        return message

    def answer(self):
        """The agent's next whole reply."""
        return self.until("History", role="assistant")["content"]

    def call(self):
        (function,) = self.until("FunctionCallRequest")["functions"]
        return function

    def error(self):
        """The next Error, which is the last thing before a normal closure."""
        error = self.until("Error")
        self.closes()
        return error

    def closes(self):
        try:
            raise AssertionError(f"The socket is still open: {self.read()}")
        except ConnectionClosedOK as closed:
            assert closed.rcvd.code == 1000

    def of(self, kind):
        return [message for message in self.messages if message["type"] == kind]

    def warned(self, code):
        return " ".join(w["description"] for w in self.of("Warning") if w["code"] == code)


def socket_url(server):
    assert server.url.startswith("http://127.0.0.1:")
    return f"{server.url.replace('http', 'ws', 1)}/v1/agent/converse"


def aimed_at(server, **credential):
    ws = socket_url(server).removesuffix("/v1/agent/converse")
    environment = DeepgramClientEnvironment(
        base=server.url, agent_rest=server.url, agent=ws, production=ws
    )
    client = DeepgramClient(**credential or {"api_key": KEY}, environment=environment)
    addresses = vars(client._client_wrapper.get_environment()).values()
    assert set(addresses) == {server.url, ws}
    return client


@contextmanager
def sdk_call(client, **settings):
    """Yields the SDK's socket to send with, and a transcript of the frames beneath it."""
    with client.agent.v1.connect() as socket:
        socket.send_settings(AgentV1Settings(**{"audio": {}, "agent": {}, **settings}))
        yield socket, Transcript(socket._websocket)


@contextmanager
def bare(server, authorization=f"Token {KEY}", **options):
    headers = {"Authorization": authorization} if authorization else {}
    with connect(socket_url(server), additional_headers=headers, proxy=None, **options) as socket:
        yield Transcript(socket)


@contextmanager
def call(server, agent=None, *, authorization=f"Token {KEY}", **settings):
    with bare(server, authorization) as seen:
        seen.send("Settings", **{"audio": {}, "agent": agent or {}, **settings})
        yield seen


def session_of(server, seen):
    label = f"deepgram.request_id={seen.messages[0]['request_id']}"
    (found,) = server.api.get("sessions", params={"label": label}).json()["sessions"]
    return server.api.get(f"sessions/{found['id']}").json()
