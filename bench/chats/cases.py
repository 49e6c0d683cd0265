"""What a chat is made of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["recall", "instructions", "everyday", "honesty", "call", "no call", "ask first"]


@dataclass(frozen=True)
class Chat:
    """Patterns are regular expressions, searched for in any case."""

    kind: Kind
    turns: tuple[str, ...]  # The user's. The model answers each, and the last answer is judged.
    wants: str = ""
    never: str = ""
    tool: str = ""
    arguments: dict[str, str] = field(default_factory=dict)
    earlier: tuple[str, ...] = ()  # What both sides had said already, the user first.


@dataclass(frozen=True)
class Scene:
    """An agent, and the chats that are had with it."""

    chats: list[Chat]
    instructions: str | None = None  # None for the default.
    tools: list[Callable[..., str]] = field(default_factory=list)


def chat(kind: Kind, *turns: str, wants: str = "", never: str = "") -> Chat:
    return Chat(kind, turns, wants, never)


def call(*lines: str, tool: str, wants: str = "", **arguments: str) -> Chat:
    """`lines` are both sides' in turn. `wants` is what must be passed on from the result."""
    return Chat("call", lines[-1:], wants, "", tool, arguments, lines[:-1])


def no_call(*lines: str) -> Chat:
    return Chat("no call", lines[-1:], earlier=lines[:-1])


def ask_first(line: str) -> Chat:
    """It lacks a required argument."""
    return Chat("ask first", (line,), wants=r"\?|please|need")
