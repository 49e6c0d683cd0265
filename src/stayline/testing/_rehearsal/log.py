"""What has happened in a call so far, and how far the script's expectations have got through it."""

import asyncio
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from stayline.protocol import commands, events
from stayline.protocol.views import ToolOutcome
from stayline.testing._rehearsal.words import as_heard

_BREATH_S = 0.5  # One thing can lead to the next a moment later, as a tool's result to speech.
_UNANSWERED_S = 15  # Longer than any wait for the rest of a sentence.


@dataclass(slots=True)
class ToolRun:
    name: str
    arguments: dict[str, Any]
    turn: int
    outcome: ToolOutcome | Literal["running"] = "running"
    result: str = ""


class Log:
    """Times are in seconds since the caller first joined."""

    def __init__(self) -> None:
        self.events: list[events.Event] = []
        self.tools: dict[str, ToolRun] = {}
        self.replies: dict[int, str] = {}
        """What was heard of each."""
        self.playing: commands.Playback | None = None
        self.sounds = 0
        """Goes up whenever more of the agent reaches the caller."""
        self.ending: Literal["stopped", "error"] | None = None
        self.text_only = False
        self._loop, self._changed = asyncio.get_running_loop(), asyncio.Event()
        self._began_at: float | None = None
        self._lines: list[str] = []
        self._words: list[tuple[int, str]] = []  # Each with its turn.
        self._words_passed = self._tools_passed = self._turn_reached = 0
        self._turn, self._turn_open, self._had_caller = 0, False, False
        self._over: set[int] = set()  # Replies that have ended.
        self._user_speaking = False
        self._calm_at = self._answer_due_at = 0.0

    @property
    def now(self) -> float:
        return 0 if self._began_at is None else self._loop.time() - self._began_at

    @property
    def timeline(self) -> str:
        return "\n".join(self._lines)

    @property
    def at_rest(self) -> bool:
        """The agent has nothing more to do until the caller speaks."""
        working = self._turn_open or any(t.outcome == "running" for t in self.tools.values())
        return not (working or self._user_speaking) and self.now >= self._rest_at

    @property
    def _rest_at(self) -> float:
        return max(self._calm_at, self._answer_due_at)

    def begin(self) -> None:
        self._began_at = self._loop.time()
        self.stir()

    def note(self, who: str, what: str) -> None:
        self._lines.append(f"{self.now:7.2f}  {who:<7} {what}")

    def stir(self) -> None:
        """Something has happened that may lead to more."""
        self._calm_at = self.now + _BREATH_S

    async def until(self, condition: Callable[[], object], seconds: float | None) -> bool:
        """False if the time runs out, or the call ends, before the condition is true."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not (met := condition()) and not self.ending:
                    self._changed.clear()
                    rest_in = self._rest_at - self.now
                    with suppress(TimeoutError):
                        async with asyncio.timeout(rest_in + 0.001 if rest_in > 0 else None):
                            await self._changed.wait()
                return bool(met)
        return False

    def take_words(self, wanted: list[str]) -> bool:
        """Finds them, in a row and in one turn, and moves on past them."""
        for start in range(self._words_passed, len(self._words)):
            turn, end = self._words[start][0], start + len(wanted)
            if turn >= self._turn_reached and self._words[start:end] == [(turn, w) for w in wanted]:
                self._words_passed, self._turn_reached = end, turn
                return True
        return False

    def tools_ahead(self, name: str | None, arguments: Mapping[str, Any]) -> list[ToolRun]:
        """A tool starts while the words before it play, so within a turn the two have no order."""
        return [
            run
            for run in list(self.tools.values())[self._tools_passed :]
            if run.turn >= self._turn_reached
            and name in (None, run.name)
            and all(k in run.arguments and _same(run.arguments[k], v) for k, v in arguments.items())
        ]

    def take_tool(self, run: ToolRun) -> None:
        self._tools_passed = [each is run for each in self.tools.values()].index(True) + 1
        self._turn_reached = run.turn

    def played(self, report: commands.Playback) -> None:
        if report.reply not in self._over:
            if not self.playing or self.playing.reply != report.reply:
                self.note("agent", "speaks")
            self.playing = report
        self.sounds += 1
        self._changed.set()

    def fell_silent(self) -> None:
        self.playing = None

    def cut_off(self) -> None:
        """No more events will come."""
        if not self.ending:
            self.ending = "error"
            self.note("session", "the connection to it was lost")
            self._changed.set()

    def saw(self, event: events.Event) -> None:
        self.events.append(event)
        self._follow(event)
        if line := self._describe(event):
            self.note(*line)
        self._changed.set()

    def _follow(self, event: events.Event) -> None:
        match event:
            case events.CallerJoined():
                self._had_caller = True
            case events.UserSpeaking():
                if self._user_speaking or event.speaking:
                    self._answer_due_at = self.now + _UNANSWERED_S
                self._user_speaking = event.speaking
            case (
                events.UserPartial(text="")
                | events.TurnStarted(cause="voice" | "model")
                | events.UserSaid(spoke_from_ms=int())
            ):
                self._user_speaking, self._answer_due_at = False, 0
                self.stir()
            case events.AgentSaid() if self._had_caller:  # Until then, it went to nobody.
                self.replies[event.reply] = self.replies.get(event.reply, "") + event.text
                self._words += [(self._turn, word) for word in as_heard(event.text)]
                self.sounds += self.text_only
            case events.ReplyEnded():
                self._over.add(event.reply)
                self.fell_silent()
            case events.TurnEnded():
                self._turn_open = False
                self.stir()
            case events.ToolStarted():
                self.tools[event.call_id] = ToolRun(event.name, _parse(event.arguments), self._turn)
            case events.ToolFinished() if run := self.tools.get(event.call_id):
                run.outcome, run.result = event.outcome, event.result
                self.stir()
            case events.StatusChanged(status="stopped" | "error"):
                self.ending = "stopped" if event.status == "stopped" else "error"
        if isinstance(event, events.TurnStarted):
            self._turn, self._turn_open = event.turn, True

    def _describe(self, event: events.Event) -> tuple[str, str] | None:
        match event:
            case events.UserSaid():
                return "agent", f"understood {quoted(event.text)}"
            case events.AgentSaid():
                unheard = "" if self._had_caller else ", before the caller had joined"
                return "agent", f"said {quoted(event.text)}{unheard}"
            case events.TurnEnded(outcome="interrupted" | "passed"):
                return "agent", f"turn {event.outcome}" + _because(event.reason)
            case events.ToolStarted():
                return "tool", f"{event.name} {event.arguments}"
            case events.ToolFinished():
                return "tool", f"{event.name} {event.outcome}: {quoted(event.result[:300])}"
            case events.Problem():
                return event.type, f"{event.code}: {event.message}"
            case events.StatusChanged(status="stopped" | "error" | "paused"):
                return "session", event.status + _because(event.reason)
        return None


def quoted(text: str) -> str:
    return json.dumps(text.strip(), ensure_ascii=False)


def _because(reason: str | None) -> str:
    return f" ({reason})" if reason else ""


def _same(given: object, wanted: object) -> bool:
    if isinstance(given, str) and isinstance(wanted, str):
        return given.casefold() == wanted.casefold()
    return given == wanted


def _parse(arguments: str) -> dict[str, Any]:
    """A model's arguments may not be a JSON object. The timeline shows them as they came."""
    with suppress(ValueError):
        if isinstance(parsed := json.loads(arguments), dict):
            return parsed
    return {}
