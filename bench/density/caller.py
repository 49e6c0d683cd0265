"""One caller. It is written to be cheap, since several hundred share a core with nothing to spare.

Each asks a question every cycle, in 20 ms frames, and plays what comes back against the clock.
"""

import asyncio
import json
import secrets
import socket
import struct
import time
from dataclasses import dataclass, field
from functools import cache

from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

from bench.servers import KEY
from bench.speech import BOOKING, FRAME_S, clip
from stayline.audio.convert import convert
from stayline.protocol.specs import AudioFormat
from stayline.sdk._channel.resuming import PULSE_MS

CYCLE_FRAMES = 301  # A question every 6.02 s, so that its phase against a 32 ms window varies.
CYCLE_S = CYCLE_FRAMES * FRAME_S
REPORT_FRAMES = 5  # Stayline's own clients say what they have played this often.
REPLY_S = 2.8
_AUDIO_HEADER = struct.Struct("<III")


@dataclass
class Tally:
    """What the callers saw. Only a turn that ends between `start` and `end` counts."""

    start: float
    end: float
    latencies_ms: list[float] = field(default_factory=list)
    missed: int = 0
    underruns: int = 0
    refused: int = 0


def _framed(opcode: Opcode, data: bytes) -> bytes:
    return Frame(opcode, data).serialize(mask=True)


@cache
def cycle(line: str, audio: AudioFormat) -> tuple[list[bytes], int]:
    """A cycle's frames as they go on the wire, and how many of them are speech."""
    speech, size = clip(line).pcm, audio.bytes_in(20)
    padded = speech.ljust(AudioFormat().bytes_in(20) * CYCLE_FRAMES, b"\0")
    data = convert(padded, AudioFormat(), audio)
    frames = [_framed(Opcode.BINARY, data[n * size :][:size]) for n in range(CYCLE_FRAMES)]
    return frames, len(speech) // AudioFormat().bytes_in(20)


class Caller(asyncio.Protocol):
    """A `native` one speaks Stayline's protocol as its SDK does. Any other sends only audio."""

    def __init__(self, number: int, audio: AudioFormat, tally: Tally, *, native: bool) -> None:
        self._line, self._audio, self._tally, self._native = number, audio, tally, native
        self._bytes_per_s, self._unread = audio.bytes_in(1_000), b""
        self._frames, self._speech_frames = cycle(BOOKING[number % len(BOOKING)], audio)
        self._at, self._asked_at, self._answered_at = 0, 0.0, 0.0
        self._reply, self._received_s, self._plays_until, self._reported_ms = 0, 0.0, 0.0, 0
        self._transport: asyncio.Transport | None = None

    async def dial(self, url: str) -> None:
        loop, wire = asyncio.get_running_loop(), ClientProtocol(uri := parse_uri(url))
        request = wire.connect()
        request.headers["Authorization"] = f"Bearer {KEY}"
        line = socket.create_connection((uri.host, uri.port))
        line.setblocking(False)
        await loop.sock_sendall(line, request.serialize())
        if b" 101 " not in (answer := await loop.sock_recv(line, 4096))[:16]:
            line.close()
            raise ConnectionError(answer)
        self._transport, _ = await loop.create_connection(lambda: self, sock=line)
        if self._native:
            formats = dict.fromkeys(("audio_in", "audio_out"), self._audio.model_dump())
            resumes = {"instance": secrets.token_hex(8), "pulse_ms": PULSE_MS}
            self._send({"type": "hello", "reports_playback": True, **formats, **resumes})

    def hang_up(self) -> None:
        if transport := self._transport:
            self._transport = None
            transport.write(_framed(Opcode.CLOSE, struct.pack("!H", 1000)))
            transport.close()

    def tick(self, due: float) -> None:
        """Sends the frame whose last sample was spoken at `due`."""
        if not self._transport:
            return
        self._transport.write(self._frames[self._at])
        self._at += 1
        if self._at == self._speech_frames:
            self._asked_at = due
        elif self._at == CYCLE_FRAMES:
            self._end_cycle()
        if self._native and self._at % REPORT_FRAMES == 0:
            played_ms = round((self._received_s - max(0, self._plays_until - due)) * 1000)
            if played_ms > self._reported_ms:
                self._reported_ms = played_ms
                self._send({"type": "playback", "reply": self._reply, "played_ms": played_ms})

    def data_received(self, data: bytes) -> None:
        data, at = self._unread + data, 0
        while len(data) - at >= 2:
            size, start = data[at + 1], at + 2
            if size >= 126:
                start += 2 if size == 126 else 8
                size = int.from_bytes(data[at + 2 : start])
            if start + size > len(data):
                break
            opcode, at = data[at] & 15, start + size
            if opcode == Opcode.BINARY:
                self._hear(data[start:at])
            elif opcode == Opcode.PING and self._transport:
                self._transport.write(_framed(Opcode.PONG, data[start:at]))
            elif opcode == Opcode.CLOSE:
                self.connection_lost(None)
        self._unread = data[at:]

    def connection_lost(self, exc: Exception | None) -> None:
        if self._transport:
            self._tally.refused += 1
            self._transport.abort()
            self._transport = None

    def _hear(self, chunk: bytes) -> None:
        now, size = time.monotonic(), len(chunk)
        if self._native:
            self._reply, size = _AUDIO_HEADER.unpack_from(chunk)[1], size - _AUDIO_HEADER.size
        if not self._answered_at:
            self._answered_at = now
        elif now > self._plays_until + FRAME_S and self._counts():
            self._tally.underruns += 1
        self._received_s += size / self._bytes_per_s
        self._plays_until = max(now, self._plays_until) + size / self._bytes_per_s

    def _end_cycle(self) -> None:
        """A turn is missed unless one whole reply came, and came after the question."""
        if self._counts():
            if self._answered_at > self._asked_at and abs(self._received_s - REPLY_S) < 0.15:
                self._tally.latencies_ms.append((self._answered_at - self._asked_at) * 1000)
            else:
                self._tally.missed += 1
        self._line += 1
        self._frames, self._speech_frames = cycle(BOOKING[self._line % len(BOOKING)], self._audio)
        self._at = self._reported_ms = 0
        self._answered_at = self._received_s = 0.0

    def _counts(self) -> bool:
        return self._tally.start <= self._asked_at < self._tally.end

    def _send(self, message: object) -> None:
        assert self._transport
        self._transport.write(_framed(Opcode.TEXT, json.dumps(message).encode()))
