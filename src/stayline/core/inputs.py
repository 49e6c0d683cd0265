"""What the core is told: facts in the past tense, and clients' commands."""

from dataclasses import dataclass, field
from typing import Any, Literal

from stayline.core.journal.records import TaskStarted
from stayline.protocol import commands
from stayline.protocol.prompt import ToolCall
from stayline.protocol.specs import Role
from stayline.protocol.views import RestartReason, RestartRoute, ToolOutcome

Milestone = Literal["token", "clause", "audio", "output"]


@dataclass(frozen=True, slots=True)
class Failure:
    message: str
    stage: Role | None = None
    code: str = "provider_failed"


@dataclass(frozen=True, slots=True)
class Tick:
    """The core's deadline has come."""


@dataclass(frozen=True, slots=True)
class Recovered:
    """The state was folded from the journal, and the last owner is gone.

    The session goes on, unless there is a reason `to_stop`. The workers in `alive` may yet finish
    the tools that they were running.
    """

    to_stop: str | None = None
    alive: frozenset[str] = frozenset()
    epoch: int = 0


@dataclass(frozen=True, slots=True)
class HandingOver:
    """The last input that this owner gives."""


@dataclass(frozen=True, slots=True)
class ExecutorDied:
    worker: str


@dataclass(frozen=True, slots=True)
class ResponderOpened:
    stages: list[dict[str, Any]]
    server_vad: bool = False
    found_tools: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class ResponderFailed:
    error: Failure


@dataclass(frozen=True, slots=True)
class ResponderClosed:
    pass


@dataclass(frozen=True, slots=True)
class Updated:
    """An `update` command, once its providers are open and its keys are put away."""

    command: str
    agent: dict[str, Any] | None = None
    opened: ResponderOpened | None = None
    labels: dict[str, str] | None = None


@dataclass(frozen=True, slots=True)
class Warned:
    code: str
    message: str
    stage: Role | None = None


@dataclass(frozen=True, slots=True)
class StoreFailed:
    """The journal has taken no write for too long."""


@dataclass(frozen=True, slots=True)
class CallerJoined:
    hears: bool
    instance: str | None = None
    playback: commands.Playback | None = None


@dataclass(frozen=True, slots=True)
class CallerLeft:
    dropped: bool = False  # It will be back, with the audio that has not become a turn.


@dataclass(frozen=True, slots=True)
class SpeechStarted:
    below_vad: bool = False  # Only a burst of sound, which may be a word that the detector missed.


@dataclass(frozen=True, slots=True)
class SpeechPaused:
    silent_ms: int
    audio_ms: int = 0
    voiced_ms: int = 0  # Since the last pause.
    murmur: bool = False  # The utterance so far is a brief sound with no articulation.


@dataclass(frozen=True, slots=True)
class SpeechEnded:
    audio_ms: int = 0
    voiced_ms: int = 0


@dataclass(frozen=True, slots=True)
class Transcribed:
    """The answer to `Transcribe`: the whole utterance so far, or why there is none."""

    attempt: int
    text: str
    error: Failure | None = None
    finished: float | None = None  # The recogniser's belief that the speaker is done.


@dataclass(frozen=True, slots=True)
class InterimTranscript:
    """A streaming recogniser's words for the whole utterance so far. It may yet change them."""

    text: str
    end_of_turn: bool = False


@dataclass(frozen=True, slots=True)
class TurnScored:
    """The answer to `ScoreTurn`. It is None if the worker had no time for it."""

    attempt: int
    finished: float | None


@dataclass(frozen=True, slots=True)
class ModelTranscript:
    """Words from a speech-to-speech model. If `answered`, its reply to them has already begun."""

    text: str
    answered: bool


@dataclass(frozen=True, slots=True)
class ReplyOffered:
    """A speech-to-speech model has begun a reply. The core gives it a number in `AdoptReply`."""


@dataclass(frozen=True, slots=True)
class ReplyWithdrawn:
    """A speech-to-speech model heard the user, and gave up its reply.

    Unless that is `for_good`, what it has made may still be played if the sound was nothing.
    """

    reply: int
    for_good: bool = True


@dataclass(frozen=True, slots=True)
class ToolAsked:
    """Early notice of a call. `ReplyGenerated` has them all, but a stuck voice can hold it up."""

    reply: int
    call: ToolCall


