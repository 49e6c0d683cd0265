"""Matches tool results to a speech-to-speech model's calls, across its connections."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from stayline.core import Call, call_signature
from stayline.protocol.prompt import ChatMessage, ToolCall


class ModelToolCalls:
    def __init__(self) -> None:
        self._open: dict[str, list[ToolCall]] = defaultdict(list)  # Made on this connection.
        self._spanning: dict[str, Call] = {}
        self._repeats: list[ChatMessage] = []

    def reconnected(self, spanning: Iterable[Call]) -> None:
        self._open.clear()
        self._repeats.clear()
        self._spanning = {call_signature(call.request): call for call in spanning}

    def is_new(self, asked: ToolCall) -> bool:
        """A finished call that spans the restart is answered from the journal, not run again."""
        key = call_signature(asked)
        if (earlier := self._spanning.get(key)) and earlier.status != "running":
            self._repeats.append(replace(earlier.answer(), answers=asked))
            return False
        self._open[key].append(asked)
        return True

    def spoken(self) -> None:
        """The caller has been told the results so far, so the same call again is meant."""
        self._spanning = {k: call for k, call in self._spanning.items() if call.status == "running"}

    def not_run(self, calls: Iterable[ToolCall]) -> list[ChatMessage]:
        """Closes calls whose reply was cut before they began, or the model would wait on them."""
        closed = [call for call in calls if call in self._open.get(call_signature(call), ())]
        for call in closed:
            self._open[call_signature(call)].remove(call)
        self._open = defaultdict(list, {key: made for key, made in self._open.items() if made})
        return [ChatMessage("tool", "Not run: the user spoke first.", answers=c) for c in closed]

    def addressed(self, new_messages: Iterable[ChatMessage]) -> list[ChatMessage]:
        """A result goes to the calls that this connection has open, or else in as text."""
        told, self._repeats = self._repeats, []
        for message in new_messages:
            if not (call := message.answers):
                told.append(message)
            elif made := self._open.pop(call_signature(call), None):
                told += [replace(message, answers=each) for each in made]
            else:
                note = f"[Result of the earlier {call.name} call: {message.content}]"
                told.append(ChatMessage("user", note))
        return told
