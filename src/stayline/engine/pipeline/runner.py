"""One session's media and models: carries out the effects that concern them."""

import asyncio
from collections.abc import Callable
from typing import assert_never

from stayline.audio import silero
from stayline.audio.pcm import Audio
from stayline.core import State, effects, inputs, next_prompt
from stayline.engine.base.clock import SteadyClock
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.media.audio_input import AudioInput, Tap
from stayline.engine.media.playout import Caller, Playout
from stayline.engine.media.ticker import Ticker
from stayline.engine.media.turn_scorer import TurnScorer
from stayline.engine.ops.recorder import Recorder
from stayline.engine.ops.recordings import Recordings
from stayline.engine.pipeline.cascade.responder import Cascade
from stayline.engine.pipeline.cascade.transcriber import Transcriber
from stayline.engine.pipeline.fallback import StageFailed
from stayline.engine.pipeline.realtime.responder import SpeechToSpeech
from stayline.engine.pipeline.responder import Responder
from stayline.protocol.errors import WrongState
from stayline.protocol.prompt import Prompt
from stayline.protocol.specs import CASCADE, AgentSpec
from stayline.providers._registry.catalog import Catalog


class Pipeline:
    def __init__(
        self,
        *,
        state: State,
        epoch: int,
        clock: SteadyClock,
        feed: Callable[[inputs.Input], None],
        between_turns: Callable[[], bool],
        ticker: Ticker,
        scorer: TurnScorer,
        recordings: Recordings,
        worker_tasks: BackgroundTasks,
    ) -> None:
        """`worker_tasks` owns what has to outlast the session."""
        self._state, self._clock, self._feed = state, clock, feed
        self._between_turns, self._ticker, self._scorer = between_turns, ticker, scorer
        self._recordings, self._worker_tasks = recordings, worker_tasks
        self._playout = Playout(epoch, feed, on_sent=self._sent, on_cleared=self._cleared)
        self._caller: Caller | None = None
        self._audio_input: AudioInput | None = None
        self._model_heard_ms: dict[str | None, int] = {}  # Of the instance that last dropped.
        self._recorder: Recorder | None = None
        self._tasks = BackgroundTasks()
        self._transcriber = Transcriber(self._tasks, feed)
        self._scoring: asyncio.Task[None] | None = None
        self._responder: Responder | None = None
        self._retired: list[Responder] = []  # Replaced, but still finishing a reply.
        self._prefilled = state.turn_count

    @property
    def takes_audio(self) -> bool:
        return bool(self._audio_input)

    @property
    def received_ms(self) -> int | None:
        return self._audio_input.received_ms if self._audio_input else None

    @property
    def quiet_until_ms(self) -> int | None:
        return self._audio_input.quiet_until_ms if self._audio_input else None

    async def open(
        self, agent: AgentSpec, prompt: Prompt, catalog: Catalog
    ) -> inputs.ResponderOpened:
        """Opens the agent's providers. Only once that has worked do they replace the old ones."""
        entries = catalog.choose(agent)
        if not agent.text_only and not silero.load.cache_info().currsize:
            await asyncio.to_thread(silero.load)
        if "listen" in entries and agent.turn.smart_turn and agent.turn.adaptive:
            self._scorer.prepare()
        models, stages = entries.pop("model", None), entries
        if len(models or ()) < len(agent.stages().get("model", ())):
            message = "A speech-to-speech model has no key, so what follows it serves the call."
            self._feed(inputs.Warned("stand_in", message, "model"))

        earlier: list[Audio] = []  # Unanswered when the model was lost, and in no open turn.

        def note_loss(speech: list[Audio]) -> None:
            earlier[:] = [] if self._transcriber.busy else speech

        async def fall_back(error: StageFailed, speech: list[Audio]) -> None:
            """No model is left, so the agent's cascade takes the call, if it has one."""
            try:
                if not stages:
                    raise error
                opened = await self._use(Cascade(stages, self._playout, self._feed), agent, prompt)
            except StageFailed as last:
                self._feed(inputs.ResponderFailed(last.failure))
            else:
                if earlier and self._transcriber.busy:  # The user has spoken again since.
                    self._transcriber.put_first(earlier)
                self._feed(inputs.ConnectionRestored(CASCADE, "history", opened, str(error)))
                if speech and not self._transcriber.busy:  # The core had taken it for noise.
                    for audio in speech:
                        self._transcriber.add(audio)
                    self._feed(inputs.SpeechStarted())
                    self._feed(inputs.SpeechEnded())

        if models:
            speaker = SpeechToSpeech(
                models,
                self._playout,
                self._feed,
                state=self._state,
                clock=self._clock,
                between_turns=self._between_turns,
                on_lost=note_loss,
                fall_back=fall_back,
            )
            try:
                return await self._use(speaker, agent, prompt)
            except StageFailed as error:
                if not stages:
                    raise
                self._feed(inputs.Warned("provider_failed", str(error), "model"))
        return await self._use(Cascade(stages, self._playout, self._feed), agent, prompt)

    def see(self, image: bytes, media_type: str) -> None:
        if not self._responder:
            raise WrongState("Cannot show an image until the session is running")
        self._responder.see(image, media_type)

    async def _use(
        self, responder: Responder, agent: AgentSpec, prompt: Prompt
    ) -> inputs.ResponderOpened:
        try:
            opened = await responder.open(prompt)
        except BaseException:
            self._worker_tasks.spawn(responder.close())
            raise
        old, self._responder = self._responder, responder
        if old:
            self._retired.append(old)
            old.retire()
        if old and self._transcriber.busy:
            responder.catch_up(old.unanswered_audio if old.server_vad else self._transcriber.audio)
        self._transcriber.configure(responder.stages.get("listen"), agent.language, agent.keyterms)
        self._close_retired()
        if self._audio_input:
            self._audio_input.configure(agent.turn, self._tap())
        self._record(agent.record)
        return opened

    async def close(self) -> None:
        responders, self._retired = [*self._retired, self._responder], []
        self._responder = None
        self._record(False)
        self._ticker.remove(self._playout)
        self._transcriber.close()
        if self._audio_input:
            self._audio_input.forget()
        await self._tasks.close()
        for responder in filter(None, responders):
            await responder.close()

    def attach(self, caller: Caller, heard_ms: int) -> None:
        agent = self._state.agent
        self._playout.attach(caller)
        self._caller = caller
        self._record(agent.record)
        heard_ms = max(heard_ms, self._model_heard_ms.get(caller.hello.instance, 0))
        if caller.hello.audio_in:
            self._audio_input = AudioInput(
                caller.hello, heard_ms, agent.turn, self._feed, self._transcriber.add, self._tap()
            )

    def detach(self, *, dropped: bool) -> None:
        self._ticker.remove(self._playout)
        self._playout.attach(None)
        instance, self._caller = self._caller.hello.instance if self._caller else None, None
        self._record(False)
        before_ms, self._model_heard_ms = self._model_heard_ms.get(instance, 0), {}
        if self._audio_input:
            model_listens = self._tap() is not None
            if dropped and instance and model_listens:  # Or it would hear the same speech twice.
                self._model_heard_ms[instance] = max(before_ms, self._audio_input.position_ms)
            self._audio_input.close(keep_speech=model_listens or not dropped)
            self._audio_input = None

    def run_media(self) -> None:
        """Until now the caller's audio only gathered, so what was said early is still answered."""
        if self._caller and (self._caller.hello.audio_in or self._caller.hello.audio_out):
            self._ticker.add(self._playout, self._audio_input)

    def hear(self, data: bytes) -> None:
        if self._audio_input and self._state.status == "paused":
            self._audio_input.pass_over(data)
        elif self._audio_input:
            self._audio_input.hear(data)
            if self._recorder:
                self._recorder.heard(data)

    def played(self, reply: int, played_ms: int) -> None:
        self._playout.reported(reply, played_ms)

    async def end_turn(self, at_ms: int | None) -> None:
        if self._audio_input:
            await self._audio_input.end_turn(at_ms)

    def reset_vad(self) -> None:
        if self._audio_input:
            self._audio_input.reset_vad()

    def perform(self, effect: effects.PipelineEffect) -> None:
        responder = self._responder
        match effect:
            case effects.Play():
                self._playout.play(effect.reply, effect.from_ms)
            case effects.Pause():
                self._playout.pause(effect.reply)
            case effects.StartReply():
                assert responder
                self._playout.open(effect.reply)
                responder.start_reply(effect)
            case effects.AdoptReply():
                assert responder
                self._playout.open(effect.reply)
                responder.adopt_reply(effect)
            case effects.EndReply():
                self._playout.close(effect.reply, cut=effect.cut)
                for each in filter(None, (responder, *self._retired)):
                    each.end_reply(effect)
                self._close_retired()
                self._prefill()
            case effects.Transcribe():
                self._transcriber.transcribe(effect)
            case effects.ScoreTurn():
                self._scoring = self._tasks.spawn(self._score(effect))
            case effects.AwaitSilence():
                if self._audio_input:
                    self._audio_input.await_silence(effect.silence_ms)
            case effects.CancelTranscription():
                self._transcriber.cancel()
                if self._scoring:
                    self._scoring.cancel()
            case effects.ForgetSpeech():
                self._transcriber.forget()
                self._close_retired()
            case _:
                assert_never(effect)

    async def _score(self, asked: effects.ScoreTurn) -> None:
        await asyncio.sleep(asked.after_ms / 1000)
        if self._audio_input and (audio := self._audio_input.until_pause(asked.silence_ms)):
            finished = await self._scorer.score(audio.pcm, audio.sample_rate)
            self._feed(inputs.TurnScored(asked.attempt, finished))

    def _prefill(self) -> None:
        """Once a turn, so that a model keeps what it read of a draft that was dropped."""
        state, responder = self._state, self._responder
        if responder and not (responder.busy or state.turn or self._prefilled == state.turn_count):
            self._prefilled = state.turn_count
            responder.prefill(lambda: next_prompt(state))

    def _tap(self) -> Tap | None:
        responder = self._responder
        return responder.hear if responder and responder.server_vad else None

    def _sent(self, data: bytes) -> None:
        if self._audio_input:
            self._audio_input.agent_sent(data)
        if self._recorder:
            self._recorder.sent(data)

    def _cleared(self) -> None:
        if self._recorder:
            self._recorder.cleared()

    def _record(self, wanted: bool) -> None:
        def keep(at_ms: int, samples: bytes) -> None:
            self._worker_tasks.spawn(self._recordings.keep(self._state.id, at_ms, samples))

        hello = self._caller and self._caller.hello
        if wanted and hello and (hello.audio_in or hello.audio_out):
            self._recorder = self._recorder or Recorder(self._clock, hello, keep)
        elif self._recorder:
            self._recorder.close()
            self._recorder = None

    def _close_retired(self) -> None:
        if self._transcriber.busy:
            return
        for responder in [each for each in self._retired if not each.busy]:
            self._retired.remove(responder)
            self._worker_tasks.spawn(responder.close())