@dataclass(frozen=True, slots=True)
class ReplyProgressed:
    """The first token, the first whole clause, the first audio made, or the first audio sent."""

    reply: int
    milestone: Milestone


@dataclass(frozen=True, slots=True)
class ClauseBegan:
    """The next clause has some audio, which may be heard before the rest is made."""

    reply: int
    text: str
    word_ends_ms: tuple[int, ...] = ()  # A guess, which errs on the late side.


@dataclass(frozen=True, slots=True)
class ClauseReady:
    """The next clause, whose audio ends at `end_ms` into the reply. So may its words."""

    reply: int
    text: str
    end_ms: int = 0
    word_ends_ms: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class ReplyGenerated:
    """There is no more of this reply. It may have asked for tools, or broken off."""

    reply: int
    audio_ms: int = 0
    calls: tuple[ToolCall, ...] = ()
    error: Failure | None = None
    unfinished: bool = False  # Asking again may well work, so there is no need to apologise.


@dataclass(frozen=True, slots=True)
class Played:
    reply: int
    played_ms: int


@dataclass(frozen=True, slots=True)
class ToolReturned:
    call_id: str
    outcome: ToolOutcome
    result: str


@dataclass(frozen=True, slots=True)
class ResultKept:
    """A tool returned after this worker gave up the session. It is stored, and nothing resumes."""

    result: ToolReturned


@dataclass(frozen=True, slots=True)
class HandleIssued:
    provider: str
    handle: str


@dataclass(frozen=True, slots=True)
class ConnectionLost:
    provider: str
    reason: RestartReason
    error: str | None


@dataclass(frozen=True, slots=True)
class ConnectionRestored:
    provider: str
    route: RestartRoute
    opened: ResponderOpened
    error: str | None


@dataclass(frozen=True, slots=True)
class WorkspaceUsed:
    busy: bool


@dataclass(frozen=True, slots=True)
class WorkspaceSettled:
    """It is frozen, or else `released`: synced, and with its processes ended."""

    released: bool
    error: Failure | None


@dataclass(frozen=True, slots=True)
class FileKept:
    file_id: str
    name: str
    media_type: str
    size: int
    call_id: str


@dataclass(frozen=True, slots=True)
class ContextsBound:
    """More contexts have been mounted in a running workspace."""

    bindings: list[dict[str, Any]]


@dataclass(frozen=True, slots=True)
class StartTask:
    id: str
    started: TaskStarted


@dataclass(frozen=True, slots=True)
class TerminateTask:
    id: str
    task_id: str


@dataclass(frozen=True, slots=True)
class TaskAnswered:
    """A `problem` with the answer is for the model to mend. An `error` ends the task."""

    task_id: str
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    problem: str = ""
    error: str = ""


@dataclass(frozen=True, slots=True)
class Used:
    """Tokens or characters that a provider has been asked for, heard or not."""

    amounts: dict[str, int]


WorkspaceFact = WorkspaceUsed | WorkspaceSettled | FileKept | ContextsBound
ConnectionFact = HandleIssued | ConnectionLost | ConnectionRestored
ReplyFact = ReplyProgressed | ClauseBegan | ClauseReady | ToolAsked | ReplyGenerated | Played
SpeechFact = (
    SpeechStarted
    | SpeechPaused
    | SpeechEnded
    | Transcribed
    | InterimTranscript
    | TurnScored
    | ModelTranscript
    | ReplyOffered
)
ClientCommand = (
    commands.Start
    | commands.Stop
    | commands.Pause
    | commands.Resume
    | commands.Say
    | commands.Think
    | commands.Interrupt
    | commands.StartTurn
    | commands.HangUp
    | commands.Transfer
    | commands.Press
    | commands.LineStatus
    | commands.Approve
    | commands.KeepAlive
)
Command = ClientCommand | StartTask | TerminateTask
Input = (
    ReplyFact
    | SpeechFact
    | ConnectionFact
    | WorkspaceFact
    | Command
    | Tick
    | Recovered
    | HandingOver
    | ExecutorDied
    | ResponderOpened
    | ResponderFailed
    | ResponderClosed
    | Updated
    | Warned
    | StoreFailed
    | CallerJoined
    | CallerLeft
    | ReplyWithdrawn
    | ToolReturned
    | ResultKept
    | TaskAnswered
    | Used
)
