"""Replies as a model and a voice make them: in pieces, slowly, and sometimes not to the end."""

from functools import partial

from stayline.core import inputs
from stayline.protocol.prompt import ToolCall
from stayline.testing._sim.core.worker import Part

_WORD_MS = 200
_CALLS = {"book": 10, "look": 10, "pay": 4, "none": 2, "shell": 2, "end_call": 1}


class Generator(Part):
    """Like a real vendor, it goes on sending after it has been cancelled."""

    def reset(self) -> None:
        self.audio_ms: dict[int, int] = {}
        self.unfinished: set[int] = set()

    def start(self, reply: int, script: str, *, streams_clauses: bool) -> None:
        worker, random = self._worker, self._random
        self.unfinished.add(reply)
        at_ms = random.choice((0, 200, 1_500))
        words = script.split() or [
            f"w{next(worker.ids)}" for _ in range(random.choice((0, 2, 9, 20)))
        ]
        worker.feed_later(at_ms, inputs.Used({"input_tokens": random.randint(1, 99)}))
        for start in range(0, len(words), 4):
            takes_ms = random.choice((0, 0, 600)) if streams_clauses else 0
            worker.later(at_ms, partial(self._write, reply, words[start : start + 4], takes_ms))
            at_ms += takes_ms + random.choice((1, 100, 1_200))
            if worker.chance(0.02):
                return  # It stalls for good.
        error = inputs.Failure("the model failed") if worker.chance(0.05) else None
        calls = self._calls() if not (script or error) and worker.chance(0.4) else ()
        for call in calls:
            worker.later(at_ms, partial(self._send, inputs.ToolAsked(reply, call)))
        ending = inputs.ReplyGenerated(reply, len(words) * _WORD_MS, calls, error)
        worker.later(at_ms + random.choice((0, 0, 500)), partial(self._send, ending))

    def break_off(self, reply: int) -> None:
        self._send(inputs.ReplyGenerated(reply, self.audio_ms.get(reply, 0), unfinished=True))

    def _calls(self) -> tuple[ToolCall, ...]:
        random = self._random
        if self._worker.chance(0.06):
            destination = random.choice(("sales", "sales", "nowhere"))
            return (ToolCall("transfer_call", f'{{"destination": "{destination}"}}'),)
        names = random.choices(list(_CALLS), list(_CALLS.values()), k=random.randint(1, 2))
        return tuple(ToolCall(name, f'{{"n": {random.randint(1, 3)}}}') for name in names)

    def _write(self, reply: int, words: list[str], takes_ms: int) -> None:
        if reply not in self.unfinished:
            return
        from_ms, text = self.audio_ms.get(reply, 0), " ".join(words) + " "
        ends_ms = tuple(from_ms + _WORD_MS * count for count in range(1, len(words) + 1))
        self._checks.replies.written[reply] += zip(words, ends_ms, strict=True)
        self.audio_ms[reply] = ends_ms[-1]
        ready = inputs.ClauseReady(reply, text, ends_ms[-1])
        if takes_ms:
            self._send(inputs.ClauseBegan(reply, text, ends_ms))
            self._worker.later(takes_ms, partial(self._send, ready))
        else:
            self._send(ready)

    def _send(self, fact: inputs.ReplyFact) -> None:
        if fact.reply in self.unfinished:
            if isinstance(fact, inputs.ReplyGenerated):
                self.unfinished.remove(fact.reply)
            self._worker.feed(fact)
