"""A session's events as the server's messages."""

from collections.abc import Callable
from typing import Any

from stayline.protocol import events
from stayline.server.dialects.deepgram import codes
from stayline.server.dialects.deepgram.functions import Functions
from stayline.server.dialects.deepgram.settings import Settings
from stayline.server.dialects.deepgram.speech import Speech
from stayline.server.dialects.deepgram.wire import Fatal, Wire

INJECTION_PREFIX = "deepgram_say_"
_SPEAKERS = {"user_speaking": "user", "busy": "agent"}


class Reports:
    def __init__(self, wire: Wire, settings: Settings, end: Callable[[Fatal | None], None]) -> None:
        self.speech, self.functions = Speech(wire, settings), Functions(wire)
        self.turn: events.TurnStarted | None = None
        self.greeted = False  # The greeting is over, or there was none.
        self._wire, self._settings, self._end = wire, settings, end
        self._fatal: Fatal | None = None  # Waits for the apology: clients hang up on an Error.
        self._calls: list[dict[str, Any]] = []  # They follow their reply's words in the history.
        self._replying = self._user_started = False

    def tell(self, event: events.Event) -> None:
        match event:
            case events.Ready():
                self._wire.send("SettingsApplied")
                if self._settings.ignored:
                    self._wire.warn(codes.IGNORED, codes.ignored(self._settings.ignored))
            case events.UserSpeaking(speaking=True):
                self._user_started = True
                if not (self._replying and self.speech.sounded):
                    self._tell_user_started()
            case events.TurnStarted():
                self.turn = event
                self.greeted |= event.cause != "greeting"
                self.speech.asked()
            case events.UserSaid():
                self._user_said(event)
            case events.ReplyStarted():
                self._reply_started()
            case events.ReplyText():
                self.speech.write(event)
            case events.AudioClear():
                self._tell_user_started()
            case events.UserPartial(text=""):
                self._user_started = False
            case events.ReplyEnded():
                self._reply_ended(event)
            case events.ToolStarted():
                self.functions.started(event)
            case events.ToolCallRequested():
                self.functions.requested(event)
            case events.ToolFinished():
                if call := self.functions.finished(event):
                    self._calls.append(call)
                    self._tell_calls()
            case events.TurnEnded():
                self._turn_ended(event)
            case events.RequestDropped() if event.command.startswith(INJECTION_PREFIX):
                self._refused(event.reason)
            case events.Problem() if event.code != codes.IGNORED.lower():
                self._problem(event)
            case events.StatusChanged(reason="max_duration"):
                self._end(Fatal("MAXIMUM_SESSION_LENGTH_REACHED", "A call lasts up to two hours."))
            case events.Closed(reason="moved"):
                self._end(Fatal(codes.GOING_AWAY, "The server is going away. Connect again."))
            case events.Closed():
                self._end(self._fatal)

    def _tell_user_started(self) -> None:
        """Clients drop their audio at this, so it waits while the agent does not give way."""
        if self._user_started:
            self._user_started = False
            self._wire.send("UserStartedSpeaking")

    def _user_said(self, event: events.UserSaid) -> None:
        """Each part of a turn is a message of its own, as clients cannot join them."""
        if event.spoke_from_ms is not None:
            self.speech.asked()
        self._tell_user_started()
        self._wire.send("ConversationText", role="user", content=event.text.strip())
        self._history(role="user", content=event.text.strip())

    def _reply_started(self) -> None:
        self._replying = True
        if self.turn and self.turn.cause not in ("greeting", "say") and not self._fatal:
            self._wire.send("AgentThinking", content="")
        self.speech.start()

    def _reply_ended(self, event: events.ReplyEnded) -> None:
        self._replying = False
        if event.text:
            self._history(role="assistant", content=event.text)
        self._tell_calls()
        self.speech.end()

    def _tell_calls(self) -> None:
        if self._calls and not self._replying:
            calls, self._calls = self._calls, []
            self._history(function_calls=calls)

    def _history(self, **entry: Any) -> None:
        if self._settings.sends_history:
            self._wire.send("History", **entry)

    def _turn_ended(self, event: events.TurnEnded) -> None:
        self.turn, self.greeted = None, True
        if self._fatal:
            self._end(self._fatal)
        elif event.latency_ms is not None:
            stages = event.stages_ms
            voiced_ms = stages.get("clause", 0) + stages["speak"] if "speak" in stages else None
            times_ms = {
                "stt_latency": stages.get("listen"),
                "ttt_token_latency": stages.get("think"),
                "ttt_text_latency": stages.get("think"),
                "tts_latency": voiced_ms,
                "total_latency": event.latency_ms,
            }
            seconds = {name: ms / 1000 for name, ms in times_ms.items() if ms is not None}
            self._wire.send("LatencyReport", **seconds)

    def _refused(self, reason: str) -> None:
        if speaker := _SPEAKERS.get(reason):
            message = f"The message was not spoken, because it is the {speaker}'s turn."
            self._wire.send("InjectionRefused", message=message)
            self._wire.warn(f"INJECT_AGENT_MESSAGE_DURING_{speaker.upper()}_SPEECH", message)

    def _problem(self, problem: events.Problem) -> None:
        if not (fatal := codes.for_error(problem)):
            self._wire.warn(codes.for_warning(problem), problem.message)
            return
        self._fatal = self._fatal or fatal
        if not self.turn and problem.code != "store_failed":  # Whose apology is a turn of its own.
            self._end(self._fatal)
