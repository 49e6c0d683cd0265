"""Opens a session, new or resumed."""

from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import Prompt
from stayline.providers._interfaces.failures import KeyRejected
from stayline.providers._interfaces.realtime import (
    HandleRefused,
    Profile,
    Realtime,
    RealtimeConnection,
)
from stayline.providers._shared.adapter import Adapter, Endpoint
from stayline.providers._shared.extra import refuse_reserved
from stayline.providers._shared.socket import VendorSocket
from stayline.providers._vendors.gemini.live import messages
from stayline.providers._vendors.gemini.live.connection import GeminiConnection, receive
from stayline.providers._vendors.gemini.manifest import GeminiLiveOptions
from stayline.providers._vendors.gemini.request import camel_cased
from stayline.providers._vendors.gemini.wire import BAD_KEY, ENDING

_RESERVED = {"model", "systemInstruction", "tools", "sessionResumption", "historyConfig"}


class GeminiLiveModel(Adapter[GeminiLiveOptions], Realtime):
    Options = GeminiLiveOptions

    def __init__(self, options: GeminiLiveOptions, endpoint: Endpoint, language: str) -> None:
        super().__init__(options, endpoint, language)
        self.model, self._extra = options.model, camel_cased(endpoint.extra)
        refuse_reserved(self._extra, _RESERVED)
        self.profile = Profile(
            connection_s=options.connection_limit,
            handle_s=options.handle_lifetime,
            seed_characters=options.seed_characters,
        )
        service = "/ws/google.ai.generativelanguage.{}.GenerativeService.BidiGenerateContent"
        self._url = ENDING.sub(
            lambda end: service.format((end[1] or "/v1beta")[1:]),
            endpoint.base_url.rstrip("/"),
            count=1,
        )

    async def connect(self, prompt: Prompt, handle: str | None) -> RealtimeConnection:
        key = self.endpoint.key
        socket = await VendorSocket.dial(
            self.endpoint, self._url, {"x-goog-api-key": key} if key else {}
        )
        try:
            await self._set_up(socket, prompt, handle)
        except BaseException:
            await socket.close()
            raise
        return GeminiConnection(socket, messages.resumable(prompt, self.options, handle))

    async def _set_up(self, socket: VendorSocket, prompt: Prompt, handle: str | None) -> None:
        try:
            await socket.send(messages.setup(prompt, self.options, handle, self._extra))
            while (await receive(socket)).setup_complete is None:
                pass
        except ProviderError as error:
            raise self._refusal(socket, error, resuming=bool(handle)) from None
        if not handle and (history := messages.seed(prompt.messages)):
            await socket.send(history)

    def _refusal(
        self, socket: VendorSocket, error: ProviderError, *, resuming: bool
    ) -> ProviderError:
        """The vendor accepts any handshake, and refuses with a close code."""
        said, code = str(error), socket.close_code
        if BAD_KEY.search(said):
            return KeyRejected(f"{self._url} rejected the key, or got none. Check api_key.")
        if resuming and code in (1007, 1008, 1011):
            return HandleRefused(said)
        if code in (1007, 1008):
            return socket.why_closed("Check the provider's model, options and extra.")
        return error
