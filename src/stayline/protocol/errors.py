"""Errors that cross the wire. Each has a stable code and an HTTP status."""

from collections.abc import Iterator
from typing import ClassVar

from stayline.protocol.base import Role


class StaylineError(Exception):
    """The base of every error that Stayline raises on purpose."""

    code: ClassVar[str] = "internal"
    status: ClassVar[int] = 500
    request_id: str | None = None
    """Of the request that failed. The server's log names it too."""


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
    """There is no such session, agent, image, context or process in this project."""

    code, status = "not_found", 404


class WrongState(StaylineError, RuntimeError):
    """The session's status does not allow this."""

    code, status = "wrong_state", 409


class Unreadable(StaylineError):
    """What is stored of the session is damaged. It can still be deleted."""

    code, status = "unreadable", 422


class ProviderError(StaylineError):
    """A listen, think or speak provider failed, or could not be set up."""

    code, status = "provider_failed", 424

    def __init__(self, message: str, stage: Role | None = None) -> None:
        super().__init__(message)
        self.stage = stage


class Unavailable(StaylineError):
    """The server or its store cannot be reached just now. Trying again may help."""

    code, status = "unavailable", 503


class Overloaded(Unavailable):
    """The worker has all the calls that it can carry. Try again shortly."""

    code = "overloaded"


class RateLimited(Unavailable):
    """This key has passed one of its limits. Try again shortly."""

    code, status = "rate_limited", 429


class TimedOut(StaylineError, TimeoutError):
    """The time ran out. What was asked for may yet happen."""

    code, status = "timed_out", 408


class WorkspaceError(StaylineError):
    """Something failed in a workspace."""

    code, status = "workspace_failed", 424


class Unsupported(WorkspaceError):
    """This machine cannot isolate a workspace, or cannot enforce a limit that was asked for."""

    code = "unsupported"


class MissingProgram(WorkspaceError):
    """The workspace's image lacks a program that the service needs."""

    code = "missing_program"


class FileMissing(WorkspaceError, NotFound, FileNotFoundError):
    """There is nothing at this path."""

    code, status = "file_missing", 404


class FileExists(WorkspaceError, FileExistsError):
    """There is something at this path already."""

    code, status = "file_exists", 409


class FileDenied(WorkspaceError, PermissionError):
    """The workspace's user may not do this to the path."""

    code, status = "file_denied", 403


class LimitReached(WorkspaceError):
    """The workspace is out of disk or processes."""

    code = "limit_reached"


class SyncFailed(WorkspaceError):
    """A context could not be synced. The workspace's files are kept."""

    code = "sync_failed"


class GitError(WorkspaceError):
    """git failed. The message is its own."""

    code = "git_failed"


class GitAuthFailed(GitError):
    """The remote wants credentials, or refused them."""

    code = "git_auth_failed"


class GitConflict(GitError):
    """Changes collide: in a merge, with uncommitted work, or with a remote that is ahead."""

    code, status = "git_conflict", 409


class NotARepository(GitError):
    """There is no git repository at this path or address."""

    code = "not_a_repository"


def _kinds(base: type[StaylineError]) -> Iterator[type[StaylineError]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _kinds(kind)


_BY_CODE = {kind.code: kind for kind in _kinds(StaylineError)}


def error_from(code: str, message: str, request_id: str | None = None) -> StaylineError:
    """Rebuilds an error on the client's side of the wire."""
    error = _BY_CODE.get(code, StaylineError)(message)
    error.request_id = request_id
    return error
