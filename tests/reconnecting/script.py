"""Plays the server's part of scenarios.toml, over real sockets, against any client.

A client has `open(url)`, `command(fields)` and `aclose()`. Its `told()` gives its user's events so
far, and `speak(levels)` sends a frame for each level, with every sample at that level.
"""

import asyncio
import json
import tomllib
from collections import defaultdict
from contextlib import aclosing
from pathlib import Path

import pytest
from websockets.asyncio.server import serve

RATE, FRAME_MS = 8_000, 20
FRAME_SAMPLES = RATE * FRAME_MS // 1000
_SCENARIOS = tomllib.loads(Path(__file__).with_name("scenarios.toml").read_text())["scenario"]
each_scenario = pytest.mark.parametrize(
    "steps", [pytest.param(each["steps"], id=each["name"]) for each in _SCENARIOS]
)


async def play(steps, client):
    script = _Script(client)
    options = {"select_subprotocol": _first_offered, "max_queue": None}
    async with serve(script.accept, "127.0.0.1", 0, **options) as server:
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with aclosing(client), asyncio.timeout(30):
            opening = asyncio.create_task(client.open(url))
            await script.hello({"resuming": False})
            await script.ready(1)
            await opening
            for step in steps:
                ((name, argument),) = step.items()
                await getattr(script, name)(argument)


def _first_offered(_, offered):
    return offered[0] if offered else None


class _Script:
    def __init__(self, client):
        self._client, self._dialled = client, asyncio.Queue()
        self._ids = defaultdict(list)  # By type, in the order that they were first seen.
        self._instances, self._marks, self._told = set(), 0, 0

    async def accept(self, socket):
        self._dialled.put_nowait(socket)
        await socket.wait_closed()

    async def user(self, items):
        for item in items:
            if (kind := item.split()[0]) in ("audio", "quiet"):
                starts = range(*_span(item), FRAME_MS)
                await self._client.speak(
                    [ms // FRAME_MS + 1 if kind == "audio" else 0 for ms in starts]
                )
            else:
                await self._client.command({"type": kind} | {"think": {"text": "Hi"}}.get(kind, {}))

    async def server(self, event):
        if "id" in event:
            kind, number = event["id"].split()
            event = event | {"id": self._ids[kind][int(number) - 1]}
        await self._socket.send(json.dumps(event))
        if self._is_ready and event["type"] != "closed":
            await self._until_taken()
        else:
            await self._socket.wait_closed()

    async def drop(self, _):
        self._socket.transport.abort()

    async def hello(self, expected):
        self._socket, self._is_ready = await self._dialled.get(), False
        hello = json.loads(await self._socket.recv())
        self._instances.add(hello["instance"])
        assert len(self._instances) == 1
        assert {name: hello[name] for name in expected} == expected

    async def ready(self, epoch):
        self._is_ready = True
        session = {"session_id": "ses_1", "status": "running", "last_seq": 0, "text_only": False}
        await self.server({"type": "ready", "epoch": epoch, **session})

    async def sent(self, expected):
        """A last command, which is answered at once, shows where what it had to send ends."""
        await self._client.command({"type": "interrupt"})
        sent = []
        async for frame in self._socket:
            if isinstance(frame, bytes):
                _add_audio(sent, frame)
            elif (command := json.loads(frame))["type"] == "interrupt":
                break
            else:
                if command["id"] not in (ids := self._ids[command["type"]]):
                    ids.append(command["id"])
                sent.append(f"{command['type']} {ids.index(command['id']) + 1}")
        assert sent == expected
        await self._socket.send(json.dumps({"type": "ack", "id": command["id"]}))
        await self._until_taken()

    async def told(self, expected):
        told = [e for e in await self._client.told() if "seq" in e or e["type"] == "closed"]
        news, self._told = told[self._told :], len(told)
        assert [f"{e['type']} {e.get('seq') or e['reason']}" for e in news] == expected

    async def _until_taken(self):
        """Until the client has taken all that it was sent."""
        self._marks += 1
        mark = {"type": "user.partial", "text": f"mark {self._marks}"}
        await self._socket.send(json.dumps(mark))
        while mark not in await self._client.told():  # noqa: ASYNC110
            await asyncio.sleep(0.002)


def _add_audio(sent, frame):
    """A recording's frames are told apart by their levels, which count up from 1."""
    assert frame == frame[:2] * FRAME_SAMPLES
    level, last = int.from_bytes(frame[:2], "little"), sent[-1] if sent else ""
    kind, start = ("audio", (level - 1) * FRAME_MS) if level else ("quiet", 0)
    end = start
    if last.startswith(kind) and (not level or last.endswith(f"-{start}")):
        start, end = _span(sent.pop())
    sent.append(f"{kind} {start}-{end + FRAME_MS}")


def _span(item):
    return map(int, item.split()[1].split("-"))
