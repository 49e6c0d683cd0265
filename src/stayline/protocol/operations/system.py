"""The workspace as a whole: what it uses, the way to its ports, and its services as tools."""

from typing import Literal

from pydantic import ConfigDict, Field, JsonValue

from stayline.protocol.base import Output
from stayline.protocol.fields import Port, Seconds
from stayline.protocol.operations.base import Operation, Result, operation

LinkProtocol = Literal["http", "https", "ws", "wss"]


class Metrics(Result):
    """A limit that is None is not enforced."""

    source: Literal["cgroup", "processes"]
    cpu_seconds: float
    cpu_percent: float = Field(description="Of one core, since this was last asked.")
    cpu_limit: float | None
    memory_bytes: int
    memory_limit_bytes: int | None
    oom_kills: int | None
    processes: int
    disk_bytes: int
    disk_limit_bytes: int | None
    received_bytes: int = Field(description="Through links and the proxy.")
    sent_bytes: int
    received_bytes_per_s: float = Field(default=0, description="Since this was last asked.")
    sent_bytes_per_s: float = 0


class Link(Result):
    url: str
    expires_at_ms: int

    def __str__(self) -> str:
        return self.url


class McpTool(Output):
    name: str
    server: str = Field(description="The service that it belongs to.")
    description: str
    input_schema: dict[str, JsonValue]


class McpTools(Result):
    tools: list[McpTool]


class ToolFile(Output):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    name: str
    media_type: str
    data: bytes = Field(repr=False)


class McpToolResult(Result):
    text: str
    is_error: bool
    data: dict[str, JsonValue] | None = Field(description="The operation's own result.")
    files: list[ToolFile]


@operation("system.metrics", tool="get_metrics")
class GetMetrics(Operation[Metrics]):
    """Get the computer's use of CPU, memory and disk."""


@operation("system.link", tool="get_link")
class GetLink(Operation[Link]):
    """Get a URL at which a person can reach a port of the computer."""

    port: Port
    protocol: LinkProtocol = "http"
    ttl: Seconds = 3_600


@operation("tools.list")
class ListTools(Operation[McpTools]):
    pass


@operation("tools.call")
class CallTool(Operation[McpToolResult]):
    """Calls a tool by name. If the tool fails, that is in the result."""

    name: str
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
