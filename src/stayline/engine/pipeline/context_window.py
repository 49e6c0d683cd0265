"""Fits a prompt to a model's context. No I/O, and no state: the same history is cut the same way.

Old exchanges go in blocks, so that most turns only add to a prompt that the model has cached.
"""

import json
import string
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from stayline.protocol.prompt import ChatMessage, Prompt, ToolCall, declared

Messages = Sequence[ChatMessage]

LEAST_TOKENS = 128
_WORDY = (string.ascii_letters + " ").encode()
_PER_MESSAGE, _PER_CALL, _TOOLS_PREAMBLE = 6, 20, 150  # What chat templates add.
_SHORTEST_CLIP, _LONGEST_QUOTE, _LONGEST_DIGEST = 24, 80, 1_500
_DIGEST = "[Older messages are left out. Near the start, the user said: {}]"
_GAP = " [...] "


def estimate(prompt: Prompt) -> int:
    """The prompt's tokens, erring high."""
    tools = [declared(t) for t in prompt.tools]
    of_tools = _TOOLS_PREAMBLE + _tokens(json.dumps(tools, ensure_ascii=False)) if tools else 0
    return _PER_MESSAGE + _tokens(prompt.instructions) + of_tools + _size(prompt.messages)


def fitted(prompt: Prompt, limit: int) -> Prompt:
    """Instructions and tools stay whole. Messages get the rest, and at least a quarter."""
    room = max(limit - estimate(replace(prompt, messages=())), limit // 4, LEAST_TOKENS)
    if _size(prompt.messages) <= room:
        return prompt
    share = min(room // 6, _LONGEST_DIGEST)
    whole = _split(prompt.messages, "user")
    exchanges = [_squeezed(exchange, room // 2) for exchange in whole[:-1]]
    exchanges.append(_squeezed(whole[-1], room - share))
    first, digest_at = _cuts([_size(exchange) for exchange in exchanges], room - share)
    # llama.cpp keeps its cache across a deletion, but reads again all that follows an insertion.
    # So the digest goes where the conversation had got to when it was made, and not at the start.
    exchanges.insert(digest_at, _digest([exchange[0] for exchange in whole[:first]], share))
    return replace(prompt, messages=tuple(m for exchange in exchanges[first:] for m in exchange))


def latest_that_fit(prompt: Prompt, characters: int) -> Prompt:
    """To seed a speech-to-speech model, which has no cache to keep. A result keeps its call."""
    messages, room, start = prompt.messages, characters, len(prompt.messages)
    for index in reversed(range(len(messages))):
        message = messages[index]
        room -= len(message.content) + sum(len(call.arguments) for call in message.tool_calls)
        if room < 0 and start < len(messages):
            break
        if message.role != "tool":
            start = index
    return replace(prompt, messages=messages[start:])


def _tokens(text: str) -> int:
    """A third of a token for a Latin letter or a space. No tokeniser splits any other byte."""
    data = text.encode(errors="replace")
    others = len(data.translate(None, _WORDY))
    return others + (len(data) - others + 2) // 3


def _size(messages: Messages) -> int:
    calls = (call for message in messages for call in message.tool_calls)
    said = sum(_PER_MESSAGE + _tokens(message.content) for message in messages)
    return said + sum(_PER_CALL + _tokens(call.name + call.arguments) for call in calls)


def _split(messages: Messages, role: str) -> list[Messages]:
    """Before each message in that role, which never comes between a call and its result."""
    starts = [at for at, message in enumerate(messages) if not at or message.role == role]
    return [messages[start:end] for start, end in pairwise([*starts, len(messages)])]


def _cuts(sizes: Sequence[int], room: int) -> tuple[int, int]:
    """Replays the call. Returns the first exchange that is left, and the digest's place."""
    first = digest_at = earlier = 0
    for at, size in enumerate(sizes):
        if earlier + size > room:
            while earlier > min(room // 2, max(0, room - size)):
                earlier -= sizes[first]
                first += 1
            digest_at = max(first, at - 1)  # Not next to the question, lest it be answered.
        earlier += size
    return first, digest_at


def _squeezed(exchange: Messages, room: int) -> Messages:
    """Its longest texts are clipped. If that is not enough, its oldest rounds of calls go."""
    cap, clipped = room, exchange
    while _size(clipped) > room and cap > _SHORTEST_CLIP:
        cap = max(_SHORTEST_CLIP, cap * 3 // 4)
        clipped = [_clipped_message(message, cap) for message in exchange]
    rounds, excess = _split(clipped, "assistant"), _size(clipped) - room
    while excess > 0 and len(rounds) > 2:
        excess -= _size(rounds.pop(1))
    return [message for each in rounds for message in each]


def _clipped_message(message: ChatMessage, cap: int) -> ChatMessage:
    return replace(
        message,
        content=_clipped(message.content, cap),
        tool_calls=tuple(_clipped_call(call, cap) for call in message.tool_calls),
        answers=message.answers and _clipped_call(message.answers, cap),
    )


def _clipped_call(call: ToolCall, cap: int) -> ToolCall:
    """The arguments stay a JSON object, since servers parse them."""
    if _tokens(call.arguments) <= cap:
        return call
    with suppress(ValueError, RecursionError, AttributeError):
        values = json.loads(call.arguments).items()
        short = {k: _clipped(v, cap // 2) if isinstance(v, str) else v for k, v in values}
        if _tokens(arguments := json.dumps(short, ensure_ascii=False)) <= cap:
            return replace(call, arguments=arguments)
    return replace(call, arguments="{}")


def _clipped(text: str, cap: int) -> str:
    """Its start and its end."""
    size, keep, short = _tokens(text), len(text) // 2, text
    while size > cap and keep:
        keep = keep * cap // size
        short = f"{text[:keep]}{_GAP}{text[len(text) - keep :]}"
        size = _tokens(short)
    return short


def _digest(dropped: Messages, share: int) -> Messages:
    """Half is for the first things said. In the rest, numbers and addresses take precedence."""
    left = share - _PER_MESSAGE - _tokens(_DIGEST)
    cap = max(_SHORTEST_CLIP, min(_LONGEST_QUOTE, left // 2))
    said = dict.fromkeys(m.content for m in dropped if m.role == "user" and m.content)
    quotes = [f'"{_clipped(text, cap)}" ' for text in said]
    chosen: set[int] = set()
    passes: list[tuple[Callable[[str], bool], int]] = [(bool, left // 2), (_has_code, 0), (bool, 0)]
    for wanted, reserve in passes:
        for at, quote in enumerate(quotes):
            if left > reserve and at not in chosen and wanted(quote) and _tokens(quote) <= left:
                chosen.add(at)
                left -= _tokens(quote)
    text = "".join(quotes[at] for at in sorted(chosen)).rstrip()
    return [ChatMessage("user", _DIGEST.format(text))] if text else []


def _has_code(text: str) -> bool:
    return "@" in text or any(map(str.isdigit, text))
