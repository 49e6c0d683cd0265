"""What the core asks the engine to do."""

from dataclasses import dataclass
from typing import Any

from stayline.protocol.events import Event
from stayline.protocol.prompt import ChatMessage, Prompt
from stayline.protocol.specs import Executor


@dataclass(frozen=True, slots=True)
class OpenResponder:
    pass


@dataclass(frozen=True, slots=True)
class CloseResponder:
    pass


@dataclass(frozen=True, slots=True)
class Transcribe:
    """Recognise the utterance so far. If `patient`, only once the pause has lasted a little.

    For an `interim` one the user is still speaking, so a stream's latest words will do.
    """

    attempt: int
    patient: bool = False
    interim: bool = False


@dataclass(frozen=True, slots=True)
class ScoreTurn:
    """Ask Smart Turn whether the utterance sounds finished."""

    attempt: int
    silence_ms: int  # How much of the pause it is to hear.
    after_ms: int  # When there will be that much.


@dataclass(frozen=True, slots=True)
class AwaitSilence:
    """End the utterance once its present pause is this long. Until told, the longest is awaited."""

    silence_ms: int


@dataclass(frozen=True, slots=True)
class CancelTranscription:
    pass


@dataclass(frozen=True, slots=True)
class ForgetSpeech:
    """The utterance became a turn, or was noise."""


@dataclass(frozen=True, slots=True)
class StartReply:
    """Generate a reply, and hold its audio until `Play`.

    `source` is a prompt to answer, or text to say word for word. `new_messages` are those of the
    prompt that a model which keeps its own context has not had. With `may_pass`, a reply with no
    words is an answer, and not a failure.
    """

    reply: int
    source: Prompt | str
    voiced: bool
    new_messages: tuple[ChatMessage, ...] = ()
    may_pass: bool = False


@dataclass(frozen=True, slots=True)
class AdoptReply:
    """Like `StartReply`, for the reply that was just offered."""

    reply: int
    voiced: bool
    new_messages: tuple[ChatMessage, ...] = ()


@dataclass(frozen=True, slots=True)
class EndReply:
    """Drop all that is left of the reply. If it was `cut`, only this much was delivered."""

    reply: int
    cut: bool
    heard_ms: int = 0
    heard_text: str = ""


@dataclass(frozen=True, slots=True)
class Play:
    reply: int
    from_ms: int


@dataclass(frozen=True, slots=True)
class Pause:
    """Go quiet at once, and keep the audio."""

    reply: int


@dataclass(frozen=True, slots=True)
class RunTool:
    """To be carried out only once the records that came with it are stored."""

    call_id: str
    name: str
    arguments: dict[str, Any]
    executor: Executor
    runner: str = ""


@dataclass(frozen=True, slots=True)
class Emit:
    """Send a live event."""

    event: Event


@dataclass(frozen=True, slots=True)
class FreezeWorkspace:
    pass


@dataclass(frozen=True, slots=True)
class ReleaseWorkspace:
    """End its processes and sync its contexts. `OpenResponder` is what starts or thaws it."""


@dataclass(frozen=True, slots=True)
class AskTaskModel:
    """For the task's next step. The prompt lacks the workspace's tools, which the engine knows."""

    task_id: str
    prompt: Prompt


@dataclass(frozen=True, slots=True)
class ReleaseTaskModel:
    task_id: str


PipelineEffect = (
    Transcribe
    | ScoreTurn
    | AwaitSilence
    | CancelTranscription
    | ForgetSpeech
    | StartReply
    | AdoptReply
    | EndReply
    | Play
    | Pause
)
Effect = (
    PipelineEffect
    | OpenResponder
    | CloseResponder
    | FreezeWorkspace
    | ReleaseWorkspace
    | AskTaskModel
    | ReleaseTaskModel
    | RunTool
    | Emit
)
