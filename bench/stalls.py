"""The longest that one request keeps a worker's event loop from its calls.

Each request is as large, and as awkward, as the limits allow, or is past them. A timer inside the
server ticks every millisecond, and the longest gap between two ticks is the stall.

Usage: python -m bench.stalls [--messages 50000] [--only WORD]
"""

import argparse
import asyncio
import base64
import json
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Any

import httpx2
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from bench.meters import HEADERS
from bench.servers import KEY, running
from stayline.engine.admission import MAX_VARIABLES
from stayline.providers import Prompt, Think
from stayline.server.http.message_limits import MAX_VALUES

TARGET_MS = 50
MB = 3_000_000
CONFIG = """
server.max_load = 1
limits.requests_per_second = 1000000
agents.probe = { text_only = true, think = "bench.stalls:Probe" }

[agents.default]
listen = "stayline.testing:ScriptedListen"
speak = "stayline.testing:ScriptedSpeak"
think = { provider = "stayline.testing:ScriptedThink", default = "Yes.", replies.use.tool = "look" }
tools = [{ name = "look", executor = "caller", sensitive = ["pin"] }]
"""
TEXT_ONLY = {"agent": {"text_only": True}}
Json = dict[str, Any]


class Probe(Think):
    """Answers with the longest gap since it was last asked: by the clock, and in CPU time."""

    _longest = (0.0, 0.0)
    _watching: asyncio.Task[None] | None = None

    async def think(self, prompt: Prompt) -> AsyncGenerator[str, None]:
        self._watching = self._watching or asyncio.create_task(self._watch())
        (clock_s, cpu_s), self._longest = self._longest, (0.0, 0.0)
        yield f"{clock_s * 1000:.0f} {cpu_s * 1000:.0f}"

    async def _watch(self) -> None:
        while True:
            clock_s, cpu_s = time.perf_counter(), time.thread_time()
            await asyncio.sleep(0.001)
            gaps = time.perf_counter() - clock_s, time.thread_time() - cpu_s
            self._longest = max(self._longest[0], gaps[0]), max(self._longest[1], gaps[1])


class Target:
    def __init__(self, url: str, http: httpx2.AsyncClient) -> None:
        self.url, self.http = url, http

    async def create(self, spec: Json) -> str:
        return (await self.http.post("/api/v1/sessions", json=spec)).json()["id"]

    async def post(self, path: str, body: Json | str) -> object:
        content = body if isinstance(body, str) else json.dumps(body, separators=(",", ":"))
        return (await self.http.post(path, content=content)).status_code

    async def get(self, path: str) -> object:
        return (await self.http.get(path)).status_code

    async def send(
        self, *messages: Json | bytes, token: bool = True, spec: Json = TEXT_ONLY
    ) -> str:
        """As a caller, while a tool waits for its result. Returns the first answer."""
        path = f"/api/v1/sessions/{await self.create(spec)}"
        key = (await self.http.post(f"{path}/tokens")).json()["token"] if token else KEY
        hello = {"type": "hello", "tools": ["look"], "audio_in": {"sample_rate": 44_100}}
        url, headers = f"ws{self.url[4:]}{path}/socket", {"Authorization": f"Bearer {key}"}
        async with connect(url, additional_headers=headers, proxy=None, max_size=None) as socket:
            await socket.send(json.dumps(hello))
            await socket.send(json.dumps({"type": "think", "text": "use", "id": "first"}))
            while (event := json.loads(await socket.recv()))["type"] != "tool.call":
                pass
            answers = []
            with suppress(ConnectionClosed, TimeoutError):
                for each in messages:
                    if isinstance(each, dict) and each["type"] == "tool_result":
                        each = each | {"call_id": event["call_id"]}
                    text = isinstance(each, dict) and json.dumps(each, separators=(",", ":"))
                    await socket.send(text or each)
                while True:
                    told = json.loads(await asyncio.wait_for(socket.recv(), 0.5))
                    if told["type"] in ("ack", "rejected") and told["id"] != "first":
                        answers.append(told["type"])
        await self.http.delete(path)
        return answers[0] if answers else "taken"

    async def settle(self, agent: Json) -> str:
        """Deepgram's answer to Settings."""
        url = f"ws{self.url[4:]}/v1/agent/converse"
        async with connect(url, additional_headers=HEADERS, proxy=None, max_size=None) as socket:
            await socket.recv()
            await socket.send(json.dumps({"type": "Settings", "agent": agent}))
            return json.loads(await socket.recv())["type"]

    async def converse(self, session_id: str, text: str, turns: int = 1) -> str:
        url = f"ws{self.url[4:]}/api/v1/sessions/{session_id}/socket"
        async with connect(url, additional_headers=HEADERS, proxy=None) as socket:
            await socket.send(json.dumps({"type": "hello", "role": "controller"}))
            for _ in range(turns):
                await socket.send(json.dumps({"type": "think", "text": text}))
                while (event := json.loads(await socket.recv()))["type"] != "turn.ended":
                    pass
        return event["text"]


