"""Runs one git command in a workspace, and turns its failure into a typed error."""

import re
import shlex
from collections.abc import Container, Mapping
from dataclasses import dataclass

from stayline.protocol.errors import (
    FileExists,
    FileMissing,
    GitAuthFailed,
    GitConflict,
    GitError,
    InvalidRequest,
    LimitReached,
    MissingProgram,
    NotARepository,
    StaylineError,
    TimedOut,
)
from stayline.protocol.operations.command import CommandResult, Run
from stayline.workspace import egress
from stayline.workspace.git.credentials import Credentials
from stayline.workspace.handle import WorkspaceHandle, checked

_NOT_FOUND = 127
_MAX_COMMAND_BYTES = 100_000
_MESSAGE_CHARS = 4_000
_ANONYMOUS = Credentials()
_OPTIONS = ("-c", "color.ui=false", "-c", "core.quotePath=false", "-c", "log.showSignature=false")
_VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "GIT_EDITOR": "true",
    "GIT_OPTIONAL_LOCKS": "0",
    "LC_ALL": "C.UTF-8",  # Failures are told apart by their English text.
    "LANGUAGE": "",
}
_FAILURES: list[tuple[str, type[StaylineError], str]] = [
    (
        r"Authentication failed|could not read (Username|Password)|Permission denied \(publickey",
        GitAuthFailed,
        "Pass a token, or a username and a password, that the remote accepts.",
    ),
    (
        r"Could not resolve host|name resolution|from proxy after CONNECT|CONNECT tunnel failed",
        GitError,
        "A workspace reaches only the hosts in its allow_hosts.",
    ),
    (
        r"returned error: 403",
        GitAuthFailed,
        "Check the login's rights, and that the host is in the workspace's allow_hosts.",
    ),
    (
        r"(?m)^CONFLICT|\[rejected\]|would be overwritten|unmerged files|resolve your current",
        GitConflict,
        "",
    ),
    (
        r"not a git repository|not appear to be a git repo|only be used inside a git repo"
        r"|repository '.*' (does not exist|not found)",
        NotARepository,
        "",
    ),
    (r"already exists and is not an empty directory", FileExists, "Give another path."),
    (r"No space left on device", LimitReached, "Delete files, or raise the workspace's disk_mb."),
    (
        r"Please tell me who you are|empty ident name",
        GitError,
        "Call configure_user, or give author_name and author_email.",
    ),
]


@dataclass(frozen=True, slots=True)
class Git:
    handle: WorkspaceHandle
    path: str

    async def run(
        self,
        *arguments: str | None,
        allow: Container[int] = (),
        stdin: str = "",
        variables: Mapping[str, str] | None = None,
        credentials: Credentials = _ANONYMOUS,
        timeout: float = 120,
    ) -> CommandResult:
        """An argument that is None is left out. `allow` has the exit codes that are answers."""
        given = [argument for argument in arguments if argument is not None]
        command = shlex.join(["exec", "git", *_OPTIONS, *given])
        if len(command.encode()) > _MAX_COMMAND_BYTES:
            raise InvalidRequest("That is too much for one git command. Name fewer files.")
        env = {**_VARIABLES, **(variables or {})}
        run = Run(command=command, cwd=self.path, env=env, stdin=stdin, timeout=timeout)
        try:
            if credentials.username:
                result = await self._run_with_login(run, given, credentials)
            else:
                result = await self.handle.call(run)
        except FileMissing:
            raise NotARepository(f"There is no folder {self.path}. Clone or init it.") from None
        if result.timed_out:
            raise TimedOut(f"git {given[0]} took over {timeout:g} s, and was killed.")
        if result.success or result.exit_code in allow:
            return result
        if result.exit_code == _NOT_FOUND and "git: not found" in result.stderr:
            raise MissingProgram(
                "The workspace's image has no `git`. Install it on the host, or use an image "
                "that has it."
            )
        raise _failure(given[0], result, credentials)

    async def _run_with_login(
        self, run: Run, given: list[str], credentials: Credentials
    ) -> CommandResult:
        login = {
            "url": credentials.url,
            "authorization": credentials.authorization,
            "service": "git-receive-pack" if given[0] == "push" else "git-upload-pack",
            "proxy_port": egress.proxy_port_for(self.handle.spec.allow_hosts, credentials.place[0]),
        }
        # If the login is refused, the user's own helpers are not to be told to forget theirs.
        arguments = [*_OPTIONS, "-c", "credential.helper=", *given]
        asked = run.model_dump(exclude={"command"}) | {"arguments": arguments, "login": login}
        return checked(CommandResult, await self.handle.ask("git.run", asked, run.patience))

    async def line(self, *arguments: str, allow: Container[int] = (1,)) -> str | None:
        """The answer to a question, or None if it has none."""
        result = await self.run(*arguments, allow=allow)
        return result.stdout.removesuffix("\n") if result.success else None


def _failure(verb: str, result: CommandResult, credentials: Credentials) -> StaylineError:
    said = f"{result.stdout.strip()}\n{result.stderr.strip()}".strip()
    found = ((kind, fix) for pattern, kind, fix in _FAILURES if re.search(pattern, said))
    kind, fix = next(found, (GitError, ""))
    said = credentials.hidden_in(said)[-_MESSAGE_CHARS:] or f"exit code {result.exit_code}"
    return kind(f"git {verb} failed: {said}\n{fix}".strip())
