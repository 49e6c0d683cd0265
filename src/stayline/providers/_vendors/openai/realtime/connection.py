"""One socket: what we send in order, and what the vendor's events mean."""

import asyncio
import logging
import time
from base64 import b64encode
from collections import deque
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import suppress
from typing import Any

from stayline.audio.convert import Converter
from stayline.audio.pcm import Audio
from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import ChatMessage
from stayline.protocol.specs import AudioFormat
from stayline.providers._interfaces.realtime import (
    ExpiryAnnounced,
    RealtimeConnection,
    RealtimeEvent,
    UserWords,
)
from stayline.providers._shared.socket import VendorSocket
from stayline.providers._vendors.openai.realtime import items
from stayline.providers._vendors.openai.realtime.responses import BUSY, Responses
from stayline.providers._vendors.openai.realtime.session import SAMPLE_RATE
from stayline.text.echo import recites

_log = logging.getLogger(__name__)
_MOST_UNSENT = 10_000  # Over three minutes of audio, and more than any replay.
_NOTICE_S = 60
_RACES = (BUSY, "response_cancel_not_active")  # With the vendor's turn detection. No harm is done.
_UNREADABLE = (AttributeError, KeyError, TypeError, ValueError)


class Connection(RealtimeConnection):
    def __init__(self, socket: VendorSocket, limit_s: float, keyterms: Sequence[str]) -> None:
        self._keyterms = keyterms
        self._socket, self._route, self._limit_s = socket, socket.route, limit_s
        self._unsent: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self._events: asyncio.Queue[RealtimeEvent | ProviderError] = asyncio.Queue()
        self._responses = Responses(self._route, self._send, self._events.put_nowait)
        self._converter: Converter | None = None
        self._unanswered: deque[str] = deque(maxlen=64)  # The user's items since the last response.
        self._tasks: list[asyncio.Task[None]] = []

    async def open(self, update: dict[str, Any], seed: Iterable[items.Item]) -> None:
        """Returns once the vendor has accepted the settings."""
        with suppress(ProviderError):  # If it has hung up, what it sent first says why.
            await self._socket.send(update)
        try:
            while (event := await self._receive())["type"] != "session.updated":
                if event["type"] == "session.created":
                    self._expect_expiry(event["session"].get("expires_at"))
                elif event["type"] == "error":
                    raise self._fatal(event["error"]) or self._refusal(event["error"])
        except _UNREADABLE as error:
            raise self._unreadable(error) from None
        for item in seed:
            self._add(item)
        self._tasks += [asyncio.create_task(self._read()), asyncio.create_task(self._write())]

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        try:
            await asyncio.gather(*self._tasks, return_exceptions=True)
        finally:
            await self._socket.close()

    async def events(self) -> AsyncGenerator[RealtimeEvent, None]:
        while not isinstance(event := await self._events.get(), ProviderError):
            yield event
        raise event

    def hear(self, audio: Audio) -> None:
        if not self._converter or self._converter.source.sample_rate != audio.sample_rate:
            source = AudioFormat(sample_rate=audio.sample_rate)
            self._converter = Converter(source, AudioFormat(sample_rate=SAMPLE_RATE))
        if pcm := self._converter.feed(audio.pcm):
            self._send({"type": "input_audio_buffer.append", "audio": b64encode(pcm).decode()})

    def see(self, image: bytes, media_type: str) -> None:
        self._add(items.image(image, media_type))

    def tell(self, messages: Sequence[ChatMessage]) -> None:
        for message in messages:
            self._add(items.new_message(message))

    def respond(self, response: str, script: str | None = None) -> None:
        self._responses.ask(response, script)

    def cut(self, response: str, heard_ms: int) -> None:
        self._responses.cut(response, heard_ms)

    def _add(self, item: items.Item) -> None:
        self._send({"type": "conversation.item.create", "item": item})

    def _send(self, event: dict[str, Any]) -> None:
        self._unsent.put_nowait(event)
        if self._unsent.qsize() == _MOST_UNSENT and self._tasks:
            self._events.put_nowait(self._route.outage("stopped reading what is sent to it"))

    async def _write(self) -> None:
        with suppress(ProviderError):  # The reader sees the same failure, after its cause.
            while True:
                await self._socket.send(await self._unsent.get())

    async def _read(self) -> None:
        try:
            while True:
                self._take(await self._receive())
        except ProviderError as error:
            self._events.put_nowait(error)
        except _UNREADABLE as error:
            self._events.put_nowait(self._unreadable(error))

    async def _receive(self) -> dict[str, Any]:
        if isinstance(event := await self._socket.receive(), bytes):
            raise self._route.outage("sent a binary message", advice="Check base_url.")
        return event

    def _take(self, event: dict[str, Any]) -> None:
        match event["type"]:
            case "input_audio_buffer.committed":
                self._unanswered.append(event["item_id"])
            case "conversation.item.input_audio_transcription.completed":
                text = event["transcript"].strip()
                if text and not recites(text, self._keyterms, least=2):
                    # One turn of ours may be several of the vendor's, so the parts need a gap.
                    answered = event["item_id"] not in self._unanswered
                    self._events.put_nowait(UserWords(f" {text}", answered))
            case "response.created":
                if self._responses.created(event["response"]):
                    self._unanswered.clear()
            case "response.done":
                self._responses.done(event["response"])
            case "conversation.item.input_audio_transcription.failed":
                said = event["error"].get("message")
                _log.warning("%s", self._route.error("could not transcribe the user", said))
            case "error":
                if fatal := self._fatal(event["error"]):
                    raise fatal
                raced = event["error"].get("code") in _RACES
                reported = self._route.error("reported an error", event["error"].get("message"))
                _log.log(logging.DEBUG if raced else logging.WARNING, "%s", reported)
                self._responses.refused(event["error"])
            case _ if "response_id" in event:
                self._responses.progressed(event)

    def _expect_expiry(self, expires_at: float | None) -> None:
        """An end that is already past shows only that our clock is wrong."""
        if expires_at and 0 < (left_s := expires_at - time.time()) < self._limit_s - 1:
            self._tasks.append(asyncio.create_task(self._announce_expiry(left_s)))

    async def _announce_expiry(self, left_s: float) -> None:
        """Not at once, since an announcement asks for a new connection at the next gap."""
        notice_s = min(_NOTICE_S, left_s / 2)
        await asyncio.sleep(left_s - notice_s)
        self._events.put_nowait(ExpiryAnnounced(notice_s))

    def _fatal(self, error: dict[str, Any]) -> ProviderError | None:
        if error.get("code") == "invalid_api_key" or error.get("type") == "authentication_error":
            return self._route.key_rejected(401)
        if error.get("code") == "session_expired":
            return self._route.outage("ended the session at its time limit")
        return None

    def _refusal(self, error: dict[str, Any]) -> ProviderError:
        if error.get("type") == "server_error" or error.get("code") == "rate_limit_exceeded":
            return self._route.outage("could not start a session", error.get("message"))
        advice = "Check the provider's options and extra."
        return self._route.error("refused the session", error.get("message"), advice)

    def _unreadable(self, error: Exception) -> ProviderError:
        what = f"sent what cannot be read ({type(error).__name__})"
        return self._route.outage(what, advice="Check base_url.")
