"""Text to speech: through Realtime at OpenAI, and by `/audio/speech` at other servers."""

from collections.abc import AsyncGenerator, Set
from functools import partial

from stayline.audio.pcm import Audio
from stayline.protocol.prompt import Prompt
from stayline.providers._interfaces.stages import Speak, WordEnd
from stayline.providers._shared.adapter import Adapter, Endpoint
from stayline.providers._vendors.openai.demands import Demand, known_demands, meeting_demands
from stayline.providers._vendors.openai.manifest import OpenAISpeakOptions
from stayline.providers._vendors.openai.realtime_voice import RealtimeVoice, is_realtime
from stayline.providers._vendors.openai.retired import SPEECH_MODELS
from stayline.providers._vendors.openai.routes import REALTIME, Server
from stayline.providers._vendors.openai.speech_route import SpeechRoute


class OpenAISpeak(Adapter[OpenAISpeakOptions], Speak):
    """A gateway to OpenAI looks like any other server, until it says that the model is gone."""

    Options = OpenAISpeakOptions

    def __init__(self, options: OpenAISpeakOptions, endpoint: Endpoint, language: str) -> None:
        super().__init__(options, endpoint, language)
        server = Server.at(endpoint)
        self._by_route = SpeechRoute(options, server)
        self._by_realtime = RealtimeVoice(options, server, language)
        self._retired = self._by_route.model in SPEECH_MODELS
        self._is_realtime = (
            is_realtime(self._by_route.model)
            or server.named_route == REALTIME
            or (self._retired and server.is_openai)
            or Demand.LIVE_MODEL in known_demands(endpoint.learnt)
        )
        self.model = self._by_route.model
        if self._is_realtime:
            self.model, self.warnings = self._by_realtime.model, self._by_realtime.warnings

    async def open(self, prompt: Prompt) -> None:
        if self._is_realtime:
            await self._by_realtime.open(prompt)

    async def close(self) -> None:
        await self._by_realtime.close()

    def speak(self, text: str, language: str) -> AsyncGenerator[Audio | WordEnd, None]:
        can_meet = {Demand.LIVE_MODEL} if self._retired else set()
        return meeting_demands(partial(self._ask, text, language), can_meet, self.endpoint.learnt)

    def _ask(
        self, text: str, language: str, demands: Set[Demand]
    ) -> AsyncGenerator[Audio | WordEnd, None]:
        if self._is_realtime or Demand.LIVE_MODEL in demands:
            return self._by_realtime.speak(text, language)
        return self._by_route.speak(text)
