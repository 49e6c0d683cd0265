"""The agent's audio on its way to the caller: held, paced, paused and resumed."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from typing import Protocol

from stayline.audio.convert import Converter, convert
from stayline.audio.pcm import Audio
from stayline.core import inputs
from stayline.engine.base.clock import SteadyClock
from stayline.protocol.commands import Hello
from stayline.protocol.events import AudioChunk, AudioClear, Event
from stayline.protocol.specs import AudioFormat

CHUNK_MS = 100
LEAD_MS = 200  # Another chunk goes out when the caller has less than this left to play.
AHEAD_MS = 10_000  # How far synthesis may run ahead, since a barge-in throws the rest away.
_CLOSE_ENOUGH_MS = 10  # A client's count of what it played may be rounded.


class Caller(Protocol):
    """The caller's connection, as the media path sees it."""

    hello: Hello

    def send(self, event: Event) -> None: ...
    def send_audio(self, chunk: AudioChunk) -> None: ...


@dataclass(slots=True)
class _Track:
    """One reply's audio, in the caller's format. Positions count bytes from the reply's start."""

    audio: bytearray = field(default_factory=bytearray)
    dropped: int = 0  # Heard, and so no longer kept.
    sent: int = 0
    length_ms: int = 0
    converter: Converter | None = None
    room: asyncio.Event | None = None

    @property
    def size(self) -> int:
        return self.dropped + len(self.audio)


class Playout:
    def __init__(
        self,
        epoch: int,
        feed: Callable[[inputs.Input], None],
        *,
        on_sent: Callable[[bytes], None],
        on_cleared: Callable[[], None],
    ) -> None:
        self.playing: int | None = None
        self._on_sent, self._on_cleared = on_sent, on_cleared
        self._clock, self._epoch, self._feed = SteadyClock(), epoch, feed
        self._caller: Caller | None = None
        self._format = AudioFormat(sample_rate=24_000)
        self._tracks: dict[int, _Track] = {}
        self._head_ms = self._head_at_ms = self._told_ms = 0  # Playback, going by the clock.
        self._sent_any = False
        self.due_ms = inf  # When `pump` next has work, unless more audio comes first.

    def attach(self, caller: Caller | None) -> None:
        self._caller, self.due_ms = caller, 0
        wanted = caller.hello.audio_out if caller else None
        if wanted and wanted != self._format:
            for reply, track in self._tracks.items():
                self.end_clause(reply)
                track.audio = bytearray(convert(bytes(track.audio), self._format, wanted))
                track.sent = track.dropped = wanted.bytes_in(self._format.ms_in(track.dropped))
                track.converter = None
            self._format = wanted
        for track in self._tracks.values():
            self._make_room(track)

    def open(self, reply: int) -> None:
        self._tracks[reply] = _Track()

    def add(self, reply: int, audio: Audio) -> int:
        """Appends to the reply, unless it has ended. Returns its length in milliseconds."""
        if not (track := self._tracks.get(reply)):
            return 0
        if not track.converter or track.converter.source.sample_rate != audio.sample_rate:
            self.end_clause(reply)
            track.converter = Converter(AudioFormat(sample_rate=audio.sample_rate), self._format)
        return self._extend(reply, track, track.converter.feed(audio.pcm))

    def end_clause(self, reply: int) -> int:
        """Lets out what the resampler held back. Returns the reply's length in milliseconds."""
        if not (track := self._tracks.get(reply)):
            return 0
        return self._extend(reply, track, track.converter.flush() if track.converter else b"")

    async def room(self, reply: int) -> None:
        """Waits while the reply has more than enough audio that has not been sent."""
        if (track := self._tracks.get(reply)) and self._is_full(track):
            track.room = asyncio.Event()
            await track.room.wait()

    def play(self, reply: int, from_ms: int) -> None:
        track = self._tracks[reply]
        track.sent = min(track.size, max(track.dropped, self._format.bytes_in(from_ms)))
        self.playing, self._sent_any = reply, False
        self._head_ms = self._told_ms = from_ms
        self._head_at_ms = self._clock.now_ms()
        self.pump(self._head_at_ms)

    def pause(self, reply: int) -> None:
        if self.playing == reply:
            self.playing = None
            if self._caller and self._sent_any:
                self._caller.send(AudioClear(reply=reply))
                self._on_cleared()

    def close(self, reply: int, *, cut: bool) -> None:
        if cut:
            self.pause(reply)
        elif self.playing == reply:
            self.playing = None
        self._tracks.pop(reply, None)

    def reported(self, reply: int, played_ms: int) -> None:
        """The caller has heard this much. It cannot have heard more than was sent."""
        if not (track := self._tracks.get(reply)) or not track.sent:
            return
        sent_ms = self._sent_ms(track)
        played_ms = sent_ms if played_ms >= sent_ms - _CLOSE_ENOUGH_MS else played_ms
        if (heard := min(track.sent, self._format.bytes_in(played_ms)) - track.dropped) > 0:
            del track.audio[:heard]
            track.dropped += heard
        self._feed(inputs.Played(reply, played_ms))

    def pump(self, now_ms: int) -> None:
        """Sends what is due. Called by the tick from `due_ms` on, and when audio arrives."""
        reply, caller, self.due_ms = self.playing, self._caller, inf
        if reply is None or caller is None:
            return
        track = self._tracks[reply]
        sent_ms = self._sent_ms(track)
        self._head_ms = min(sent_ms, self._head_ms + now_ms - self._head_at_ms)
        self._head_at_ms = now_ms
        while sent_ms - self._head_ms < LEAD_MS and track.sent < track.size:
            start = track.sent - track.dropped
            chunk = bytes(track.audio[start : start + self._format.bytes_in(CHUNK_MS)])
            caller.send_audio(AudioChunk(self._epoch, reply, sent_ms, chunk))
            self._on_sent(chunk)
            track.sent += len(chunk)
            sent_ms = self._sent_ms(track)
            self._make_room(track)
            if not self._sent_any:
                self._sent_any = True
                self._feed(inputs.ReplyProgressed(reply, "output"))
                if self.playing != reply:
                    return
        if track.sent < track.size:
            self.due_ms = now_ms + sent_ms - self._head_ms - LEAD_MS + 1
        if not caller.hello.reports_playback and self._told_ms < sent_ms:
            wait_ms = min(sent_ms, self._told_ms + CHUNK_MS) - self._head_ms
            self.due_ms = min(self.due_ms, now_ms + wait_ms)
            if wait_ms <= 0:
                self._told_ms = self._head_ms
                self.reported(reply, self._head_ms)

    def _extend(self, reply: int, track: _Track, data: bytes) -> int:
        track.audio += data
        track.length_ms = max(track.length_ms, self._format.ms_in(track.size))
        if data and self.playing == reply:
            self.pump(self._clock.now_ms())
        return track.length_ms

    def _sent_ms(self, track: _Track) -> int:
        return track.length_ms if track.sent == track.size else self._format.ms_in(track.sent)

    def _is_full(self, track: _Track) -> bool:
        reads_text = self._caller and not self._caller.hello.audio_out
        return not reads_text and self._format.ms_in(track.size - track.sent) > AHEAD_MS

    def _make_room(self, track: _Track) -> None:
        if track.room and not self._is_full(track):
            track.room.set()
            track.room = None
