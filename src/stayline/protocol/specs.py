"""What an agent and a session are made from."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    field_validator,
    model_validator,
)

from stayline.protocol.base import Input
from stayline.protocol.base import Role as Role
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.fields import Labels, Language, Name, Seconds, SecondsOrOff, Secret, Secrets
from stayline.protocol.phone import Destinations, Keypad, PhoneLine
from stayline.protocol.turns import FillerOption, ReminderOption, TurnSettings, turn_over
from stayline.protocol.workspace import WorkspaceOption

_SAMPLE_BYTES = {"pcm16": 2, "float32": 4, "mulaw": 1, "alaw": 1}

CASCADE = "cascade"  # Last in a `model` list, it stands for the agent's own three stages.
ROLES: tuple[Role, ...] = ("listen", "think", "speak", "model")
Status = Literal["idle", "starting", "running", "paused", "stopping", "stopped", "error"]
Executor = Literal["worker", "workspace", "controller", "caller"]


class AudioFormat(Input):
    """Mono audio with no container. `pcm16` and `float32` are little-endian."""

    encoding: Literal["pcm16", "float32", "mulaw", "alaw"] = "pcm16"
    sample_rate: int = Field(default=16_000, ge=8_000, le=48_000)

    @property
    def sample_bytes(self) -> int:
        return _SAMPLE_BYTES[self.encoding]

    def bytes_in(self, duration_ms: int) -> int:
        return duration_ms * self.sample_rate // 1000 * self.sample_bytes

    def ms_in(self, size: int) -> int:
        return size // self.sample_bytes * 1000 // self.sample_rate


class ProviderSpec(Input):
    """Who serves one stage. Keys other than these are options, checked by the provider."""

    model_config = ConfigDict(extra="allow")

    provider: Name
    base_url: str | None = None
    api_key: Secret | None = None
    headers: Secrets = Field(default_factory=dict, description="Sent with each request.")
    timeout: Seconds | None = Field(
        default=None, description="Seconds to wait for the first content, and between contents."
    )
    extra: dict[str, JsonValue] = Field(
        default_factory=dict, description="Passed to the vendor unchecked."
    )

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def with_options(self, options: Mapping[str, Any]) -> "ProviderSpec":
        """The same provider, address and key. None removes an option."""
        if fixed := options.keys() & {"provider", "base_url", "api_key", "headers"}:
            raise InvalidRequest(f"{min(fixed)} is not an option. Give the whole provider again.")
        merged = {**dict(self), **options}
        return ProviderSpec(**{name: value for name, value in merged.items() if value is not None})


def _upper(value: Any) -> Any:
    return value.upper() if isinstance(value, str) else value


def _as_list(value: Any) -> Any:
    return [_named(each) for each in (value if isinstance(value, list | tuple) else [value])]


def _named(value: Any) -> Any:
    return {"provider": value} if isinstance(value, str) else value


Stage = Annotated[list[ProviderSpec], Field(max_length=8), BeforeValidator(_as_list)]


class HttpCall(Input):
    """The request that runs a tool.

    The URL, headers and body may hold {{args.NAME}}, {{variables.NAME}} and {{call_id}}. With no
    `body` and no {{args}} in the URL, the arguments are the JSON body, or the query of a GET.
    """

    url: str
    method: Annotated[Literal["GET", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(_upper)] = (
        "POST"
    )
    headers: Secrets = Field(default_factory=dict)
    body: JsonValue = None


class McpServer(Input):
    """An MCP server whose tools the agent gets: at a `url`, or run by a `command`."""

    name: Name
    url: str | None = None
    headers: Secrets = Field(default_factory=dict)
    command: list[str] = Field(default_factory=list)
    env: dict[Name, Secret] = Field(default_factory=dict)
    allowed_tools: list[str] | None = None
    timeout: Seconds = 30

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.url) == bool(self.command):
            raise ValueError("give either a url or a command")
        if self.env if self.url else self.headers:
            raise ValueError("headers go with a url, and env with a command")
        return self


class ToolSpec(Input):
    """A tool as the model sees it, and who runs it."""

    name: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$")
    description: str = ""
    parameters: dict[str, JsonValue] = Field(default={"type": "object", "properties": {}})
    executor: Executor = "controller"
    http: HttpCall | None = Field(default=None, description="If given, the server runs the tool.")
    approval: bool = Field(default=False, description="A person must approve each call.")
    sensitive: list[Name] = Field(
        default_factory=list, max_length=64, description="Fields that only the model and it see."
    )
    timeout: Seconds = 30

    @model_validator(mode="before")
    @classmethod
    def _server_runs_http(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("http"):
            if data.get("executor", "worker") != "worker":
                raise ValueError("a tool with http is run by the server. Leave executor out")
            return {**data, "executor": "worker"}
        return data


_Spoken = Annotated[str, Field(max_length=20_000)]


class AgentSpec(Input):
    """An agent. What is left out comes from the agent that it extends, then from `default`."""

    extends: Name | None = None
    app: Name | None = Field(
        default=None, description="Set by the server: the Python agent whose code serves this one."
    )
    instructions: str = (
        "You are a friendly voice assistant in a spoken conversation. Respond naturally and with "
        "interest to whatever the user says, using what they told you earlier. Keep each reply to "
        "one or two short sentences."
    )
    greeting: _Spoken = ""
    failure_message: _Spoken = Field(
        default="", description="Spoken in place of the built-in apology."
    )
    not_heard_message: _Spoken = Field(
        default="", description='Spoken in place of the built-in "Sorry, I didn\'t catch that".'
    )
    language: Language = "en"
    text_only: bool = False
    listen: Stage = Field(default_factory=list)
    think: Stage = Field(default_factory=list)
    speak: Stage = Field(default_factory=list)
    model: Stage = Field(
        default_factory=list, description="A speech-to-speech model, in place of the other three."
    )
    tools: list[ToolSpec] = Field(default_factory=list, max_length=128)
    mcp_servers: list[McpServer] = Field(default_factory=list, max_length=16)
    require_approval: list[Name] = Field(
        default_factory=list, max_length=128, description="Tools from anywhere, by name."
    )
    approval_timeout: Seconds = Field(default=3_600, description="Then the call is refused.")
    keyterms: list[Name] = Field(
        default_factory=list, max_length=200, description="Names and terms for the recogniser."
    )
    turn: TurnSettings = Field(default_factory=TurnSettings)
    filler: FillerOption = None
    reminder: ReminderOption = None
    end_call: bool = Field(default=False, description="Gives the model a tool to hang up with.")
    goodbye: _Spoken = Field(
        default="", description="Said on hanging up, if the model says nothing."
    )
    transfers: Destinations = Field(
        default_factory=dict, description="Where a phone call may go. Only the operator lists them."
    )
    sensitive: list[Name] = Field(
        default_factory=list, max_length=128, description="Fields to mask, for every tool."
    )
    record: bool = Field(default=False, description="Keep the call's audio.")
    keypad: Keypad = Field(default_factory=Keypad)
    max_history: int = Field(default=100, ge=1, description="How many messages the model is sent.")
    workspace: WorkspaceOption = Field(
        default=None, description="For each of its sessions that does not name one."
    )

    @field_validator("tools")
    @classmethod
    def _names_differ(cls, tools: list[ToolSpec]) -> list[ToolSpec]:
        names = [tool.name for tool in tools]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two tools are named '{repeated[0]}'. Rename one")
        if any(tool.executor == "workspace" for tool in tools):
            raise ValueError("a workspace's tools are chosen by name, in the workspace's `tools`")
        return tools

    def over(self, base: "AgentSpec") -> "AgentSpec":
        """`base`, with whatever this spec sets."""
        changes = {name: getattr(self, name) for name in self.model_fields_set}
        if "turn" in changes:
            changes["turn"] = turn_over(self.turn, base.turn)
        if "sensitive" in changes:  # Nobody unmasks what the agent below has marked.
            changes["sensitive"] = sorted({*base.sensitive, *self.sensitive})
        falls_back = any(spec.provider == CASCADE for spec in base.model)
        if not self.model and (self.listen or self.think or self.speak) and not falls_back:
            changes["model"] = []
        return base.model_copy(update=changes)

    def stages(self) -> dict[Role, list[ProviderSpec]]:
        """The providers that a session needs, in fallback order. A stage left empty is local."""
        models = [spec for spec in self.model if spec.provider != CASCADE]
        stages: dict[Role, list[ProviderSpec]] = {"model": models} if models else {}
        if models and len(models) == len(self.model):
            return stages
        roles: tuple[Role, ...] = ("think",) if self.text_only else ("listen", "think", "speak")
        return stages | {
            role: getattr(self, role) or [ProviderSpec(provider="local")] for role in roles
        }

    def with_options(self, options: Mapping[Role, Mapping[str, Any]]) -> Self:
        """Changes the options of each stage's first provider."""
        stages = {role: getattr(self, role) or [ProviderSpec(provider="local")] for role in options}
        return self.with_stages(
            {
                role: [first.with_options(options[role]), *rest]
                for role, (first, *rest) in stages.items()
            }
        )

    def with_stages(self, stages: dict[Role, list[ProviderSpec]]) -> Self:
        return self.model_copy(update={str(role): specs for role, specs in stages.items()})


