"""What every vendor's adapters have in common."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from stayline.net.outbound import Outbound
from stayline.protocol.base import Input
from stayline.providers._interfaces.stages import Provider

OptionsT = TypeVar("OptionsT", bound=Input)
BEGINS_IN_REASONING = "begins_in_reasoning"  # In `learnt`: its template opens the reasoning.


@dataclass(frozen=True, slots=True)
class Endpoint:
    """Where an adapter connects. The address and the key have passed the operator's policy."""

    outbound: Outbound
    base_url: str = ""
    api_key: str | None = field(default=None, repr=False)
    extra: dict[str, Any] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    """Lower case. They go over the adapter's own."""
    learnt: dict[str, Any] = field(default_factory=dict, compare=False)
    """What the vendor was found to accept. Sessions with the very same settings share it."""

    @property
    def key(self) -> str:
        """Without the white space that a copied key often has. Empty if there is none."""
        return (self.api_key or "").strip()


@dataclass(frozen=True, slots=True)
class Download:
    """Model files that are not on this machine yet."""

    name: str
    size_bytes: int | None


class Adapter(Provider, Generic[OptionsT]):
    """Made for each session, so making one is cheap and does no I/O."""

    Options: ClassVar[type[Input]]
    operator_only: ClassVar[frozenset[str]] = frozenset()
    """Options that name a file or a download. A client may only repeat the operator's values."""

    def __init__(self, options: OptionsT, endpoint: Endpoint, language: str) -> None:
        self.options, self.endpoint, self.language = options, endpoint, language
        self.warnings: list[str] = []
        """Each names a setting that has no effect. The session reports them once it has opened."""

    def missing(self) -> Download | None:
        """What `fetch` would download. Blocks; uses the network only if something is missing."""
        return None

    def fetch(self) -> None:
        """Downloads what is missing. Blocks. `open` never downloads."""
