"""What `stayline.toml` can say."""

import base64
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, get_args

from pydantic import Field, PrivateAttr, SecretStr, model_validator

from stayline.config.places import (
    Host,
    HttpUrl,
    LinkOrigin,
    Origin,
    PortRange,
    PublicUrl,
    WebAddress,
    origin_of,
)
from stayline.protocol.base import Input, did_you_mean
from stayline.protocol.errors import InvalidRequest, NotFound
from stayline.protocol.fields import Name, Port, Project, Secrets
from stayline.protocol.phone import PhoneNumber
from stayline.protocol.principal import DEFAULT_PROJECT
from stayline.protocol.specs import ROLES, AgentSpec
from stayline.protocol.workspace import HostPattern, Limits

_FOR_GRANTS = (*ROLES, "language", "text_only", "turn", "max_history", "record", "sensitive")


class OutboundSettings(Input):
    allow: list[Host] = Field(default_factory=list)


class VendorSettings(Input):
    api_key: SecretStr | None = None
    base_url: WebAddress | None = None


class ConfiguredKey(NamedTuple):
    """A credential that is not in the store. Tokens that it was given end when it changes."""

    name: str
    secret: str


class AgoraProject(Input):
    app_id: str = Field(min_length=32, max_length=32)
    app_certificate: SecretStr = Field(min_length=32, max_length=32)
    project: Project = DEFAULT_PROJECT
    customer_id: Name | None = None
    customer_secret: Annotated[SecretStr, Field(min_length=1)] | None = None

    @property
    def key(self) -> ConfiguredKey:
        given = filter(None, [self.app_certificate, self.customer_secret])
        return ConfiguredKey(f"agora {self.app_id}", " ".join(s.get_secret_value() for s in given))

    @model_validator(mode="after")
    def _both_or_neither(self) -> "AgoraProject":
        if (self.customer_id is None) != (self.customer_secret is None):
            raise ValueError("customer_id and customer_secret go together. Give both or neither")
        return self


class AgoraSettings(Input):
    projects: list[AgoraProject] = Field(default_factory=list)
    stand_ins: bool = True


class AgentBaySettings(Input):
    link_url: bool = Field(default=True, description="Its clients' `screenshot()` needs it off.")


NO_CARRIER = "This server has no phone line. Add [twilio] to its config file."


class CarrierSettings(Input):
    numbers: dict[PhoneNumber, Name] = Field(default_factory=dict)
    project: Project = DEFAULT_PROJECT
    fallback_number: PhoneNumber | None = None
    may_call: list[Annotated[str, Field(pattern=r"^\+\d*$")]] = Field(default=["+"])


class TwilioSettings(CarrierSettings):
    account_sid: str = Field(pattern=r"^\w{1,64}$")
    auth_token: SecretStr = Field(min_length=1)
    base_url: WebAddress = "https://api.twilio.com"

    @property
    def key(self) -> ConfiguredKey:
        return ConfiguredKey("twilio", self.auth_token.get_secret_value())


class StoreSettings(Input):
    survives: Literal["power_loss", "crash"] = "power_loss"
    retention_days: float | None = Field(default=None, gt=0, le=36_500)


class LimitSettings(Input):
    requests_per_second: float = Field(default=500, ge=1)
    caller_commands_per_second: float = Field(default=20, ge=1)
    active_sessions: int = Field(default=5_000, ge=1)


class LogSettings(Input):
    format: Literal["text", "json"] = "text"
    level: Literal["info", "warning", "error"] = "warning"
    transcripts: bool = False

    @model_validator(mode="after")
    def _transcripts_show(self) -> "LogSettings":
        if self.transcripts and self.level != "info":
            raise ValueError('transcripts are logged as info. Add level = "info"')
        return self


class TraceSettings(Input):
    url: WebAddress
    headers: Secrets = Field(default_factory=dict)


WebhookEvent = Literal[
    "session.started",
    "session.ended",
    "transfer.requested",
    "transfer.ended",
    "approval.requested",
    "error",
]


class WebhookSettings(Input):
    url: HttpUrl
    secret: SecretStr
    events: list[WebhookEvent] = Field(default=list(get_args(WebhookEvent)))
    project: Project = DEFAULT_PROJECT

    @property
    def key(self) -> bytes:
        return base64.b64decode(
            self.secret.get_secret_value().removeprefix("whsec_"), validate=True
        )

    @model_validator(mode="after")
    def _secret_is_a_key(self) -> "WebhookSettings":
        with suppress(ValueError):
            if len(self.key) >= 16:
                return self
        raise ValueError("secret must be 16 bytes or more in base64: openssl rand -base64 32")


class MaskSettings(Input):
    cards: bool = True
    patterns: list[re.Pattern[str]] = Field(default_factory=list)


class ServerSettings(Input):
    max_calls: int | None = Field(default=None, ge=1)
    max_load: float = Field(default=0.85, gt=0, le=1)
    drain_timeout: float = Field(default=300, ge=0, le=86_400)


class LinkSettings(Input):
    ports: list[PortRange | Port] = Field(default=["1024-65535"])
    port: int | None = Field(default=None, ge=0, le=65_535)
    url: LinkOrigin | None = None

    def allows(self, port: int) -> bool:
        ranges = [str(entry).split("-") for entry in self.ports]
        return any(int(bounds[0]) <= port <= int(bounds[-1]) for bounds in ranges)


