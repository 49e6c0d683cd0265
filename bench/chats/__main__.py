"""Scores a language model on short typed chats, each in a session of its own.

python -m bench.chats                            # the default local model
python -m bench.chats --model /models/mine.gguf
python -m bench.chats --provider openai --model NAME --set base_url=http://127.0.0.1:11434/v1
"""

import argparse
import json
import tempfile
from contextlib import suppress
from typing import get_args

from bench.chats import tuning, untuned
from bench.chats.cases import Chat, Kind, Scene
from bench.chats.scoring import Outcome, table
from stayline import Agent, Stayline
from stayline.providers._vendors.local.think import LocalThink
from tests.models.local_stages import make


def have(chat: Chat, agent: Agent) -> Outcome:
    earlier = [
        {"role": "assistant" if n % 2 else "user", "content": line}
        for n, line in enumerate(chat.earlier)
    ]
    with agent.create_session(history=earlier) as session:
        replies = [session.think(turn).wait().text.strip() for turn in chat.turns]
        calls = [(m.tool.name, m.tool.arguments) for m in session.get_history() if m.tool]
        if failed := [turn for turn in session.get_all_turns() if turn.outcome == "error"]:
            print(f"  A turn failed: {failed[0].reason}")
            replies[-1] = ""  # The apology is not the model's.
    return Outcome(chat, replies, calls)


def score(scene: Scene, client: Stayline, llm: dict, options: argparse.Namespace) -> list[Outcome]:
    agent = Agent(
        client, llm=llm, instructions=scene.instructions, tools=scene.tools, text_only=True
    )
    outcomes = []
    for chat in [chat for chat in scene.chats if chat.kind in options.kind][:: options.every]:
        outcomes.append(outcome := have(chat, agent))
        if options.verbose:
            verdict = "ok   " if outcome.right else "WRONG"
            print(verdict, *chat.turns, "->", outcome.replies, *outcome.calls, flush=True)
    return outcomes


def setting(text: str) -> tuple[str, object]:
    name, _, value = text.partition("=")
    with suppress(ValueError):
        return name, json.loads(value)
    return name, value


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--provider", default="local")
    parser.add_argument("--model")
    parser.add_argument("--set", type=setting, nargs="+", default=[], metavar="OPTION=VALUE")
    parser.add_argument("--tuning", action="store_true", help="the half that may be tuned on")
    parser.add_argument("--kind", nargs="+", choices=get_args(Kind), default=get_args(Kind))
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only every Nth chat")
    parser.add_argument("--verbose", action="store_true", help="print each chat")
    options = parser.parse_args()
    model = {"model": options.model} if options.model else {}
    if options.provider == "local":
        make(LocalThink, **model).fetch()
    llm = {"provider": options.provider, **model, **dict(options.set)}
    with tempfile.TemporaryDirectory() as data:
        client, scenes = Stayline(data=data), (tuning if options.tuning else untuned).SCENES
        print(table([each for scene in scenes for each in score(scene, client, llm, options)]))


if __name__ == "__main__":
    main()
