"""Gemini Live through its connection restarts: python examples/live.py [FILE...]

With no files it uses the microphone, for a minute. It needs GEMINI_API_KEY.
"""

import asyncio
import json
import sys
from contextlib import suppress

from stayline import Agent, GeminiLive, HookRegistry, tool
from stayline.events import ConnectionRestarted, ConnectionRestarting
from stayline.io import AudioFile, Console, Microphone, Recorder, Speaker


class RestartLog:
    def register_hooks(self, registry: HookRegistry) -> None:
        registry.add_callback(ConnectionRestarting, lambda e: print(f"before: {e.reason}"))
        registry.add_callback(ConnectionRestarted, lambda e: print(f"after: {e.gap_ms} ms"))


async def print_restart(event: object) -> None:
    if isinstance(event, ConnectionRestarted):
        print(f"restarted by {event.route}")


@tool
async def current_time() -> str:
    """Tell the time."""
    print("tool: current_time")
    return "12:01"


async def main(files: list[str]) -> None:
    agent = Agent(model=GeminiLive(), hooks=[RestartLog()], tools=[current_time])
    audio_in = AudioFile(*files) if files else Microphone()
    audio_out = Recorder("reply.wav") if files else Speaker()
    with suppress(TimeoutError):
        await asyncio.wait_for(
            agent.run([audio_in], [audio_out, Console(), print_restart]), timeout=60
        )
    print(json.dumps(agent.messages, indent=2))


asyncio.run(main(sys.argv[1:]))