def _as_agent(value: Any) -> Any:
    return {"extends": value} if isinstance(value, str) else value


def _as_names(value: Any) -> Any:
    return (
        [name.strip() for name in value.split(",") if name.strip()]
        if isinstance(value, str)
        else value
    )


class PastMessage(Input):
    """A `tool` entry holds a call that was made, and its result as `content`."""

    role: Literal["user", "assistant", "tool"]
    content: str
    name: Name | None = None
    arguments: str = "{}"
    ref: str = ""

    @model_validator(mode="after")
    def _tools_have_names(self) -> Self:
        if (self.role == "tool") != (self.name is not None):
            raise ValueError("a tool entry has a name, and no other does")
        return self


class SessionSpec(Input):
    """A new session. `agent` is a spec, the name of one of the operator's agents, or null."""

    agent: Annotated[AgentSpec, BeforeValidator(_as_agent)] = Field(default_factory=AgentSpec)
    conversation: bool = Field(default=True, description="False is the same as a null agent.")
    workspace: WorkspaceOption = None
    phone: PhoneLine | None = Field(default=None, description="Set by the server.")
    name: Name | None = None
    labels: Labels = Field(default_factory=dict)
    channel: Name | None = Field(default=None, description="A name by which callers can find it.")
    agent_uid: Name | None = Field(default=None, description="Kept for clients that use uids.")
    remote_uids: list[Name] = Field(default_factory=list, max_length=64)
    preset: Annotated[list[Name], BeforeValidator(_as_names)] = Field(default_factory=list)
    history: list[PastMessage] = Field(default_factory=list, fail_fast=True)
    variables: dict[str, str | int | float] = Field(
        default_factory=dict, description="Filled into {{name}} in the prompt and the greeting."
    )
    metadata: dict[str, JsonValue] = Field(
        default_factory=dict, description="For your own code: hidden from the model and the caller."
    )
    idle_timeout: SecondsOrOff = Field(
        default=300, description="Stop after this long with no caller and no activity. 0 is never."
    )
    stop_on_hang_up: bool = Field(default=False, description="Stop when the caller leaves.")
    max_duration: SecondsOrOff = Field(default=0, description="Stop after this long. 0 is never.")
    reconnect_timeout: SecondsOrOff = Field(
        default=120, description="Stop if a caller who was cut off is not back by then. 0 is never."
    )
    pause_timeout: SecondsOrOff = Field(
        default=86_400, description="Stop after this long in a pause. 0 is never."
    )

    @model_validator(mode="before")
    @classmethod
    def _null_agent(cls, data: Any) -> Any:
        if isinstance(data, dict) and "agent" in data and data["agent"] is None:
            return {**data, "agent": {}, "conversation": False}
        return data

    @model_validator(mode="after")
    def _has_a_part(self) -> Self:
        if not (self.conversation or self.workspace):
            raise ValueError("a session needs an agent, a workspace or both. Add workspace=True")
        return self


class SessionFilter(Input):
    """Which sessions to list. They must have every label given, and any of the statuses."""

    status: list[Status] = Field(default_factory=list, max_length=16)
    labels: dict[Name, Name] = Field(default_factory=dict, max_length=16)
    name: Name | None = None
    channel: Name | None = None
    text: Name | None = Field(default=None, description="Something that was said in it.")
    limit: int = Field(default=50, ge=1, le=1000)
    cursor: str | None = Field(default=None, pattern=r"^[0-9]{1,18}$")
