"""Errors that cross the wire. Each has a stable code and an HTTP status."""

from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from stayline.protocol.specs import Role


class StaylineError(Exception):
    """The base of every error that Stayline raises on purpose."""

    code: ClassVar[str] = "internal"
    status: ClassVar[int] = 500


class InvalidRequest(StaylineError, ValueError):
    """The request, a setting or a file is malformed."""

    code, status = "invalid_request", 400


class Unauthorized(StaylineError):
    """The key or token is missing, wrong or expired."""

    code, status = "unauthorized", 401


class Forbidden(StaylineError):
    """The key or token is good, but does not allow this."""

    code, status = "forbidden", 403


class NotFound(StaylineError, LookupError):
    """There is no such session or agent in this project."""

    code, status = "not_found", 404


class WrongState(StaylineError, RuntimeError):
    """The session's status does not allow this."""

    code, status = "wrong_state", 409


class ProviderError(StaylineError):
    """A listen, think or speak provider failed, or could not be set up."""

    code, status = "provider_failed", 424

    def __init__(self, message: str, stage: "Role | None" = None) -> None:
        super().__init__(message)
        self.stage = stage


class Unavailable(StaylineError):
    """The server or its store cannot be reached just now. Trying again may help."""

    code, status = "unavailable", 503


_BY_CODE = {kind.code: kind for kind in StaylineError.__subclasses__()}


def error_from(code: str, message: str) -> StaylineError:
    """Rebuilds an error on the client's side of the wire."""
    return _BY_CODE.get(code, StaylineError)(message)
