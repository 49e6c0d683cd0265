"""The sessions and agents that a seed may get."""

from random import Random
from typing import Any

from stayline.protocol.specs import CASCADE

_TOOLS = [
    {"name": "book", "executor": "worker"},
    {"name": "look", "timeout": 5},
    {"name": "pay", "executor": "worker", "approval": True},
]
_TURNS = [
    *[{}] * 4,
    {"interrupt_on": "any_sound"},
    {"interrupt_on": "keywords", "keywords": ["stop"]},
    {"interrupt_on": "nothing"},
]
_MODELS = [*[[]] * 4, ["realtime"], ["realtime", CASCADE], ["realtime", CASCADE]]


def agent(random: Random) -> dict[str, Any]:
    return {
        "instructions": f"Be agent {random.getrandbits(32)}.",
        "greeting": "hello there",
        "goodbye": random.choice(("", "bye for now")),
        "model": random.choice(_MODELS),
        "tools": _TOOLS,
        "approval_timeout": 20,
        "turn": random.choice(_TURNS),
        "filler": random.choice((None, {"after_ms": 800, "repeat_ms": 3_000})),
        "reminder": random.choice((None, {"after": 3}, {"after": 3, "prompt": "ask again"})),
        "end_call": random.random() < 0.5,
        "transfers": {"sales": "+14155550100"},
        "keypad": {"max_keys": random.choice((4, 64))},
    }


def session(random: Random) -> dict[str, Any]:
    direction = random.choice((None, "inbound", "outbound"))
    line = {"direction": direction, "caller_number": "+14155550101", "own_number": "+14155550102"}
    return {
        "agent": agent(random),
        "phone": line if direction else None,
        "workspace": random.choice((None, True)),
        "idle_timeout": random.choice((0, 0, 2)),
        "reconnect_timeout": random.choice((0, 0, 10)),
    }
