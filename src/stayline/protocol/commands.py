"""What a client may ask of a session, over HTTP or its socket."""

import secrets
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from stayline.protocol import phone
from stayline.protocol.base import Input
from stayline.protocol.fields import Labels, Name, Text
from stayline.protocol.specs import AgentSpec, AudioFormat, Role

WhenBusy = Literal["interrupt", "append", "ignore"]


class _Command(Input):
    id: str = Field(
        default_factory=lambda: f"cmd_{secrets.token_hex(8)}",
        min_length=1,
        max_length=128,
        description="Sending a command again with the same id does nothing more.",
    )


class Start(_Command):
    """Starts a session that is idle, stopped or failed. It keeps its id and history."""

    type: Literal["start"] = "start"


class Stop(_Command):
    """Ends the session and keeps its history. Allowed in every state."""

    type: Literal["stop"] = "stop"


class Pause(_Command):
    """Freezes the workspace's processes, and releases the conversation's providers."""

    type: Literal["pause"] = "pause"


class Resume(_Command):
    """Goes on with a paused session."""

    type: Literal["resume"] = "resume"


class Say(_Command):
    """Has the agent speak this text as it is."""

    type: Literal["say"] = "say"
    text: Text
    priority: Literal["INTERRUPT", "APPEND", "IGNORE"] = "INTERRUPT"
    interruptable: bool = True
    unless_user_speaking: bool = Field(default=False, description="Drop it in the user's turn.")


class Think(_Command):
    """Text in, as if the user had said it. `inject` joins it to the turn being spoken."""

    type: Literal["think"] = "think"
    text: Text
    interruptable: bool = True
    on_listening: WhenBusy | Literal["inject"] = "interrupt"
    on_thinking: WhenBusy = "interrupt"
    on_speaking: WhenBusy = "interrupt"
    metadata: dict[str, JsonValue] = Field(default_factory=dict)


class Interrupt(_Command):
    """Ends the agent's turn, even one that the caller may not interrupt."""

    type: Literal["interrupt"] = "interrupt"


class HangUp(_Command):
    """Lets the agent finish, says the goodbye if there is one, and stops once that is heard."""

    type: Literal["hang_up"] = "hang_up"
    goodbye: str | None = Field(default=None, max_length=20_000, description="Else the agent's.")
    timeout: float = Field(default=30, gt=0, le=600, description="Seconds until it stops anyway.")


class Transfer(_Command):
    """Hands a phone call to one of its agent's `transfers`, once the agent has finished."""

    type: Literal["transfer"] = "transfer"
    destination: Name
    summary: str = Field(default="", max_length=1_000, description="For whoever answers.")


class Press(_Command):
    """Keys of a phone's keypad. They interrupt, and are gathered into one input."""

    type: Literal["press"] = "press"
    keys: str = Field(pattern=r"^[0-9*#A-D]{1,64}$")


class LineStatus(_Command):
    """What a carrier reports, of a phone call or of its transfer."""

    type: Literal["line_status"] = "line_status"
    leg: phone.Leg = "call"
    status: phone.LineStatus
    call_id: str = Field(default="", max_length=256)


class StartTurn(_Command):
    """The user has pressed to talk. The agent stops, without waiting to hear words."""

    type: Literal["start_turn"] = "start_turn"


class EndTurn(_Command):
    """Ends the user's turn now, without waiting for silence. Does nothing outside one."""

    type: Literal["end_turn"] = "end_turn"


class Show(_Command):
    """Shows an image to a speech-to-speech model, for the turns that follow. It is not stored."""

    type: Literal["show"] = "show"
    image: str = Field(min_length=4, description="Base64.", repr=False)
    media_type: Literal["image/jpeg", "image/png", "image/webp"] = "image/jpeg"


class Update(_Command):
    """Changes what `agent` sets, from the next reply on, and replaces the labels if given."""

    type: Literal["update"] = "update"
    agent: AgentSpec | None = None
    options: dict[Role, dict[str, JsonValue]] = Field(
        default_factory=dict,
        description="For a stage's first provider, which keeps its address and key.",
    )
    labels: Labels | None = None


class KeepAlive(_Command):
    """Restarts the idle timer."""

    type: Literal["keep_alive"] = "keep_alive"


class ToolResult(_Command):
    """Answers a `tool.call` event."""

    type: Literal["tool_result"] = "tool_result"
    call_id: str
    result: JsonValue = None
    is_error: bool = False


class Approve(_Command):
    """Answers an `approval.requested` event. The model is told the reason for a refusal."""

    type: Literal["approve"] = "approve"
    call_id: str
    approved: bool = True
    reason: str = Field(default="", max_length=2_000)


Command = (
    Start
    | Stop
    | Pause
    | Resume
    | Say
    | Think
    | Interrupt
    | HangUp
    | Transfer
    | Press
    | LineStatus
    | StartTurn
    | EndTurn
    | Show
    | Update
    | KeepAlive
    | ToolResult
    | Approve
)
AnyCommand = Annotated[Command, Field(discriminator="type")]


class Offer(Input):
    """Replaces the tools that this connection named in its hello. It is not acknowledged."""

    type: Literal["offer"] = "offer"
    tools: list[str] = Field(fail_fast=True)


class Playback(Input):
    """How much of a reply the caller has heard. It is not acknowledged."""

    type: Literal["playback"] = "playback"
    reply: int
    played_ms: int = Field(ge=0)


class Hello(Input):
    """The first message on a socket. A caller with no audio formats talks by text."""

    type: Literal["hello"] = "hello"
    role: Literal["caller", "controller", "observer"] = "caller"
    audio_in: AudioFormat | None = None
    audio_out: AudioFormat | None = None
    reports_playback: bool = Field(
        default=False, description="If false, what was heard is estimated from the clock."
    )
    after: int | None = Field(
        default=None, ge=0, lt=2**63, description="Replay the durable events after this number."
    )
    instance: str | None = Field(
        default=None,
        min_length=8,
        max_length=64,
        description="A random id that a client which reconnects keeps, along with its tool calls.",
    )
    resuming: bool = Field(default=False, description="This instance has been connected before.")
    pulse_ms: int | None = Field(default=None, ge=200, le=60_000, description="Send `pulse`s.")
    audio_from_ms: int | None = Field(
        default=0,
        ge=0,
        lt=2**53,
        description="Where, in all that it has sent, this audio starts. Null if it resends none.",
    )
    playback: Playback | None = Field(default=None, description="Where its reply is to go on from.")
    as_worker: bool = Field(default=False, description="Only for code inside the server.")
    tools: list[str] = Field(
        default_factory=list, fail_fast=True, description="What it runs; * for every tool."
    )


ClientMessage = Annotated[Command | Playback | Offer | Hello, Field(discriminator="type")]
