"""A vendor's manifest: all that is known of it before one of its adapters is imported."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from stayline.protocol.base import Input, Role

ContextTokens = Annotated[int, Field(ge=512, description="The most that a prompt may hold.")]
Dialect = Literal["agora", "deepgram"]


@dataclass(frozen=True, slots=True)
class Alias:
    """What a dialect's clients call a vendor, and its settings."""

    name: str
    _: KW_ONLY
    fields: Mapping[str, str] = field(default_factory=dict)
    """For each of our keys, the dotted name that they give it, if that differs."""
    without: Collection[str] = ()
    """Our keys that they cannot set."""
    implied: Mapping[str, object] = field(default_factory=dict)
    """Fields of theirs that, with this value, ask for what the adapter does anyway."""


@dataclass(frozen=True, slots=True)
class Stage:
    """How a vendor serves one stage."""

    options: type[Input]
    adapter: str | None
    """As `module:Class`, imported when first used. With None, only a local model can stand in."""
    _: KW_ONLY
    aliases: Mapping[Dialect, Alias] = field(default_factory=dict)
    takes_api_version: bool = False
    """Whether its `base_url` may end with Azure's query."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestForm:
    """How to take apart a request to the vendor's API, where a client gives a whole one."""

    path: str = ""
    """A pattern for the end of the URL, which the adapter adds. A named group is an option."""
    key_header: str = ""
    key_scheme: str = "bearer"
    key_parameter: str = ""
    own_headers: Collection[str] = ()
    """The adapter sets these, and `own_parameters`, itself."""
    own_parameters: Collection[str] = ()


@dataclass(frozen=True, slots=True)
class Vendor:
    """Its name is that of its folder, or of its entry point."""

    stages: Mapping[Role, Stage]
    base_url: str = ""
    """Its own service. Without one it runs on this machine, and takes no address or key."""
    key_variable: str = ""
    _: KW_ONLY
    shutdowns: Mapping[str, str] = field(default_factory=dict)
    """For each ISO date, the models that end on it, with spaces between."""
    request: RequestForm = RequestForm()

    @property
    def hosted(self) -> bool:
        """Whether there is a service that Stayline can call."""
        return bool(self.base_url) and any(stage.adapter for stage in self.stages.values())
