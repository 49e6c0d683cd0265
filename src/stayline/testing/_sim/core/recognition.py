"""A streaming recogniser and a turn scorer, whose answers may come late, or never."""

from functools import partial

from stayline.core import effects, inputs
from stayline.testing._sim.core.worker import Part


class Recogniser(Part):
    def reset(self) -> None:
        self.words: list[str] = []
        self.busy = False  # It holds audio, with or without words.

    def hear(self, word: str, *, interims: bool) -> None:
        self.words += filter(None, [word])
        self.busy = True
        if word and interims and self._worker.chance(0.5, fault=False):
            guess = f"guess{next(self._worker.ids)}" if self._worker.chance(0.3) else word
            text, end_of_turn = " ".join([*self.words[:-1], guess]), self._worker.chance(0.2)
            self._worker.feed(inputs.InterimTranscript(text, end_of_turn))

    def perform(self, effect: effects.Effect) -> None:
        worker, random = self._worker, self._random
        match effect:
            case effects.Transcribe() if not worker.chance(0.03):
                worker.later(random.choice((0, 80, 700)), partial(self._recognise, effect.attempt))
            case effects.ScoreTurn():
                scored = inputs.TurnScored(effect.attempt, random.choice((None, 0, 0.3, 0.6, 1)))
                worker.feed_later(effect.after_ms + random.choice((20, 20, 900)), scored)
            case effects.ForgetSpeech() | effects.CloseResponder():
                self.reset()

    def _recognise(self, attempt: int) -> None:
        if self._worker.chance(0.05):
            answer = inputs.Transcribed(attempt, "", inputs.Failure("it failed", "listen"))
        else:
            finished = self._random.choice((None, None, None, 0.95))
            answer = inputs.Transcribed(attempt, " ".join(self.words), finished=finished)
        self._worker.feed(answer)
