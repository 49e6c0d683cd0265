"""Git. `path` is the repository's folder, by default /workspace, and `files` are relative to it."""

from collections.abc import Sequence
from typing import Literal, TypedDict, Unpack

from stayline.protocol.operations import git as ops
from stayline.protocol.operations.base import Done
from stayline.sdk._channel.blocking import Blocking, blocking
from stayline.sdk._workspace.port import Remote, Service

Files = str | Sequence[str]


class Access(TypedDict, total=False):
    """The login is used for this one call, and is not stored."""

    username: str | None
    password: str | None
    token: str | None
    timeout: float


class AsyncGit(Service):
    async def clone(
        self,
        url: str,
        path: Remote | None = None,
        *,
        branch: str | None = None,
        depth: int | None = None,
        **access: Unpack[Access],
    ) -> ops.Repository:
        """With no `path`, the folder is named after the URL."""
        return await self._port.ask(
            ops.Clone, url=url, path=path, branch=branch, depth=depth, **access
        )

    async def init(
        self, path: Remote = ".", *, branch: str = "main", bare: bool = False
    ) -> ops.Repository:
        return await self._port.ask(ops.Init, path=path, branch=branch, bare=bare)

    async def status(self, path: Remote = ".") -> ops.GitStatus:
        return await self._port.ask(ops.Status, path=path)

    async def add(self, path: Remote = ".", files: Files | None = None) -> Done:
        """Stages these files, or else every change."""
        return await self._port.ask(ops.Add, path=path, files=files)

    async def commit(
        self,
        path: Remote,
        message: str,
        *,
        all: bool = False,
        allow_empty: bool = False,
        author_name: str | None = None,
        author_email: str | None = None,
    ) -> ops.Committed:
        """`all` stages every change first, new files too."""
        author = {"author_name": author_name, "author_email": author_email}
        return await self._port.ask(
            ops.Commit, path=path, message=message, all=all, allow_empty=allow_empty, **author
        )

    async def log(
        self,
        path: Remote = ".",
        ref: str | None = None,
        *,
        files: Files | None = None,
        limit: int = 20,
    ) -> ops.GitLog:
        return await self._port.ask(ops.Log, path=path, ref=ref, files=files, limit=limit)

    async def diff(
        self,
        path: Remote = ".",
        ref: str | None = None,
        *,
        staged: bool = False,
        files: Files | None = None,
    ) -> ops.GitDiff:
        return await self._port.ask(ops.Diff, path=path, ref=ref, staged=staged, files=files)

    async def branches(self, path: Remote = ".") -> ops.GitBranches:
        return await self._port.ask(ops.Branches, path=path)

    async def create_branch(self, path: Remote, name: str, *, start: str | None = None) -> Done:
        """Does not switch to it. `checkout` with `create` does both."""
        return await self._port.ask(ops.CreateBranch, path=path, name=name, start=start)

    async def checkout(self, path: Remote, ref: str, *, create: bool = False) -> ops.Repository:
        return await self._port.ask(ops.Checkout, path=path, ref=ref, create=create)

    async def delete_branch(self, path: Remote, name: str, *, force: bool = False) -> Done:
        return await self._port.ask(ops.DeleteBranch, path=path, name=name, force=force)

    async def pull(
        self,
        path: Remote = ".",
        remote: str | None = None,
        branch: str | None = None,
        *,
        rebase: bool = False,
        **access: Unpack[Access],
    ) -> ops.Repository:
        return await self._port.ask(
            ops.Pull, path=path, remote=remote, branch=branch, rebase=rebase, **access
        )

    async def push(
        self,
        path: Remote = ".",
        remote: str | None = None,
        branch: str | None = None,
        *,
        force: bool = False,
        **access: Unpack[Access],
    ) -> Done:
        """Sets the upstream too. `force` overwrites only commits that have been fetched."""
        return await self._port.ask(
            ops.Push, path=path, remote=remote, branch=branch, force=force, **access
        )

    async def remotes(self, path: Remote = ".") -> dict[str, str]:
        """Their URLs, by name."""
        return (await self._port.ask(ops.Remotes, path=path)).urls

    async def add_remote(
        self, path: Remote, name: str, url: str, *, overwrite: bool = False
    ) -> Done:
        return await self._port.ask(
            ops.AddRemote, path=path, name=name, url=url, overwrite=overwrite
        )

    async def remove_remote(self, path: Remote, name: str) -> Done:
        return await self._port.ask(ops.RemoveRemote, path=path, name=name)

    async def reset(
        self,
        path: Remote = ".",
        ref: str | None = None,
        *,
        mode: Literal["soft", "mixed", "hard", "merge", "keep"] | None = None,
        files: Files | None = None,
    ) -> ops.Repository:
        return await self._port.ask(ops.Reset, path=path, ref=ref, mode=mode, files=files)

    async def restore(
        self, path: Remote, files: Files, *, staged: bool = False, source: str | None = None
    ) -> Done:
        """Undoes the changes to these files. With `staged`, it only unstages them."""
        return await self._port.ask(
            ops.Restore, path=path, files=files, staged=staged, source=source
        )

    async def get_config(
        self, path: Remote, key: str, *, scope: ops.Scope | None = None
    ) -> str | None:
        return (await self._port.ask(ops.GetConfig, path=path, key=key, scope=scope)).value

    async def set_config(
        self, path: Remote, key: str, value: str | None, *, scope: ops.Scope = "local"
    ) -> Done:
        """None removes it."""
        return await self._port.ask(ops.SetConfig, path=path, key=key, value=value, scope=scope)

    async def configure_user(self, name: str, email: str, *, path: Remote | None = None) -> Done:
        """Says who commits: in this repository, or else in all of the workspace's."""
        scope = "global" if path is None else "local"
        return await self._port.ask(
            ops.ConfigureUser, name=name, email=email, path=path, scope=scope
        )


class Git(Blocking[AsyncGit]):
    clone = blocking(AsyncGit.clone)
    init = blocking(AsyncGit.init)
    status = blocking(AsyncGit.status)
    add = blocking(AsyncGit.add)
    commit = blocking(AsyncGit.commit)
    log = blocking(AsyncGit.log)
    diff = blocking(AsyncGit.diff)
    branches = blocking(AsyncGit.branches)
    create_branch = blocking(AsyncGit.create_branch)
    checkout = blocking(AsyncGit.checkout)
    delete_branch = blocking(AsyncGit.delete_branch)
    pull = blocking(AsyncGit.pull)
    push = blocking(AsyncGit.push)
    remotes = blocking(AsyncGit.remotes)
    add_remote = blocking(AsyncGit.add_remote)
    remove_remote = blocking(AsyncGit.remove_remote)
    reset = blocking(AsyncGit.reset)
    restore = blocking(AsyncGit.restore)
    get_config = blocking(AsyncGit.get_config)
    set_config = blocking(AsyncGit.set_config)
    configure_user = blocking(AsyncGit.configure_user)