def requests(to: Target, long_id: str) -> Iterator[tuple[str, Callable[[], Awaitable[object]]]]:
    many, sessions = MAX_VALUES - 100, "/api/v1/sessions"
    results = {
        "3 MB of numbers": [0] * (MB // 2),
        "3 MB of lists": [[]] * (MB // 3),
        "3 MB of quotes": '"\\' * (MB // 4),
        "the most values": [[]] * (many // 2),
        "groups of digits": ["4242 " * 6_000],
        "many secrets": {"pin": [f"{n}" * 64 for n in range(10, 42)], "more": ["1234"] * 3_500},
    }
    for what, result in results.items():
        message = {"type": "tool_result", "result": result}
        yield f"tool_result, {what}, by a caller", lambda m=message: to.send(m)
        yield f"tool_result, {what}, by a key", lambda m=message: to.send(m, token=False)
    for what, text in {"digits": "4242 " * 4_000, "sentences": "Go. " * 5_000}.items():
        yield f"think, 20,000 {what}", lambda t=text: to.send({"type": "think", "text": t})
        yield f"say, 20,000 {what}", lambda t=text: to.send({"type": "say", "text": t}, token=False)
    yield "offer, the most names", lambda: to.send({"type": "offer", "tools": ["a"] * many})
    yield "offer, the most mistakes", lambda: to.send({"type": "offer", "tools": [0] * many})
    image = {"type": "show", "image": base64.b64encode(bytes(MB)).decode()}
    yield "show, 3 MB", lambda: to.send(image, token=False)
    yield "audio, 4 MB", lambda: to.send(bytes(4_000_000), spec={})
    yield "20,000 small mistakes", lambda: to.send(*[{"type": "say", "txet": ""}] * 20_000)

    message, tool = {"role": "user", "content": "Hello"}, {"name": "t", "http": {"url": "x"}}
    schema = {"properties": {f"p{n}": {"type": "string"} for n in range(many // 128 // 2 - 3)}}
    specs = {
        "50,000 messages": {"history": [message] * 50_000},
        "the most messages": {"history": [message] * (many // 3)},
        "the most mistakes": {"history": [{"rloe": 0}] * (many // 2)},
        "a 3 MB message": {"history": [message | {"content": "four 4242 " * (MB // 10)}]},
        "the most metadata": {"metadata": {"a": [[]] * (many // 2)}},
        "the most variables": {"variables": {f"v{n}": n for n in range(MAX_VARIABLES)}},
        "a 3 MB variable": {"variables": {"v": "a b " * (MB // 4)}},
        "a 3 MB prompt": {"agent": {"instructions": "a b " * (MB // 4)}},
        "3 MB of placeholders": {"agent": {"instructions": "{{a}}" * (MB // 5)}},
        "128 tools": {
            "agent": {"tools": [{"name": f"t{n}", "parameters": schema} for n in range(128)]}
        },
        "too many tools": {"agent": {"tools": [tool] * (many // 5)}},
    }
    for what, spec in specs.items():
        yield f"create, {what}", lambda s=spec: to.post(sessions, s)
    turn = {"type": "History", "role": "user", "content": "Hello"}
    for what, agent in {
        "the most messages": {"context": {"messages": [turn] * (many // 4)}},
        "the most unknown fields": {f"f{n}": 1 for n in range(many)},
    }.items():
        yield f"Deepgram's Settings, {what}", lambda a=agent: to.settle(a)
    yield "a form of 3 MB, with no key", lambda: to.post("/", "a=" + "%41b" * (MB // 4))
    yield "a form of many fields, with no key", lambda: to.post("/", "a=b&" * (MB // 4))

    for view in ("", "/history", "/turns", "/events", "/export", "/export?format=vtt"):
        yield (
            f"a long session, GET {view or 'it'}",
            lambda v=view: to.get(f"{sessions}/{long_id}{v}"),
        )


async def measure(url: str, messages: int, only: str) -> None:
    async with httpx2.AsyncClient(base_url=url, headers=HEADERS, timeout=600, trust_env=False) as h:
        to = Target(url, h)
        probe = await to.create({"agent": "probe", "idle_timeout": 0})
        long_id = await to.create(TEXT_ONLY)
        await to.converse(long_id, "Have you a table?", messages // 2)
        await to.send(bytes(100), spec={})  # What is loaded on first use is not a request's cost.
        rows = []
        for name, request in requests(to, long_id):
            if only in name:
                await to.converse(probe, "Begin")
                answer = await request()
                await asyncio.sleep(0.2)
                rows.append((*map(int, (await to.converse(probe, "End")).split()), name, answer))
    print("| Request | Answer | Stall, ms | Of it CPU |\n|---|---|---|---|")
    for clock_ms, cpu_ms, name, answer in sorted(rows, key=lambda row: -row[1]):
        print(f"| {name} | {answer} | {clock_ms} | {cpu_ms} |")
    over = sum(clock_ms > TARGET_MS for clock_ms, *_ in rows)
    print(f"\n{over} of {len(rows)} requests stalled the loop for over {TARGET_MS} ms.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=50_000, help="In the long session.")
    parser.add_argument("--only", default="", help="Only requests with this in their name.")
    options = parser.parse_args()
    with running(CONFIG) as server:
        asyncio.run(measure(server.url, options.messages, options.only))


if __name__ == "__main__":
    main()
