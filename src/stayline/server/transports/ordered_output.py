"""Puts a reply's live text and audio after its stored start."""

from stayline.protocol.events import AudioChunk, AudioClear, Event, ReplyStarted, ReplyText, Sink


class OrderedOutput:
    """For a protocol whose output names no reply, so that only its place says where it belongs.

    Live output overtakes the stored events of its turn, such as the user's words. Holding it makes
    speech wait for one commit. The connection must see every reply start, so it replays from 0.
    """

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._reply = 0  # The latest that has started.
        self._held: list[ReplyText | AudioChunk] = []

    def send_event(self, event: Event) -> None:
        if isinstance(event, ReplyText) and event.reply > self._reply:
            self._held.append(event)
            return
        if isinstance(event, AudioClear):
            self._held = [
                each
                for each in self._held
                if each.reply != event.reply or isinstance(each, ReplyText)
            ]
        self._sink.send_event(event)
        if isinstance(event, ReplyStarted):
            self._reply, held, self._held = event.reply, self._held, []
            for text in held:
                if isinstance(text, ReplyText):
                    self.send_event(text)
            for chunk in held:
                if isinstance(chunk, AudioChunk):
                    self.send_audio(chunk)

    def send_audio(self, chunk: AudioChunk) -> None:
        if chunk.reply > self._reply:
            self._held.append(chunk)
        else:
            self._sink.send_audio(chunk)

    async def drain(self) -> None:
        await self._sink.drain()

    def close(self) -> None:
        self._sink.close()
