"""Git. `path` is the repository's folder, and `files` are plain names, relative to it."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from stayline.protocol.base import Input, Output
from stayline.protocol.fields import Secret
from stayline.protocol.operations.base import Done, Operation, Result, Timeout, operation
from stayline.protocol.workspace import ROOT, Argument, InnerPath

ChangeKind = Literal["added", "modified", "deleted", "renamed", "copied"]


def _one_line(text: str) -> str:
    if re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError("cannot hold a line break or a control character")
    return text


def _no_option(text: str) -> str:
    if text.startswith("-"):
        raise ValueError("cannot start with a dash")
    return text


def _plain_name(name: str) -> str:
    """git would read `:main` as an order to delete a branch, and `@{-1}` as some other branch."""
    if re.search(r"^\+|^@$|@\{|\.\.|[\s:*?\[\\^~]", name):
        raise ValueError(
            "must be a plain name, with no leading +, and no space or : * ? [ \\ ^ ~ .. @{"
        )
    return name


def _one_secret_line(secret: SecretStr) -> SecretStr:
    _one_line(secret.get_secret_value())
    return secret


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Line = Annotated[str, Field(min_length=1, max_length=4096), AfterValidator(_one_line)]
Word = Annotated[Line, AfterValidator(_no_option)]
RefName = Annotated[Word, AfterValidator(_plain_name)]
Password = Annotated[Secret, Field(max_length=16_384), AfterValidator(_one_secret_line)]
Files = Annotated[list[InnerPath], Field(max_length=1_000), BeforeValidator(_as_list)]
Scope = Literal["local", "global"]


class Login(Input):
    username: Line | None = None
    password: Password | None = None
    token: Password | None = None

    @model_validator(mode="after")
    def _is_one_login(self) -> Self:
        if self.password and self.token:
            raise ValueError("give a password or a token, not both")
        return self


class InRepository(Input):
    path: InnerPath = Field(default=ROOT, description="The repository's folder.")


class Repository(Result):
    path: str
    branch: str | None = Field(description="None when HEAD is detached.")
    commit: str | None = Field(description="None before the first commit.")


class Change(Output):
    path: str
    staged: ChangeKind | None = None
    unstaged: ChangeKind | None = None
    renamed_from: str | None = None


class GitStatus(Result):
    branch: str | None = None
    commit: str | None = None
    upstream: str | None = None
    ahead: int = 0
    behind: int = 0
    changes: list[Change]
    untracked: list[str]
    conflicts: list[str]
    truncated: bool

    @property
    def is_clean(self) -> bool:
        return not (self.changes or self.untracked or self.conflicts)

    def as_text(self) -> str:
        tracks = f", {self.ahead} ahead of {self.upstream} and {self.behind} behind"
        lines = [f"On {self.branch or self.commit}{tracks if self.upstream else ''}."]
        lines += [f"conflict: {path}" for path in self.conflicts]
        lines += [f"{c.staged}, staged: {c.path}" for c in self.changes if c.staged]
        lines += [f"{c.unstaged}: {c.path}" for c in self.changes if c.unstaged]
        lines += [f"untracked: {path}" for path in self.untracked]
        return "\n".join([*lines, "Nothing has changed."] if self.is_clean else lines)


class GitCommit(Output):
    hash: str
    parents: list[str]
    author_name: str
    author_email: str
    authored_at_ms: int
    message: str

    def __str__(self) -> str:
        subject = self.message.partition("\n")[0]
        return f"{self.hash[:10]} {subject} ({self.author_name})"


class Committed(GitCommit, Result):
    def as_text(self) -> str:
        return f"Committed {self}"


class GitLog(Result):
    commits: list[GitCommit]
    truncated: bool = Field(description="There are more.")

    def as_text(self) -> str:
        return "\n".join(map(str, self.commits)) or "There are no commits."


class GitDiff(Result):
    patch: str
    truncated: bool

    def as_text(self) -> str:
        return self.patch or "There are no differences."


class GitBranches(Result):
    current: str | None
    local: list[str]
    remote: list[str]


class GitRemotes(Result):
    urls: dict[str, str]


class GitSetting(Result):
    value: str | None


@operation("git.clone", tool="git_clone")
class Clone(Operation[Repository], Login):
    """Clone a git repository."""

    url: Word = Field(repr=False)
    path: InnerPath | None = Field(default=None, description="By default, named after the URL.")
    branch: RefName | None = None
    depth: int | None = Field(default=None, ge=1, lt=2**31)
    timeout: Timeout = 300


@operation("git.init", tool="git_init")
class Init(Operation[Repository], InRepository):
    """Make a git repository, and its folder."""

    branch: RefName = "main"
    bare: bool = False


@operation("git.status", tool="git_status")
class Status(Operation[GitStatus], InRepository):
    """Get a git repository's branch, and the files that have changed."""