class WorkspaceSettings(Input):
    enabled: bool = True
    image: Name = "host"
    limits: Limits = Field(default_factory=Limits)
    max_limits: Limits = Field(default_factory=Limits)
    max_running: int = Field(default=64, ge=1)
    allow_hosts: list[HostPattern] = Field(default_factory=list)
    cgroup: str | None = None
    links: LinkSettings = Field(default_factory=LinkSettings)
    mobile_projects: list[Project] = Field(default=[DEFAULT_PROJECT])
    mobile_devices: list[Annotated[str, Field(pattern=r"^[\w\[][\w.:\[\]-]*$")]] = Field(
        default_factory=list
    )


class BlobSettings(Input):
    """Where contexts are kept. With no `url`, in the data folder."""

    url: str | None = Field(default=None, pattern=r"^s3://[^/]+")
    endpoint: WebAddress | None = None
    region: str = "us-east-1"
    access_key_id: str | None = None
    secret_access_key: SecretStr | None = None


class Config(Input):
    public_url: PublicUrl | None = None
    allowed_origins: list[Origin] = Field(default_factory=list)
    allowed_hosts: list[Host] = Field(default_factory=list)
    outbound: OutboundSettings = Field(default_factory=OutboundSettings)
    store: StoreSettings = Field(default_factory=StoreSettings)
    server: ServerSettings = Field(default_factory=ServerSettings)
    limits: LimitSettings = Field(default_factory=LimitSettings)
    mask: MaskSettings = Field(default_factory=MaskSettings)
    log: LogSettings = Field(default_factory=LogSettings)
    traces: TraceSettings | None = None
    webhooks: list[WebhookSettings] = Field(default_factory=list)
    blobs: BlobSettings = Field(default_factory=BlobSettings)
    workspace: WorkspaceSettings = Field(default_factory=WorkspaceSettings)
    vendors: dict[Name, VendorSettings] = Field(default_factory=dict)
    agora: AgoraSettings = Field(default_factory=AgoraSettings)
    agentbay: AgentBaySettings = Field(default_factory=AgentBaySettings)
    twilio: TwilioSettings | None = None
    agents: dict[Name, AgentSpec] = Field(default_factory=dict)
    _file: Path | None = PrivateAttr(default=None)

    @model_validator(mode="after")
    def _agents_resolve(self) -> "Config":
        for name, agent in self.agents.items():
            try:
                self.resolve(agent, (name,))
            except NotFound as error:
                raise ValueError(f"agents.{name}.extends: {error}") from None
        return self

    @model_validator(mode="after")
    def _twilio_can_reach_us(self) -> "Config":
        if self.twilio and not self.public_url:
            raise ValueError("[twilio] needs public_url, the address at which Twilio reaches us")
        return self

    @model_validator(mode="after")
    def _webhooks_differ(self) -> "Config":
        if len({(each.project, each.url) for each in self.webhooks}) < len(self.webhooks):
            raise ValueError("two webhooks of a project have the same url. List its events in one")
        return self

    def carriers(self) -> dict[str, CarrierSettings]:
        """Those that are configured, by section."""
        return {name: each for name, each in self if isinstance(each, CarrierSettings)}

    def check_numbers(self) -> None:
        """Once an app's agents have been added."""
        for section, carrier in self.carriers().items():
            for number, name in carrier.numbers.items():
                try:
                    self.resolve(AgentSpec(extends=name))
                except NotFound as error:
                    raise InvalidRequest(f"{section}.numbers: {number}: {error}") from None

    @model_validator(mode="after")
    def _links_stand_apart(self) -> "Config":
        trusted = filter(None, [self.public_url, *self.allowed_origins])
        if self.workspace.links.url in set(map(origin_of, trusted)):
            raise ValueError(
                "workspace.links.url must differ from public_url and allowed_origins, or a "
                "workspace's pages could use the API. Give links a host or a port of their own"
            )
        return self

    def resolve(self, agent: AgentSpec, seen: tuple[str, ...] = ()) -> AgentSpec:
        """The agent, with what it leaves out filled in from those that it extends."""
        name = agent.extends or "default"
        if name == "default" and (name in seen or name not in self.agents):
            return agent.over(AgentSpec())
        if name in seen:
            raise NotFound(f"Agents extend each other in a circle: {' > '.join((*seen, name))}.")
        if name not in self.agents:
            hint = did_you_mean(name, {"default", *self.agents})
            raise NotFound(f"There is no agent named '{name}'. {hint}")
        return agent.over(self.resolve(self.agents[name], (*seen, name)))

    def dialect_keys(self) -> list[ConfiguredKey]:
        return [each.key for each in (*self.agora.projects, self.twilio) if each]

    def for_grants(self) -> "Config":
        """With no agent but the way in which `default` hears, thinks and speaks."""
        default = self.resolve(AgentSpec())
        bare = AgentSpec().model_copy(update={key: getattr(default, key) for key in _FOR_GRANTS})
        return self.model_copy(update={"agents": {"default": bare}})

    def offered(self) -> dict[str, AgentSpec]:
        """Every named agent, resolved. The built-in default counts only if there is no other."""
        return {name: self.resolve(AgentSpec(extends=name)) for name in self.agents or ["default"]}
