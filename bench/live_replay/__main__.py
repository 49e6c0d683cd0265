"""Plays recorded OpenAI Realtime and Gemini Live connections to our adapters, over loopback.

Usage: python -m bench.live_replay FOLDER

FOLDER holds WebSocket cassettes in the YAML that pydantic-ai's tests record. The adapter is asked
for what the recorded client asked for, and is sent what the vendor sent. Both directions are then
compared with the recording. The exit status is 1 if anything differs.
"""

import argparse
import asyncio
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import groupby, zip_longest
from pathlib import Path
from types import ModuleType

import yaml
from websockets.asyncio.server import ServerConnection, serve

from bench.live_replay import gemini, openai
from bench.live_replay.recording import Json, Outcome, leaves
from stayline.net.outbound import Outbound
from stayline.providers import Audio, ProviderError, ToolCall
from stayline.providers._interfaces import realtime as model
from stayline.providers._shared.adapter import Endpoint

_SETTLE_S = 0.2  # For one side to take in what the other has sent.


class Replay:
    def __init__(self, steps: list[Json]) -> None:
        self._steps = steps
        self._vendor: ModuleType = gemini if "setup" in steps[0]["data"] else openai
        self._sent = [self._vendor.tidied(s["data"]) for s in steps if s["direction"] == "sent"]
        self._received = [step["data"] for step in steps if step["direction"] == "received"]
        self._ours: list[Json] = []
        self._made = Outcome()
        self._socket: asyncio.Future[ServerConnection] = asyncio.Future()

    async def run(self) -> None:
        options, prompt, at_start = self._vendor.start(self._sent, self._received)
        async with serve(self._accept, "127.0.0.1", 0) as server, asyncio.TaskGroup() as tasks:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            adapter = self._vendor.ADAPTER(options, Endpoint(Outbound(), url, "replay"), "en")
            connecting = tasks.create_task(adapter.connect(prompt, None))
            reading = tasks.create_task(self._read(connecting))
            sent = enumerate(self._sent)
            for direction, steps in groupby(self._steps, lambda step: step["direction"]):
                for step in steps:
                    if direction == "received":
                        socket = await self._socket
                        await socket.send(self._vendor.frame(step["data"], self._ours))
                    elif (numbered := next(sent))[0] >= at_start:
                        self._act(await connecting, *numbered)
                await asyncio.sleep(_SETTLE_S)
            reading.cancel()
            await (await connecting).close()

    def differences(self) -> Iterator[str]:
        told, made = asdict(self._vendor.outcome(self._received)), asdict(self._made)
        for name in told:
            if told[name] != made[name]:
                yield f"read {name}: {str(made[name])[:100]}, not {str(told[name])[:100]}"
        ours = filter(None, map(self._vendor.tidied, self._ours))
        runs = ([m for m in each if not self._vendor.is_audio(m)] for each in (self._sent, ours))
        for number, (theirs, mine) in enumerate(zip_longest(*runs, fillvalue={}), 1):
            if not theirs:
                yield f"sent one more message: {mine}"
            for path, value in leaves(theirs).items():
                if (own := leaves(mine).get(path)) != value and not self._vendor.MEANT.search(path):
                    yield f"sent message {number}{path}: {own!r}, not {value!r}"
        if any(map(self._vendor.is_audio, self._sent)) != any(
            map(self._vendor.is_audio, self._ours)
        ):
            yield "sent no audio"

    async def _accept(self, socket: ServerConnection) -> None:
        self._socket.set_result(socket)
        async for frame in socket:
            self._ours.append(json.loads(frame))

    def _act(self, connection: model.RealtimeConnection, number: int, sent: Json) -> None:
        given, asks = self._vendor.meaning(sent)
        if isinstance(given, Audio):
            connection.hear(given)
        else:
            connection.tell(given)
        if asks:
            connection.respond(f"reply_{number}")

    async def _read(self, connecting: asyncio.Task[model.RealtimeConnection]) -> None:
        made, heard = self._made, ""
        with suppress(ProviderError):  # What it did not get to then shows as a difference.
            async for event in (await connecting).events():
                match event:
                    case model.ResponsePart(part=str(text)):
                        made.text += text
                    case model.ResponsePart(part=Audio() as audio):
                        made.audio += audio.pcm
                        made.errors += ["half a sample"] * (len(audio.pcm) % 2)
                    case model.ResponsePart(part=ToolCall() as call):
                        made.calls.append((call.name, json.loads(call.arguments), call.ref))
                    case model.UserWords():
                        heard += event.text
                        made.user_words = heard.split()
                    case model.TokensUsed():
                        made.tokens.append((event.input_tokens, event.output_tokens))
                    case model.ResponseEnded():
                        made.responses += 1
                        made.errors += [str(event)] * bool(event.error or event.interrupted)


async def _differences(steps: list[Json]) -> list[str]:
    await (replay := Replay(steps)).run()
    return list(replay.differences())


def main(folder: Path) -> bool:
    replayed = differing = 0
    for path in sorted(folder.glob("*.yaml")):
        steps = yaml.safe_load(path.read_bytes())["interactions"]
        if not (steps := [step for step in steps if step.get("kind") == "message"]):
            print(f"skipped  {path.stem}: it has no WebSocket")
            continue
        differences = asyncio.run(asyncio.wait_for(_differences(steps), 120))
        print(f"{'DIFFERS' if differences else 'same   '}  {path.stem}", *differences, sep="\n    ")
        replayed, differing = replayed + 1, differing + bool(differences)
    print(f"{replayed - differing} of {replayed} connections are the same as recorded.")
    return bool(replayed) and not differing


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    raise SystemExit(not main(parser.parse_args().folder))
