"""Which providers are down, and what each accepts, remembered across sessions."""

from dataclasses import dataclass, field
from typing import Any

from stayline.providers._interfaces.failures import KeyRejected, Outage

_FIRST_REST_S, _LONGEST_REST_S = 5.0, 120.0
_LONGEST_RETRY_AFTER_S = 600.0
_REMEMBERED = 4_096


@dataclass(slots=True)
class Health:
    """Shared by every use of the same provider with the same settings and key."""

    failures: int = 0
    cause: str = ""
    key_rejected: bool = False
    probe_at: float = 0
    quiet_until: float = 0  # The vendor asked not to be called before this.
    learnt: dict[str, Any] = field(default_factory=dict)  # See `Endpoint.learnt`.

    @property
    def down(self) -> bool:
        return self.failures > 0

    def worth_trying(self, now: float) -> bool:
        return not self.down or (now >= self.quiet_until and not self.key_rejected)

    def failed(self, error: Exception, cause: str, now: float) -> None:
        """Only an outage counts: one session's bad request must not turn others away."""
        if not isinstance(error, Outage | TimeoutError):
            return
        self.failures, self.cause = self.failures + 1, cause
        rest = min(_LONGEST_REST_S, _FIRST_REST_S * 2 ** min(self.failures - 1, 8))
        self.quiet_until = now + min(getattr(error, "retry_after", 0), _LONGEST_RETRY_AFTER_S)
        self.key_rejected = isinstance(error, KeyRejected)
        rest = _LONGEST_REST_S if self.key_rejected else rest
        self.probe_at = max(now + rest, self.quiet_until)

    def worked(self) -> None:
        self.failures, self.quiet_until = 0, 0

    def claim_probe(self, now: float) -> bool:
        """Whether it is time to try the provider again. One asker at a time is told yes."""
        if not self.down or now < self.probe_at:
            return False
        self.probe_at = now + _LONGEST_REST_S
        return True


class HealthRecord:
    def __init__(self) -> None:
        self._known: dict[bytes, Health] = {}

    def of(self, identity: bytes) -> Health:
        self._known[identity] = health = self._known.pop(identity, None) or Health()
        if len(self._known) > _REMEMBERED:
            del self._known[next(iter(self._known))]
        return health