@operation("git.add", tool="git_add")
class Add(Operation[Done], InRepository):
    """Stage files for a git commit: these, or else all."""

    files: Files | None = None


@operation("git.commit", tool="git_commit")
class Commit(Operation[Committed], InRepository):
    """Commit what is staged in a git repository."""

    message: Argument
    all: bool = Field(default=False, description="Stage every change first, new files too.")
    allow_empty: bool = False
    author_name: Line | None = None
    author_email: Line | None = None


@operation("git.log", tool="git_log")
class Log(Operation[GitLog], InRepository):
    """List a git repository's commits, newest first."""

    ref: Word | None = Field(default=None, description="A branch, a commit or a range.")
    files: Files = Field(default_factory=list)
    limit: int = Field(default=20, ge=1, le=1_000)


@operation("git.diff", tool="git_diff")
class Diff(Operation[GitDiff], InRepository):
    """Get a git repository's changes as a patch. By default, those that are not staged."""

    ref: Word | None = Field(default=None, description="A commit to compare with, or a range.")
    staged: bool = False
    files: Files = Field(default_factory=list)


@operation("git.branches", tool="git_branches")
class Branches(Operation[GitBranches], InRepository):
    """List a git repository's branches."""


@operation("git.create_branch")
class CreateBranch(Operation[Done], InRepository):
    name: RefName
    start: Word | None = None


@operation("git.checkout", tool="git_checkout")
class Checkout(Operation[Repository], InRepository):
    """Switch a git repository to a branch, a tag or a commit."""

    ref: Word
    create: bool = Field(default=False, description="Make a new branch of this name.")

    @model_validator(mode="after")
    def _new_name_is_plain(self) -> Self:
        if self.create:
            _plain_name(self.ref)
        return self


@operation("git.delete_branch")
class DeleteBranch(Operation[Done], InRepository):
    name: RefName
    force: bool = False


@operation("git.pull", tool="git_pull")
class Pull(Operation[Repository], Login, InRepository):
    """Fetch a git remote's commits, and merge them. By default, the branch's upstream."""

    remote: RefName | None = None
    branch: RefName | None = None
    rebase: bool = False
    timeout: Timeout = 300


@operation("git.push", tool="git_push")
class Push(Operation[Done], Login, InRepository):
    """Push a git branch, by default the current one, to the branch of its name on a remote."""

    remote: RefName | None = None
    branch: RefName | None = None
    force: bool = Field(default=False, description="Overwrite commits that have been fetched.")
    timeout: Timeout = 300


@operation("git.remotes")
class Remotes(Operation[GitRemotes], InRepository):
    pass


@operation("git.add_remote")
class AddRemote(Operation[Done], InRepository):
    name: RefName
    url: Word = Field(repr=False)
    overwrite: bool = False


@operation("git.remove_remote")
class RemoveRemote(Operation[Done], InRepository):
    name: RefName


@operation("git.reset")
class Reset(Operation[Repository], InRepository):
    ref: Word | None = None
    mode: Literal["soft", "mixed", "hard", "merge", "keep"] | None = None
    files: Files | None = Field(default=None, min_length=1)


@operation("git.restore")
class Restore(Operation[Done], InRepository):
    files: Files = Field(min_length=1)
    staged: bool = False
    source: Word | None = None


@operation("git.get_config")
class GetConfig(Operation[GitSetting], InRepository):
    key: Word
    scope: Scope | None = Field(default=None, description="By default, whichever applies.")


@operation("git.set_config")
class SetConfig(Operation[Done], InRepository):
    key: Word
    value: Argument | None = Field(default=None, description="None removes it.")
    scope: Scope = "local"


@operation("git.configure_user")
class ConfigureUser(Operation[Done], InRepository):
    name: Line
    email: Line
    scope: Scope = "global"
