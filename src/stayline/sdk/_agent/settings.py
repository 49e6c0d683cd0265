"""The keywords that agents and sessions take."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from stayline.protocol import commands
from stayline.protocol.phone import Destination, Keypad
from stayline.protocol.specs import McpServer, ToolSpec
from stayline.protocol.turns import Filler, Reminder, TurnSettings
from stayline.protocol.views import Message
from stayline.protocol.workspace import Workspace
from stayline.sdk._agent.hooks import HookProvider
from stayline.sdk._agent.stages import Llm, Model, Stt, Tts

AnyTool = Callable[..., object] | ToolSpec


class Settings(TypedDict, total=False):
    extends: str
    instructions: str
    greeting: str
    failure_message: str
    not_heard_message: str
    language: str
    text_only: bool
    max_history: int
    turn: TurnSettings | Mapping[str, Any]
    filler: bool | Filler | Mapping[str, Any]
    reminder: bool | Reminder | Mapping[str, Any]
    end_call: bool
    goodbye: str
    record: bool
    sensitive: Sequence[str]
    transfers: Mapping[str, str | Destination | Mapping[str, Any]]
    keypad: Keypad | Mapping[str, Any]
    tools: Sequence[AnyTool]
    mcp_servers: Sequence[McpServer | Mapping[str, Any]]
    require_approval: Sequence[str]
    approval_timeout: float
    keyterms: Sequence[str]
    hooks: Sequence[HookProvider]
    workspace: bool | Workspace | Mapping[str, Any]
    stt: Stt | Sequence[Stt]
    llm: Llm | Sequence[Llm]
    tts: Tts | Sequence[Tts]
    model: Model | Sequence[Model]


class Changes(Settings, total=False):
    labels: Mapping[str, str]


class WorkspaceSessionOptions(TypedDict, total=False):
    workspace: bool | Workspace | Mapping[str, Any] | None
    name: str | None
    labels: Mapping[str, str]
    idle_timeout: float | None
    max_duration: float | None
    pause_timeout: float | None
    metadata: Mapping[str, Any]


class SessionOptions(WorkspaceSessionOptions, total=False):
    channel: str | None
    reconnect_timeout: float | None
    agent_uid: str | None
    remote_uids: Sequence[str]
    preset: str | Sequence[str] | None
    language: str | None
    text_only: bool | None
    history: Sequence[Message | Mapping[str, Any]]
    variables: Mapping[str, str | int | float]


class ThinkOptions(TypedDict, total=False):
    interruptable: bool
    on_listening: commands.WhenBusy | Literal["inject"]
    on_thinking: commands.WhenBusy
    on_speaking: commands.WhenBusy
    metadata: Mapping[str, Any]
