"""How a call that went wrong is told to the model."""

import httpx2

from stayline.protocol.errors import StaylineError
from stayline.protocol.views import ToolOutcome

Result = tuple[ToolOutcome, str]

# Failures that come before any of a request has been sent.
UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, StaylineError)


def not_run(why: str) -> Result:
    return "error", f"The tool did not run: {why.rstrip('.')}."


def unknown(why: str) -> Result:
    return "unknown", f"The outcome is unknown: {why}. It may or may not have taken effect."


def cause(error: BaseException) -> str:
    """A library's own message may quote a header or a URL, so only its type is given."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) if isinstance(error, StaylineError) else type(error).__name__
