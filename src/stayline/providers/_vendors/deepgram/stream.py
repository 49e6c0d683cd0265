"""Utterances, passed in order to a recogniser whose connection may come and go."""

import asyncio
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from stayline.audio.pcm import Audio
from stayline.protocol.errors import ProviderError, StaylineError
from stayline.providers._shared.socket import KeptSocket, Message, VendorSocket
from stayline.providers._vendors.deepgram.recognisers import Flux, Interim, Nova, Recogniser
from stayline.providers._vendors.deepgram.service import Service

KEEP_ALIVE_S = 3.0
STALL_S = 3.0
_FRAME_BYTES = 32_000


def _new_words() -> asyncio.Future[str]:
    words: asyncio.Future[str] = asyncio.get_running_loop().create_future()
    # Reading the exception keeps asyncio from logging it when nobody awaits the future.
    words.add_done_callback(lambda done: done.cancelled() or done.exception())
    return words


@dataclass(slots=True)
class _Utterance:
    sample_rate: int
    audio: asyncio.Queue[bytes | None] = field(default_factory=asyncio.Queue)
    words: asyncio.Future[str] = field(default_factory=_new_words)

    def fail(self, error: ProviderError) -> None:
        if not self.words.done():
            self.words.set_exception(error)


class Stream:
    """An utterance's audio is held until the one before has its words, so the two never mix."""

    _recogniser: Recogniser

    def __init__(
        self, service: Service, query: Mapping[str, object], interim: Interim | None
    ) -> None:
        """With no `interim` it is for recorded audio, and leaves deadlines to its caller."""
        self._service, self._query, self._interim = service, query, interim
        self._stall_s = STALL_S if interim else None
        self._kept = KeptSocket(self._dial, self._receive, self._lose, self._keep, KEEP_ALIVE_S)
        self._sample_rate = 16_000
        self._waiting: deque[_Utterance] = deque()
        self._open: _Utterance | None = None
        self._sending: _Utterance | None = None
        self._worker: asyncio.Task[None] | None = None

    @property
    def keeps_up(self) -> bool:
        """Whether interim words are coming for what is being heard."""
        return self._is_live and self._recogniser.keeps_up

    @property
    def _is_live(self) -> bool:
        """The recogniser is at the utterance that is not yet flushed."""
        return self._open is not None and self._open is self._sending

    async def connect(self) -> None:
        await self._kept.get()

    def hear(self, audio: Audio) -> None:
        if not audio.pcm:
            return
        if not self._open:
            self._open = _Utterance(audio.sample_rate)
            if not self._waiting:
                self._worker = asyncio.create_task(self._work())
            self._waiting.append(self._open)
        if not self._open.words.done():
            pcm = audio.resampled(self._open.sample_rate).pcm
            for at in range(0, len(pcm), _FRAME_BYTES):
                self._open.audio.put_nowait(pcm[at : at + _FRAME_BYTES])

    def flush(self) -> asyncio.Future[str]:
        utterance, self._open = self._open, None
        if utterance:
            utterance.audio.put_nowait(None)
            return utterance.words
        nothing = _new_words()
        nothing.set_result("")
        return nothing

    async def aclose(self) -> None:
        if self._worker:
            self._worker.cancel()
        while self._waiting:
            self._waiting.popleft().fail(self._service.route.error("was closed"))
        await self._kept.close()
        if self._worker:
            await asyncio.wait([self._worker])

    async def _work(self) -> None:
        while self._waiting:
            utterance = self._waiting[0]
            try:
                words = await self._recognise(utterance)
                if not utterance.words.done():
                    utterance.words.set_result(words)
            except ProviderError as error:
                utterance.fail(error)
            except StaylineError as error:  # The operator's policy refused the address.
                utterance.fail(ProviderError(str(error)))
            self._waiting.popleft()
            self._sending = None

    async def _recognise(self, utterance: _Utterance) -> str:
        """Runs to the end even if nobody wants the words, or they would join the next ones."""
        self._sample_rate = utterance.sample_rate
        await self._kept.get()
        while self._recogniser.sample_rate != utterance.sample_rate:
            self._kept.replace()
            await self._kept.get()
        recogniser, self._sending = self._recogniser, utterance
        try:
            while pcm := await utterance.audio.get():
                async with asyncio.timeout(self._stall_s):
                    await recogniser.send(pcm)
            async with asyncio.timeout(self._stall_s):
                return await recogniser.finish()
        except TimeoutError:
            self._abandon(recogniser)
            raise self._service.route.outage("stopped answering") from None
        except ProviderError:
            self._abandon(recogniser)
            raise

    def _abandon(self, recogniser: Recogniser) -> None:
        if recogniser.socket is self._kept.current:
            self._kept.replace()

    async def _dial(self) -> VendorSocket:
        sample_rate = self._sample_rate
        socket = await self._service.dial({**self._query, "sample_rate": sample_rate})
        self._recogniser = (Flux if self._service.is_flux else Nova)(
            socket, sample_rate, self._pass_on
        )
        return socket

    def _receive(self, message: Message) -> None:
        if isinstance(message, dict):
            if message.get("type") == "Error":
                raise self._service.failure(message)
            self._recogniser.receive(message)

    def _pass_on(self, text: str, end_of_turn: bool) -> None:
        if self._interim and self._is_live:
            self._interim(text, end_of_turn)

    def _lose(self, error: ProviderError) -> None:
        self._sending = None
        self._recogniser.lose(error)

    async def _keep(self, socket: VendorSocket) -> None:
        if socket is self._recogniser.socket:
            await self._recogniser.keep_alive()
