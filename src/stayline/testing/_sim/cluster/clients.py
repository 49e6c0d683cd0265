"""People and programs at the far end of the SDK's real reconnecting link."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from stayline.protocol import commands, events
from stayline.protocol.principal import Principal
from stayline.protocol.specs import AudioFormat
from stayline.sdk._channel.resuming import ResumingLink
from stayline.testing._sim.cluster.environment import RATE, WORD_MS, Environment
from stayline.testing._sim.cluster.loop import Process
from stayline.testing._sim.cluster.store import CheckedStore
from stayline.testing._sim.cluster.workers import ClientWire, Fleet

_PATIENCE_S = 120
_NAMED_IN_JOURNAL = (
    commands.Say,
    commands.Think,
    commands.Approve,
    commands.Update,
    commands.Press,
    commands.Transfer,
)
_AUDIO = AudioFormat(sample_rate=RATE)


class Client(Process):
    """It runs the tools that it is asked to, and checks each event against the store."""

    def __init__(
        self,
        name: str,
        session_id: str,
        env: Environment,
        shared: CheckedStore,
        tell: Callable[..., None],
    ) -> None:
        super().__init__(name)
        self.session_id, self.ended = session_id, False
        self.seen: list[int] = []
        self.unanswered: dict[str, commands.Command] = {}
        self.acknowledged: list[commands.Command] = []
        self.to_approve: list[str] = []
        self.epoch = 0
        self._env, self._shared, self._tell = env, shared, tell
        self._loop = asyncio.get_running_loop()

    async def join(self, fleet: Fleet, who: Principal, **hello: Any) -> None:
        async def dial(token: str | None = None) -> ClientWire:
            self.wire = await fleet.dial(who, self.session_id)
            return self.wire

        self._link = ResumingLink(dial, commands.Hello(after=0, **hello), self, _PATIENCE_S)
        self.spawn(self._link.run(await dial()))

    def command(self, command: commands.Command) -> None:
        self._tell(self.name, "sends", command)
        self.unanswered[command.id] = command
        self._link.send(command)

    async def insist(self, command: commands.Command) -> None:
        """Sends it again whenever it is refused."""
        while command not in self.acknowledged:
            if command.id not in self.unanswered:
                self.command(command)
            await asyncio.sleep(0.5)

    def send_event(self, event: events.Event) -> None:
        if isinstance(event, events.DurableEvent):
            stored = len(self._shared.journals[self.session_id])
            assert event.seq <= stored, "3: an event was sent before it was stored"
            self.seen.append(event.seq)
            if isinstance(event, events.ApprovalRequested):
                self.to_approve.append(event.call_id)
            return
        self._tell(self.name, "gets", event)
        match event:
            case events.Ready():
                self.epoch = max(self.epoch, event.epoch)
            case events.Ack() if command := self.unanswered.pop(event.id, None):
                self._check_stored(command)
                self.acknowledged.append(command)
            case events.Rejected():
                refused = self.unanswered.pop(event.id or "", None)
                if isinstance(refused, commands.Approve):  # The session is paused.
                    self.to_approve.append(refused.call_id)
                excusable = event.code in ("wrong_state", "unavailable")
                assert excusable and not isinstance(refused, commands.ToolResult), f"1: {event}"
            case events.ToolCallRequested():
                self.spawn(self._run_tool(event.call_id))
            case events.Closed():
                assert event.reason == "stopped", f"6: a client was sent away as {event.reason}"

    def send_audio(self, chunk: events.AudioChunk) -> None:
        raise AssertionError("6: audio went to a client that has no speaker")

    async def drain(self) -> None:
        pass

    def close(self) -> None:
        self.ended = True

    def _check_stored(self, command: commands.Command) -> None:
        if isinstance(command, _NAMED_IN_JOURNAL):
            journal = self._shared.records(self.session_id)
            stored = {getattr(record, "command", None) for record in journal}
            found = {command.id, f"caller:{command.id}"} & stored
            assert found, "3: a command was acknowledged before it was stored"

    async def _run_tool(self, call_id: str) -> None:
        result = await self._env.run_tool(call_id)
        self.command(commands.ToolResult(call_id=call_id, result=result))


class Caller(Client):
    """It has a microphone that is always on, and a speaker that reports what it has played."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.to_say: deque[str] = deque()
        self.said: dict[str, float] = {}  # And when.
        self.played_ms: Counter[str] = Counter()
        self.played_in: dict[str, tuple[int, int]] = {}  # The epoch and the reply.
        self.vouched_for: set[str] = set()  # It had them in hand when it reconnected.
        self._speaker: deque[events.AudioChunk] = deque()
        self._position: commands.Playback | None = None

    async def join(self, fleet: Fleet, who: Principal, **hello: Any) -> None:
        await super().join(
            fleet, who, audio_in=_AUDIO, audio_out=_AUDIO, reports_playback=True, **hello
        )
        self._record()

    def send_event(self, event: events.Event) -> None:
        super().send_event(event)
        if isinstance(event, events.Ready):
            self.vouched_for.update(w for c in self._speaker for w in self._env.hear(c.data))
        elif isinstance(event, events.AudioClear):
            self._speaker.clear()
            if self._position and self._position.reply == event.reply:
                self._link.send(self._position)

    def send_audio(self, chunk: events.AudioChunk) -> None:
        assert chunk.epoch >= self.epoch, "5: audio of an older epoch was played"
        self._speaker.append(chunk)
        if len(self._speaker) == 1:
            self._play_next()

    def _play_next(self) -> None:
        chunk = self._speaker[0]
        self._loop.call_later(_AUDIO.ms_in(len(chunk.data)) / 1000, self._played, chunk)

    def _played(self, chunk: events.AudioChunk) -> None:
        if not self._speaker or self._speaker[0] is not chunk:
            return
        self._speaker.popleft()
        words, length_ms = self._env.hear(chunk.data), _AUDIO.ms_in(len(chunk.data))
        self._tell(self.name, "plays", chunk.epoch, chunk.reply, chunk.offset_ms, *words)
        for word in words:
            self.played_ms[word] += length_ms // len(words)
            self.played_in[word] = chunk.epoch, chunk.reply
        self._position = commands.Playback(reply=chunk.reply, played_ms=chunk.offset_ms + length_ms)
        self._link.send(self._position)
        if self._speaker:
            self._play_next()

    def _record(self) -> None:
        if self.ended:
            return
        if word := self.to_say.popleft() if self.to_say else "":
            self._tell(self.name, "says", word)
            self.said[word] = self._loop.time()
        self._link.send(self._env.sound(word, WORD_MS))
        self._loop.call_later(WORD_MS / 1000, self._record)
