"""Which models serve the call: opening them, updates, reconnects, and falling back to a cascade."""

from functools import partial
from typing import Literal

from stayline.core import effects, inputs
from stayline.protocol.specs import CASCADE, AgentSpec
from stayline.testing._sim.core import realtime, specs
from stayline.testing._sim.core.generation import Generator
from stayline.testing._sim.core.recognition import Recogniser
from stayline.testing._sim.core.worker import Action, Part, Worker

_CASCADE = inputs.ResponderOpened([{"provider": "llm"}])
_SHELL = {"name": "shell", "executor": "workspace", "timeout": 10}


class Responder(Part):
    def __init__(self, worker: Worker, generator: Generator) -> None:
        self._generator, self._recogniser = generator, Recogniser(worker)
        self._model = realtime.RealtimeModel(worker, generator)
        super().__init__(worker)

    def reset(self) -> None:
        self.serving: Literal["cascade", "realtime"] | None = None
        self._queued: list[effects.StartReply] = []  # Asked for while there was no connection.
        self._dialling: int | None = None
        self._earlier: list[str] = []  # Unanswered when the model was lost, and in no open turn.

    @property
    def holds_words(self) -> bool:
        return bool(self._recogniser.words or self._model.backlog)

    def actions(self) -> dict[Action, float]:
        return {self._update: 1.5, self._lose_connection: 4 if self._model.connection else 0}

    def perform(self, effect: effects.Effect) -> None:
        match effect:
            case effects.OpenResponder():
                self._dial(self._random.choice((20, 20, 1_500)), self._open)
            case effects.CloseResponder():
                self.reset()
                self._model.reset()
                self._worker.feed_later(20, inputs.ResponderClosed())
            case effects.StartReply():
                self._start(effect)
            case effects.AdoptReply():
                self._model.respond(effect.reply, "")
            case effects.EndReply():
                self._queued = [each for each in self._queued if each.reply != effect.reply]

    def hear(self, word: str) -> None:
        self._recogniser.hear(word, interims=self.serving == "cascade")
        if self.serving == "realtime":
            self._model.hear(word)

    def hear_pause(self) -> None:
        if self.serving == "realtime":
            self._model.hear_pause()
        if self._worker.chance(0.2):  # Or few of these would fall inside a turn.
            actions = self.actions()
            upset = self._random.choices(list(actions), list(actions.values()))[0]
            self._worker.later(self._random.randint(0, 700), upset)

    def _start(self, asked: effects.StartReply) -> None:
        script = asked.source if isinstance(asked.source, str) else ""
        if self.serving != "realtime":
            self._generator.start(asked.reply, script, streams_clauses=True)
        elif self._model.connection:
            self._model.respond(asked.reply, script)
        else:
            self._queued.append(asked)

    def _open(self) -> None:
        worker = self._worker
        if worker.chance(0.03):
            worker.feed(inputs.ResponderFailed(inputs.Failure("no provider opened")))
            return
        if worker.chance(0.1):
            worker.feed(inputs.Warned("provider_failed", "the first provider did not open"))
        worker.feed(self._use(realtime_model=bool(worker.state.agent.model)))

    def _use(self, *, realtime_model: bool) -> inputs.ResponderOpened:
        """A new model is given the speech that is yet to be answered."""
        if realtime_model and self.serving != "realtime":
            self._model.backlog = list(self._recogniser.words)
        self._model.retire()
        self.serving, self._dialling = "realtime" if realtime_model else "cascade", None
        if realtime_model:
            self._model.connect()
        queued, self._queued = self._queued, []
        for asked in queued:
            self._worker.feed_later(0, inputs.ReplyGenerated(asked.reply, unfinished=True))
        opened = realtime.OPENED if realtime_model else _CASCADE
        found = [_SHELL] if self._worker.state.spec.workspace else []
        return inputs.ResponderOpened(opened.stages, opened.server_vad, found)

    def _update(self) -> None:
        worker, command = self._worker, f"cmd{next(self._worker.ids)}"
        if worker.state.status == "starting":
            return
        if worker.chance(0.2):
            worker.feed(inputs.Updated(command, labels={"note": command}))
        else:
            agent = AgentSpec.model_validate(specs.agent(self._random))
            running = worker.state.status == "running"
            opened = self._use(realtime_model=bool(agent.model)) if running else None
            worker.feed(inputs.Updated(command, agent.model_dump(mode="json"), opened))
        worker.when_stored(partial(self._checks.commands.acknowledged.add, command))

    def _lose_connection(self) -> None:
        if self._model.connection:
            handle = self._model.disconnect()
            self._earlier = [] if self._recogniser.busy else list(self._model.backlog)
            if self.serving:  # The end of its reply may have been what a hang-up waited for.
                self._dial(self._random.choice((50, 800, 5_000)), partial(self._reconnect, handle))

    def _reconnect(self, handle: str | None) -> None:
        worker = self._worker
        if not worker.chance(0.2):
            self._model.connect()
            queued, self._queued = self._queued, []
            for asked in queued:
                self._start(asked)
            route: Literal["handle", "history"] = "handle" if handle else "history"
            worker.feed(inputs.ConnectionRestored(realtime.PROVIDER, route, realtime.OPENED, None))
        elif worker.state.agent.model[-1].provider == CASCADE:
            self._fall_back()
        else:
            worker.feed(inputs.ResponderFailed(inputs.Failure("no model is left", "model")))

    def _fall_back(self) -> None:
        worker, unanswered = self._worker, self._model.backlog
        opened = self._use(realtime_model=False)
        if self._recogniser.busy:
            self._recogniser.words[:0] = self._earlier
        worker.feed(inputs.ConnectionRestored(CASCADE, "history", opened, "no model is left"))
        if unanswered and not self._recogniser.busy:  # The core had taken it for noise.
            for word in unanswered:
                self._recogniser.hear(word, interims=False)
            worker.feed(inputs.SpeechStarted())
            worker.feed(inputs.SpeechEnded())

    def _dial(self, takes_ms: int, then: Action) -> None:
        """A close, an update or another dial overtakes it."""
        self._dialling = attempt = next(self._worker.ids)
        self._worker.later(takes_ms, lambda: self._dialling == attempt and then())
