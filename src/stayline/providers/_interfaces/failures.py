"""Failures that the engine acts on."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from stayline.protocol.errors import ProviderError


class Outage(ProviderError):
    """The vendor is down or limiting us. It asked for `retry_after` seconds of peace, if any."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class KeyRejected(Outage):
    """Trying again will not help."""


class ContextTooLong(ProviderError):
    """The model cannot read so long a prompt. It is asked again with half as much."""


class Slip(ProviderError):
    """The model wrote something unusable, by chance. It is worth asking again, and is not down."""


def for_status(status: int, message: str, retry_after: str | None = None) -> ProviderError:
    """The kind of error that an HTTP status stands for."""
    if status == 401:
        return KeyRejected(message)
    if status in (408, 429) or status >= 500:
        return Outage(message, _seconds(retry_after or "0"))
    return ProviderError(message)


def _seconds(retry_after: str) -> float:
    try:
        if retry_after.replace(".", "", 1).isdecimal():
            return float(retry_after)
        return max(0, (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds())
    except (ValueError, TypeError):
        return 0
