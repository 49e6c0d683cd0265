"""How often the local model calls a tool when it should, and when it should not.

Usage: python -m bench.tool_calls [--held-out] [--confidence 0.9 ...] [--verbose]
"""

import argparse
import asyncio
from collections import Counter
from collections.abc import Iterator

from bench.tool_prompts import HELD_OUT, TUNING, Said, Scene
from stayline.protocol.specs import AgentSpec
from stayline.providers import ChatMessage, Prompt, ProviderError, ToolCall
from stayline.providers._vendors.local import LocalThink
from tests.models.local_stages import fetched

OFF = {"tool_confidence": 0, "ask_for_missing": False}


def cases(scene: Scene) -> Iterator[tuple[str, Said, str | None]]:
    """The row that each prompt counts in, and the tool that it needs."""
    for name, prompts in scene.calls.items():
        yield from (("real calls kept", said, name) for said in prompts)
    yield from (("false calls in chat", said, None) for said in scene.chat)
    yield from (("calls with an invented argument", said, None) for said in scene.incomplete)


def prompt_of(said: Said, scene: Scene) -> Prompt:
    lines = [said] if isinstance(said, str) else said
    messages = (ChatMessage("assistant" if n % 2 else "user", s) for n, s in enumerate(lines))
    return Prompt(AgentSpec().instructions, tuple(messages), scene.tools)


async def reply(think: LocalThink, prompt: Prompt) -> tuple[str, list[ToolCall]]:
    text, calls = "", []
    try:
        async for part in think.think(prompt):
            if isinstance(part, ToolCall):
                calls.append(part)
            else:
                text += part
    except ProviderError as error:
        if "ran out of tokens in a tool call" not in str(error):
            raise
        calls.append(ToolCall("(a call without end)"))
    return text, calls


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--confidence", type=float, nargs="*", default=[], help="more to try")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--verbose", action="store_true")
    args = parser.parse_args()
    settings = {"off": OFF, "default": {}}
    settings |= {str(value): {"tool_confidence": value} for value in args.confidence}
    thinks = {
        name: await fetched(LocalThink, max_tokens=80, threads=args.threads, **options)
        for name, options in settings.items()
    }
    totals, counts = Counter(), {name: Counter() for name in thinks}
    for scene in HELD_OUT if args.held_out else TUNING:
        for row, said, needed in cases(scene):
            totals.update([row, "replies that are empty or show tool syntax"])
            for name, think in thinks.items():
                text, calls = await reply(think, prompt_of(said, scene))
                counts[name][row] += any(needed in (None, call.name) for call in calls)
                broken = not (text or calls) or "tool_call" in text or '{"' in text
                counts[name]["replies that are empty or show tool syntax"] += broken
                if args.verbose:
                    made = [f"{call.name}{call.arguments}" for call in calls]
                    print(f"{name:8}{said!r} -> {text!r} {made}", flush=True)
    for row, total in totals.items():
        print(f"{row}, of {total}:", ", ".join(f"{n} {c[row]}" for n, c in counts.items()))


if __name__ == "__main__":
    asyncio.run(main())
