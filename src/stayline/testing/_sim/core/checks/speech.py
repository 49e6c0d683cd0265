"""Each word that the user speaks becomes a turn once, whatever happens to the models meanwhile."""

from collections import Counter
from collections.abc import Iterable

from stayline.core import Conversation, State, Step, effects, inputs, records
from stayline.testing._sim.core.checks.base import Check, Journal, made, stored

_CLEAR_SPEECH_MS = 500


class WordCheck(Check):
    def __init__(self) -> None:
        self._owed: set[str] = set()
        self._listening = self._speaking = self._model_away = False

    def spoken(self, word: str) -> None:
        if self._listening:
            self._owed.add(word)

    def excuse(self, words: Iterable[str]) -> None:
        self._owed.difference_update(words)

    def new_owner(self, state: State, now_ms: int) -> None:
        self._owed.clear()  # Speech is not acknowledged until it is a turn.
        self._listening = self._speaking = self._model_away = False

    def handled(self, event: inputs.Input, step: Step) -> None:
        if isinstance(event, inputs.SpeechStarted | inputs.SpeechEnded):
            self._speaking = isinstance(event, inputs.SpeechStarted)
        for record in step.records:
            match record:
                case records.UserSaid():
                    self.excuse(record.text.split())
                case records.ConnectionRestarting() | records.ConnectionRestarted():
                    self._model_away = isinstance(record, records.ConnectionRestarting)
                case records.StatusChanged():
                    self._listening = record.status == "running" and not step.state.hang_up
                case records.HangUpRequested() | records.ProblemReported(code="store_failed"):
                    self._listening = False
                case records.ProblemReported(stage="listen") | records.CallerLeft(dropped=True):
                    self._owed.clear()  # The caller is asked to repeat it, or sends it again.
            if not self._listening:
                self._owed.clear()

    def waiting(self, core: Conversation, now_ms: int) -> None:
        busy = self._speaking or self._model_away or core.state.turn
        if self._listening and core.needs_audio and not busy:
            assert core.deadline_ms is not None, "1: the user has finished, and nothing is due"

    def settled(self, state: State, journal: Journal) -> None:
        assert not self._owed, f"1: what the user said never became a turn: {sorted(self._owed)}"
        text = " ".join(said.text for said in stored(records.UserSaid, journal))
        times = Counter(word for word in text.split() if word.startswith("word"))
        twice = [word for word, count in times.items() if count > 1]
        assert not twice, f"1: the user's words were answered twice: {twice}"


class RecognitionCheck(Check):
    """What comes of a cascade's interim words, its turn scores, and speech with no transcript."""

    def __init__(self) -> None:
        self._attempt: int | None = None  # The latest, unless the user has spoken since.
        self._guessed: set[str] = set()
        self._corrected: set[str] = set()
        self._unheard_ms: int | None = None  # Speech to an idle agent, with no words so far.
        self._in_utterance = False

    def new_owner(self, state: State, now_ms: int) -> None:
        self._attempt, self._unheard_ms, self._in_utterance = None, None, False

    def handled(self, event: inputs.Input, step: Step) -> None:
        self._note(event, step)
        for said in made(records.UserSaid, step):
            assert self._corrected.isdisjoint(said.text.split()), "2: a corrected word was kept"
        for asked in made(effects.Transcribe, step):
            self._attempt = asked.attempt
        if made(effects.ForgetSpeech, step):
            missed = (self._unheard_ms or 0) >= _CLEAR_SPEECH_MS and step.state.status == "running"
            if missed and isinstance(event, inputs.Transcribed | inputs.SpeechEnded):
                assert step.state.turn, "1: speech with no transcript got no answer"
            self.new_owner(step.state, step.now_ms)
        elif step.records:
            self._unheard_ms = None

    def _note(self, event: inputs.Input, step: Step) -> None:
        state = step.state
        match event:
            case inputs.SpeechStarted():
                idle = not (self._in_utterance or state.turn or state.hang_up or state.agent.model)
                self._attempt, self._unheard_ms = None, 0 if idle else None
                self._in_utterance = True
            case inputs.SpeechPaused() if self._unheard_ms is not None:
                self._unheard_ms += event.voiced_ms
            case inputs.InterimTranscript():
                self._guessed.update(event.text.split())
                self._unheard_ms = None
            case inputs.Transcribed() if event.text:
                self._unheard_ms = None
                if event.attempt == self._attempt:
                    self._corrected |= {w for w in self._guessed if w.startswith("guess")}
            case inputs.TurnScored():
                settings = state.agent.turn
                for wait in made(effects.AwaitSilence, step):
                    assert event.attempt == self._attempt, "5: a stale score ended a turn"
                    allowed = settings.shortest_ms <= wait.silence_ms <= settings.longest_ms
                    assert allowed, "a score set a wait outside the agent's limits"
