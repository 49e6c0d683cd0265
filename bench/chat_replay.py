"""Recorded replies of language models, through the adapters: `python -m bench.chat_replay FOLDER`.

Each line of the folder's file is JSON: a `name`, the API's `kind`, the `host` that sent it, the raw
`sse`, and the `text` and the names of the `tools` that it holds. It is served again on loopback.
"""

import argparse
import asyncio
import gzip
import json
import sys
from pathlib import Path
from typing import Any

from stayline.net.outbound import Outbound
from stayline.protocol.prompt import as_object
from stayline.providers import ChatMessage, Prompt, ProviderError, ToolCall
from stayline.providers._shared.adapter import Endpoint
from stayline.providers._vendors.anthropic.think import AnthropicThink
from stayline.providers._vendors.gemini.think import GeminiThink
from stayline.providers._vendors.openai.think import OpenAIThink
from stayline.testing import AnthropicStandIn, GeminiStandIn, OpenAIStandIn
from stayline.testing._stand_in import Response

FILE = "chat-streams.jsonl.gz"
KINDS: dict[str, Any] = {
    "anthropic": (AnthropicStandIn, AnthropicThink),
    "gemini": (GeminiStandIn, GeminiThink),
    "openai": (OpenAIStandIn, OpenAIThink),
}
CHUNK_BYTES = 97  # So that events and characters are split, as a network splits them.


async def read(recording: dict[str, Any]) -> list[str | ToolCall]:
    stand_in, adapter = KINDS[recording["kind"]]
    sse, outbound = recording["sse"].encode(), Outbound()
    chunks = [sse[at : at + CHUNK_BYTES] for at in range(0, len(sse), CHUNK_BYTES)]
    with stand_in() as server:
        server.fail(Response(chunks, "text/event-stream"))
        think = adapter(adapter.Options(), Endpoint(outbound, server.base_url), "en")
        try:
            return [part async for part in think.think(Prompt("", (ChatMessage("user", "Hi"),)))]
        finally:
            await outbound.close()


def difference(recording: dict[str, Any], parts: list[str | ToolCall]) -> str | None:
    text = "".join(part for part in parts if isinstance(part, str))
    calls = [part for part in parts if isinstance(part, ToolCall)]
    if text != recording["text"]:
        return f"the text was read as {text[:200]!r}"
    if [call.name for call in calls] != recording["tools"]:
        return f"the calls were read as {[call.name for call in calls]}"
    broken = [call.name for call in calls if as_object(call.arguments) != call.arguments]
    return f"the arguments of {broken} are not a JSON object" if broken else None


async def all_read_right(recordings: list[dict[str, Any]]) -> bool:
    right = 0
    for recording in recordings:
        try:
            fault = difference(recording, await read(recording))
        except ProviderError as error:
            fault = str(error)
        right += not fault
        print(f"{recording['host']} {recording['name']}: {fault or 'ok'}")
    print(f"{right} of {len(recordings)} were read right")
    return right == len(recordings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"It holds {FILE}.")
    file = parser.parse_args().folder / FILE
    if not file.is_file():
        parser.error(f"there is no {file}")
    recordings = [json.loads(line) for line in gzip.decompress(file.read_bytes()).splitlines()]
    sys.exit(0 if asyncio.run(all_read_right(recordings)) else 1)


if __name__ == "__main__":
    main()
