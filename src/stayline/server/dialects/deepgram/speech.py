"""The text and audio of the agent's current reply."""

from time import monotonic

from stayline.protocol.events import AudioChunk, ReplyText
from stayline.server.dialects.deepgram.settings import Settings
from stayline.server.dialects.deepgram.wire import Wire


class Speech:
    def __init__(self, wire: Wire, settings: Settings) -> None:
        self._wire, self._settings = wire, settings
        self._wrote = self.sounded = False
        self._asked_at = monotonic()

    def asked(self) -> None:
        self._asked_at = monotonic()

    def start(self) -> None:
        self._wrote = self.sounded = False

    def write(self, clause: ReplyText) -> None:
        if text := clause.text.strip():
            self._wrote = True
            self._wire.send("ConversationText", role="assistant", content=text)

    def play(self, chunk: AudioChunk) -> None:
        self._wire.send_audio(chunk.data if self.sounded else self._opening() + chunk.data)

    def end(self) -> None:
        if self._wrote or self.sounded:
            self._wire.send("AgentAudioDone")

    def _opening(self) -> bytes:
        self.sounded = True
        if self._settings.experimental:
            # Each stage's share is known only once the turn has ended.
            total = round(monotonic() - self._asked_at, 3)
            self._wire.send(
                "AgentStartedSpeaking", total_latency=total, ttt_latency=total, tts_latency=0.0
            )
        return self._settings.audio_header
