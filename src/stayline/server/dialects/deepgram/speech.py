"""The agent's text and audio, in their place among the events."""

from time import monotonic

from stayline.protocol.events import AudioChunk, ReplyText
from stayline.server.dialects.deepgram.settings import Settings
from stayline.server.dialects.deepgram.wire import Wire


class Speech:
    """Output is live, and so overtakes the stored events of its turn, such as the user's words.

    It is held until the start of its own reply has come.
    """

    def __init__(self, wire: Wire, settings: Settings) -> None:
        self._wire, self._settings = wire, settings
        self._reply = 0
        self._held: list[ReplyText | AudioChunk] = []
        self._wrote = self.sounded = False
        self._asked_at = monotonic()

    def asked(self) -> None:
        self._asked_at = monotonic()

    def start(self, reply: int) -> None:
        self._reply, self._wrote, self.sounded = reply, False, False
        held, self._held = self._held, []
        for output in sorted(held, key=lambda output: isinstance(output, AudioChunk)):
            self.add(output)

    def add(self, output: ReplyText | AudioChunk) -> None:
        if output.reply > self._reply:
            self._held.append(output)
        elif isinstance(output, AudioChunk):
            self._wire.send_audio(output.data if self.sounded else self._opening() + output.data)
        elif text := output.text.strip():
            self._wrote = True
            self._wire.send("ConversationText", role="assistant", content=text)

    def clear(self, reply: int) -> None:
        self._held = [o for o in self._held if o.reply != reply or isinstance(o, ReplyText)]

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
