"""The steps of a script: what the caller does, and what it expects."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from stayline.audio.pcm import Audio
from stayline.protocol import commands, events
from stayline.protocol.base import did_you_mean
from stayline.protocol.errors import InvalidRequest, Unavailable, WrongState
from stayline.protocol.views import Message, Turn
from stayline.sdk._checked import checked
from stayline.sdk._session.session import lifecycle_of
from stayline.testing import _sounds
from stayline.testing._rehearsal.line import Line
from stayline.testing._rehearsal.log import Log, ToolRun, quoted
from stayline.testing._rehearsal.speech import Speech, is_text
from stayline.testing._rehearsal.targets import Target
from stayline.testing._rehearsal.words import as_heard

_REPORT_S = 0.1  # How often the caller's speaker says where it is.


class Unmet(Exception):
    """The call did not go as the script says."""


class Script:
    def __init__(
        self, target: Target, patience: float, tools: Mapping[str, Callable[..., Any]]
    ) -> None:
        self.log = Log()
        self.line = Line(target, self.log, tools)
        self.record: tuple[list[Message], list[Turn]] = ([], [])
        """The history and the turns, as of the last `read_record`."""
        self._target, self._session, self._patience = target, target.session, patience
        self._mid_sentence = False

    @asynccontextmanager
    async def on_call(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as exits:
            following = asyncio.create_task(self._follow(self._session.events()))
            exits.callback(following.cancel)
            await self._session.start()
            exits.push_async_callback(self.read_record)
            exits.push_async_callback(self._session.stop)
            self._agent: dict[str, Any] = (await self._session.get_info()).agent
            self.log.text_only = bool(self._agent["text_only"])
            self.log.begin()
            await self.line.join()
            exits.push_async_callback(self.line.leave)
            yield

    async def read_record(self) -> None:
        self.record = await self._session.get_history(), await self._session.get_all_turns()

    async def say(self, speech: Speech, *, pause: float | None = None, wait: bool = True) -> None:
        """Lets the agent finish, unless `wait` is false, and speaks. Returns when it is said.

        With a `pause`, the caller stops for that many seconds, and the next `say` goes straight on.
        """
        check_seconds(pause=pause)
        if self.log.text_only and is_text(speech):
            await self.type(str(speech), wait=wait)
        else:
            audio = await self._sound_of(speech)
            if wait and not self._mid_sentence:
                await self.wait()
            await self._utter(speech, audio, last=pause is None)
        if pause is not None:
            await self.log.until(lambda: False, pause)
            self._mid_sentence = True

    async def interrupt(self, speech: Speech, *, at: float | None = None) -> None:
        """Speaks over the agent: `at` seconds into its reply, or else as soon as it is heard."""
        audio = await self._sound_of(speech)
        await self._reach(at, "interrupt")
        await self._utter(speech, audio, last=True)

    async def cough(self, *, at: float | None = None) -> None:
        """Makes a sound with no words in it: now, or `at` seconds into the agent's reply."""
        self._need_audio()
        if at is not None:
            await self._reach(at, "cough")
        self._act("coughs")
        await self._play(_sounds.cough())

    async def type(self, text: str, *, wait: bool = True) -> None:
        """Lets the agent finish, unless `wait` is false, and sends text."""
        with checked("type"):
            commands.Think(text=text)
        if wait:
            await self.wait()
        self._act(f"types {quoted(text)}")
        await self.line.caller.type(text)
        self.log.stir()

    async def wait(self) -> None:
        """Until the agent has answered, its tools have returned, and it has stopped speaking."""
        self._mid_sentence = False
        if not await self.log.until(lambda: self.log.at_rest or self.log.ending, self._patience):
            self._fail("the agent to finish", self._patience)

    async def stay_silent(self, seconds: float) -> None:
        """Lets this much time pass, or less if the call ends."""
        check_seconds(seconds=seconds)
        self._act(f"stays silent for {seconds:g} s")
        await self.log.until(lambda: False, seconds)

    async def drop_network(self, seconds: float, *, at: float | None = None) -> None:
        """Loses the connection, now or `at` seconds into the reply, and joins again later."""
        check_seconds(seconds=seconds)
        if at is not None:
            await self._reach(at, "drop the network")
        self._act("loses the network")
        await self.line.leave()
        await asyncio.sleep(seconds)
        try:
            await self.line.join()
        except WrongState:
            self.log.note("caller", "is back, but the call has ended")
        else:
            self.log.note("caller", "is back")
            self.log.stir()

    async def expect_words(self, text: str, *, within: float | None = None) -> None:
        """Waits until the caller has heard these words in a row, in any case and punctuation."""
        if not isinstance(text, str) or not (words := as_heard(text)):
            raise InvalidRequest(f"expect_words needs text with a word in it, not {text!r}.")
        await self._expect(f"to hear {quoted(text)}", lambda: self.log.take_words(words), within)

    async def expect_tool(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        /,
        *,
        within: float | None = None,
        **more: Any,
    ) -> ToolRun:
        """Waits for a call with at least these arguments, and for its outcome. Returns the call."""
        wanted = {**(arguments or {}), **more}
        shown = ", ".join(f"{key}={value!r}" for key, value in wanted.items())
        await self._expect(
            f"the tool {name}({shown})", lambda: self.log.tools_ahead(name, wanted), within
        )
        self.log.take_tool(run := self.log.tools_ahead(name, wanted)[0])
        await self.log.until(lambda: run.outcome != "running", None)  # It has its own time-out.
        return run

    async def expect_no_tool(self, name: str | None = None) -> None:
        """Lets the agent finish. Fails for a call, of this tool or any, that was not expected."""
        if name is not None and name not in (known := self._tool_names()):
            raise InvalidRequest(f"The agent has no tool '{name}'. {did_you_mean(name, known)}")
        await self.wait()
        what = f"no call of {name}" if name else "no tool call"
        if runs := self.log.tools_ahead(name, {}):
            self._refute(f"Expected {what}, but {runs[0].name} was called.")
        self.log.note("met", what)

    async def expect_silence(self, seconds: float) -> None:
        """Fails if the caller hears anything from the agent in the next `seconds`."""
        check_seconds(seconds=seconds)
        before, began = self.log.sounds, self.log.now
        if await self.log.until(lambda: self.log.sounds > before, seconds):
            after = self.log.now - began
            self._refute(
                f"Expected {seconds:g} s of silence, but heard the agent after {after:.1f} s."
            )
        if self.log.ending:
            self._fail(f"{seconds:g} s of silence", seconds)
        self.log.note("met", f"{seconds:g} s of silence")

    async def expect_hang_up(self, *, within: float | None = None) -> None:
        """Waits for the session to stop from the agent's side. One that fails has not hung up."""
        log = self.log
        await self._expect("the agent to hang up", lambda: log.ending == "stopped", within)

    async def _follow(self, news: AsyncIterator[events.Event]) -> None:
        async for event in news:
            self.log.saw(event)
        self.log.cut_off()

    def _tool_names(self) -> set[str]:
        found = [event.tools for event in self.log.events if isinstance(event, events.ToolsFound)]
        names = {str(tool["name"]) for tools in (self._agent["tools"], *found) for tool in tools}
        names |= {tool.name for tool in lifecycle_of(self._session).agent.tools}
        return names | {run.name for run in self.log.tools.values()} | {"end_call"}

    def _need_audio(self) -> None:
        if self.log.text_only:
            raise InvalidRequest("A text-only session has no sound. Use type(text, wait=False).")

    async def _sound_of(self, speech: Speech) -> Audio:
        self._need_audio()
        if not isinstance(speech, str | Path | Audio) or not str(speech).strip():
            raise InvalidRequest(f"The caller can say text, a file or an Audio, not {speech!r}.")
        return await self._target.voice(speech, self._agent["language"])

    async def _utter(self, speech: Speech, audio: Audio, *, last: bool) -> None:
        button = self._agent["turn"]["push_to_talk"]
        if button and not self._mid_sentence:
            self.line.send(commands.StartTurn())
        self._act(f"says {quoted(str(speech)) if is_text(speech) else speech}")
        self._target.cue(str(speech), audio)
        await self._play(audio)
        if button and last:
            self.line.send(commands.EndTurn())

    async def _play(self, audio: Audio) -> None:
        with suppress(Unavailable):  # The call ended meanwhile, which the next step will find.
            await self.line.caller.say(audio)
        self.log.stir()

    async def _reach(self, at: float | None, to: str) -> None:
        """Waits until a reply that has not yet played for `at` seconds does so."""
        check_seconds(at=at)
        self._need_audio()
        log, before = self.log, self.log.sounds
        past = log.playing if at is not None and log.playing else None
        too_late = past.reply if past and past.played_ms > (at or 0) * 1000 else None

        def remaining() -> float:
            if not log.playing or log.playing.reply == too_late or log.sounds == before:
                return math.inf
            return (at or 0) - log.playing.played_ms / 1000

        what = f"to {to} {at:g} s into a reply" if at is not None else f"a reply to {to}"
        while True:
            if not await log.until(
                lambda: remaining() < _REPORT_S or (log.sounds > before and log.at_rest),
                self._patience,
            ):
                self._fail(what, self._patience)
            if log.at_rest:
                why = "it was past that already" if too_late else "the agent finished sooner"
                self._refute(f"Expected {what}, but {why}.")
            await asyncio.sleep(max(0.001, remaining()))
            if remaining() < _REPORT_S:
                return

    async def _expect(self, what: str, met: Callable[[], object], within: float | None) -> None:
        check_seconds(within=within)
        seconds, self._mid_sentence = self._patience if within is None else within, False
        if not await self.log.until(met, seconds):
            self._fail(what, seconds)
        self.log.note("met", what)

    def _act(self, what: str) -> None:
        if self.log.ending:
            self._refute(f"The call ended before the step where the caller {what}.")
        self._mid_sentence = False
        self.log.note("caller", what)

    def _fail(self, what: str, seconds: float) -> NoReturn:
        why = ", but the call ended" if self.log.ending else f" within {seconds:g} s"
        self._refute(f"Expected {what}{why}.")

    def _refute(self, message: str) -> NoReturn:
        self.log.note("FAILED", message)
        raise Unmet(message)


def check_seconds(**given: object) -> None:
    for name, value in given.items():
        if value is None and name in ("at", "pause", "within"):
            continue
        if not (isinstance(value, int | float) and 0 <= value < math.inf):
            raise InvalidRequest(f"{name} is a number of seconds, 0 or more, not {value!r}.")
