"""One session's media and models: carries out the effects that concern them."""

import asyncio
from collections.abc import Callable
from typing import assert_never

from stayline.audio import silero
from stayline.audio.pcm import Audio
from stayline.core import effects, inputs
from stayline.engine.base.clock import SteadyClock
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.media.audio_input import AudioInput
from stayline.engine.media.playout import Playout
from stayline.engine.ops.recorder import Recorder
from stayline.engine.pipeline.cascade.responder import Cascade
from stayline.engine.pipeline.cascade.transcriber import Transcriber
from stayline.engine.pipeline.fallback import StageFailed
from stayline.engine.pipeline.realtime.responder import SessionView, SpeechToSpeech
from stayline.engine.pipeline.responder import Responder
from stayline.engine.runtime import Runtime
from stayline.engine.session.connection import Connection
from stayline.protocol.errors import WrongState
from stayline.protocol.prompt import Prompt
from stayline.protocol.specs import CASCADE, AgentSpec
from stayline.providers._registry.catalog import Catalog
from stayline.store.sessions import Claim


class Pipeline:
    def __init__(
        self,
        runtime: Runtime,
        claim: Claim,
        clock: SteadyClock,
        feed: Callable[[inputs.Input], None],
        session: SessionView,
    ) -> None:
        self._session, self._clock = session, clock
        self.playout = Playout(claim.epoch, feed)
        self._session_id = claim.session_id
        self._caller: Connection | None = None
        self.audio_input: AudioInput | None = None
        self._runtime, self._feed = runtime, feed
        self._tasks = BackgroundTasks()
        self._transcriber = Transcriber(self._tasks, feed)
        self._responder: Responder | None = None
        self._retired: list[Responder] = []  # Replaced, but still finishing a reply.

    async def open(
        self, agent: AgentSpec, prompt: Prompt, catalog: Catalog
    ) -> inputs.ResponderOpened:
        """Opens the agent's providers. Only once that has worked do they replace the old ones."""
        entries = catalog.choose(agent)
        if not agent.text_only and not silero.load.cache_info().currsize:
            await asyncio.to_thread(silero.load)
        models, stages = entries.pop("model", None), entries
        if len(models or ()) < len(agent.stages().get("model", ())):
            message = "A speech-to-speech model has no key, so what follows it serves the call."
            self._feed(inputs.Warned("stand_in", message, "model"))

        async def fall_back(error: StageFailed, speech: list[Audio]) -> None:
            """No model is left, so the agent's cascade takes the call, if it has one."""
            try:
                if not stages:
                    raise error
                opened = await self._use(Cascade(stages, self.playout, self._feed), agent, prompt)
            except StageFailed as last:
                self._feed(inputs.ResponderFailed(last.failure))
            else:
                self._feed(inputs.LinkUp(CASCADE, "history", opened, str(error)))
                if speech and not self._transcriber.busy:  # The core had taken it for noise.
                    for audio in speech:
                        self._transcriber.add(audio)
                    self._feed(inputs.SpeechStarted())
                    self._feed(inputs.SpeechEnded())

        if models:
            speaker = SpeechToSpeech(models, self.playout, self._feed, self._session, fall_back)
            try:
                return await self._use(speaker, agent, prompt)
            except StageFailed as error:
                if not stages:
                    raise
                self._feed(inputs.Warned("provider_failed", str(error), "model"))
        return await self._use(Cascade(stages, self.playout, self._feed), agent, prompt)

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
            self._runtime.tasks.spawn(responder.close())
            raise
        old, self._responder = self._responder, responder
        if old:
            self._retired.append(old)
            old.retire()
        self._transcriber.stage = responder.stages.get("listen")
        self._transcriber.language, self._transcriber.keyterms = agent.language, agent.keyterms
        self._close_retired()
        if self.audio_input:
            self.audio_input.endpointer.configure(agent.turn)
        self._tap()
        self._record(agent.record)
        return opened

    async def close(self) -> None:
        responders, self._retired = [*self._retired, self._responder], []
        self._responder = self._transcriber.stage = None
        self._record(False)
        self._tap()
        self._runtime.ticker.remove(self.playout)
        self._transcriber.forget()
        if self.audio_input:
            self.audio_input.forget()
        await self._tasks.close()
        for responder in filter(None, responders):
            await responder.close()

    def attach(self, caller: Connection, agent: AgentSpec, heard_ms: int) -> None:
        self.playout.attach(caller)
        self._caller = caller
        self._record(agent.record)
        if caller.hello.audio_in:
            self.audio_input = AudioInput(
                caller.hello, heard_ms, agent.turn, self._feed, self._transcriber.add
            )
            self.playout.on_sent = self.audio_input.echo.sent
            self._tap()

    def detach(self, *, dropped: bool) -> None:
        self._runtime.ticker.remove(self.playout)
        self.playout.attach(None)
        self._caller = None
        self._record(False)
        if self.audio_input:
            self.audio_input.close(keep_speech=not dropped)
            self.audio_input = None

    def hear(self, data: bytes, *, paused: bool) -> None:
        if self.audio_input and paused:
            self.audio_input.pass_over(data)
        elif self.audio_input:
            self.audio_input.hear(data)
            if recorder := self.playout.recorder:
                recorder.heard(data)

    def _record(self, wanted: bool) -> None:
        def keep(at_ms: int, samples: bytes) -> None:
            runtime.tasks.spawn(runtime.recordings.keep(self._session_id, at_ms, samples))

        runtime, playout, hello = self._runtime, self.playout, self._caller and self._caller.hello
        if wanted and hello and (hello.audio_in or hello.audio_out):
            playout.recorder = playout.recorder or Recorder(self._clock, hello, keep)
        elif playout.recorder:
            playout.recorder.close()
            playout.recorder = None

    def run_media(self, caller: Connection) -> None:
        """Until now the caller's audio only gathered, so what was said early is still answered."""
        if caller.hello.audio_in or caller.hello.audio_out:
            self._runtime.ticker.add(self.playout, self.audio_input)

    def perform(self, effect: effects.PipelineEffect) -> None:
        responder = self._responder
        match effect:
            case effects.Play():
                self.playout.play(effect.reply, effect.from_ms)
            case effects.Pause():
                self.playout.pause(effect.reply)
            case effects.StartReply():
                assert responder
                self.playout.open(effect.reply)
                responder.start_reply(effect)
            case effects.AdoptReply():
                assert responder
                self.playout.open(effect.reply)
                responder.adopt_reply(effect)
            case effects.EndReply():
                self.playout.close(effect.reply, cut=effect.cut)
                for each in filter(None, (responder, *self._retired)):
                    each.end_reply(effect)
                self._close_retired()
            case effects.Transcribe():
                self._transcriber.transcribe(effect.attempt)
            case effects.AwaitSilence():
                if self.audio_input:
                    self.audio_input.await_silence(effect.silence_ms)
            case effects.CancelTranscription():
                self._transcriber.cancel()
            case effects.ForgetSpeech():
                self._transcriber.forget()
                self._close_retired()
            case _:
                assert_never(effect)

    def _tap(self) -> None:
        if self.audio_input:
            responder = self._responder
            self.audio_input.tap = responder.hear if responder and responder.self_starting else None

    def _close_retired(self) -> None:
        if self._transcriber.busy:
            return
        for responder in [each for each in self._retired if not each.busy]:
            self._retired.remove(responder)
            self._runtime.tasks.spawn(responder.close())
