"""The git service. A value goes after `--`, or is checked not to look like an option."""

import re
from contextlib import suppress

from stayline.protocol.errors import FileMissing, InvalidRequest, StaylineError, TimedOut
from stayline.protocol.operations import fs
from stayline.protocol.operations import git as ops
from stayline.protocol.operations.base import Done
from stayline.protocol.workspace import ROOT, whole_path
from stayline.workspace.git import origins, parsing
from stayline.workspace.git.credentials import Credentials, has_login, without_logins
from stayline.workspace.git.runner import Git
from stayline.workspace.handle import WorkspaceHandle
from stayline.workspace.services import serves

_NOTHING_TO_UNSET = 5


@serves(ops.Clone)
async def clone(handle: WorkspaceHandle, op: ops.Clone) -> ops.Repository:
    credentials = Credentials.of(op, op.url)
    name = re.split(r"[/:]", re.sub(r"/*(\.git)?/*$", "", credentials.url))[-1]
    path = whole_path(op.path or name)
    options = [f"--branch={op.branch}"] if op.branch else []
    options += [f"--depth={op.depth}", "--no-local"] if op.depth else []
    if credentials.username:
        origins.note(handle, credentials)
    is_new = not await _exists(handle, path)
    try:
        await Git(handle, ROOT).run(
            *("clone", "--quiet", *options, "--", credentials.url, path),
            credentials=credentials,
            timeout=op.timeout,
        )
    except TimedOut:
        if is_new:  # Killed, git cannot tidy up, and half a clone would block the next try.
            with suppress(StaylineError):
                await handle.call(fs.Delete(path=path, recursive=True))
        raise
    return await _repository(Git(handle, path))


@serves(ops.Init)
async def init(handle: WorkspaceHandle, op: ops.Init) -> ops.Repository:
    options = [f"--initial-branch={op.branch}", _flag("--bare", op.bare)]
    await Git(handle, ROOT).run("init", *options, "--", whole_path(op.path))
    return await _repository(Git(handle, op.path))


@serves(ops.Status)
async def status(handle: WorkspaceHandle, op: ops.Status) -> ops.GitStatus:
    return parsing.status(await Git(handle, op.path).run(*parsing.STATUS))


@serves(ops.Add)
async def add(handle: WorkspaceHandle, op: ops.Add) -> Done:
    await Git(handle, op.path).run(
        "add", _flag("--all", op.files is None), "--", *_literal(op.files)
    )
    return Done()


@serves(ops.Commit)
async def commit(handle: WorkspaceHandle, op: ops.Commit) -> ops.Committed:
    git = Git(handle, op.path)
    if op.all:
        await git.run("add", "--all")
    identity = {
        f"GIT_{role}_{part}": value
        for role in ("AUTHOR", "COMMITTER")
        for part, value in (("NAME", op.author_name), ("EMAIL", op.author_email))
        if value
    }
    empty = _flag("--allow-empty", op.allow_empty)
    await git.run("commit", "--file=-", empty, stdin=op.message, variables=identity)
    for made in parsing.commits(await git.run(*parsing.LOG, "-1")):
        return ops.Committed(**made.model_dump())
    raise InvalidRequest("The commit was made, but it is too large to describe.")


@serves(ops.Log)
async def log(handle: WorkspaceHandle, op: ops.Log) -> ops.GitLog:
    git = Git(handle, op.path)
    if not (op.ref or await _head(git)):
        return ops.GitLog(commits=[], truncated=False)
    result = await git.run(
        *parsing.LOG, f"--max-count={op.limit + 1}", op.ref, "--", *_literal(op.files)
    )
    commits = parsing.commits(result)
    more = result.truncated or len(commits) > op.limit
    return ops.GitLog(commits=commits[: op.limit], truncated=more)


@serves(ops.Diff)
async def diff(handle: WorkspaceHandle, op: ops.Diff) -> ops.GitDiff:
    git = Git(handle, op.path)
    await git.run("rev-parse", "--git-dir")  # Outside a repository, diff compares plain files.
    options = ["--no-color", "--no-ext-diff", _flag("--staged", op.staged)]
    result = await git.run("diff", *options, op.ref, "--", *_literal(op.files))
    return ops.GitDiff(patch=result.stdout, truncated=result.truncated)


@serves(ops.Branches)
async def branches(handle: WorkspaceHandle, op: ops.Branches) -> ops.GitBranches:
    git = Git(handle, op.path)
    listed = await git.run("for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes")
    return ops.GitBranches(
        current=await _branch(git),
        local=re.findall(r"(?m)^refs/heads/(.+)", listed.stdout),
        remote=re.findall(r"(?m)^refs/remotes/(.+)(?<!/HEAD)$", listed.stdout),
    )


@serves(ops.CreateBranch)
async def create_branch(handle: WorkspaceHandle, op: ops.CreateBranch) -> Done:
    await Git(handle, op.path).run("branch", "--", op.name, op.start)
    return Done()


@serves(ops.Checkout)
async def checkout(handle: WorkspaceHandle, op: ops.Checkout) -> ops.Repository:
    git = Git(handle, op.path)
    await git.run("checkout", _flag("-b", op.create), op.ref, "--")
    return await _repository(git)


@serves(ops.DeleteBranch)
async def delete_branch(handle: WorkspaceHandle, op: ops.DeleteBranch) -> Done:
    await Git(handle, op.path).run("branch", "--delete", _flag("--force", op.force), "--", op.name)
    return Done()


@serves(ops.Pull)
async def pull(handle: WorkspaceHandle, op: ops.Pull) -> ops.Repository:
    git = Git(handle, op.path)
    remote, credentials = await _remote(git, op)
    await git.run(
        *("pull", "--rebase" if op.rebase else "--no-rebase", remote, op.branch),
        credentials=credentials,
        timeout=op.timeout,
    )
    return await _repository(git)


@serves(ops.Push)
async def push(handle: WorkspaceHandle, op: ops.Push) -> Done:
    git = Git(handle, op.path)
    remote, credentials = await _remote(git, op)
    options = ["--set-upstream", _flag("--force-with-lease", op.force)]
    await git.run(
        *("push", *options, "--", remote, op.branch or "HEAD"),
        credentials=credentials,
        timeout=op.timeout,
    )
    return Done()


@serves(ops.Remotes)
async def remotes(handle: WorkspaceHandle, op: ops.Remotes) -> ops.GitRemotes:
    listed = without_logins((await Git(handle, op.path).run("remote", "--verbose")).stdout)
    return ops.GitRemotes(urls=dict(re.findall(r"(?m)^(.+?)\t(.*) \(fetch\)", listed)))


@serves(ops.AddRemote)
async def add_remote(handle: WorkspaceHandle, op: ops.AddRemote) -> Done:
    if has_login(op.url):
        raise InvalidRequest("url: git would store its login. Give that to pull and push instead.")
    replaces = op.overwrite and op.name in (await remotes(handle, ops.Remotes(path=op.path))).urls
    await Git(handle, op.path).run(
        "remote", "set-url" if replaces else "add", "--", op.name, op.url
    )
    origins.note(handle, Credentials.of(ops.Login(), op.url))
    return Done()


@serves(ops.RemoveRemote)
async def remove_remote(handle: WorkspaceHandle, op: ops.RemoveRemote) -> Done:
    await Git(handle, op.path).run("remote", "remove", op.name)
    return Done()


@serves(ops.Reset)
async def reset(handle: WorkspaceHandle, op: ops.Reset) -> ops.Repository:
    git = Git(handle, op.path)
    await git.run("reset", op.mode and f"--{op.mode}", op.ref, "--", *_literal(op.files))
    return await _repository(git)


@serves(ops.Restore)
async def restore(handle: WorkspaceHandle, op: ops.Restore) -> Done:
    options = [_flag("--staged", op.staged), op.source and f"--source={op.source}"]
    await Git(handle, op.path).run("restore", *options, "--", *_literal(op.files))
    return Done()


@serves(ops.GetConfig)
async def get_config(handle: WorkspaceHandle, op: ops.GetConfig) -> ops.GitSetting:
    scope = [f"--{op.scope}"] if op.scope else []
    return ops.GitSetting(value=await Git(handle, op.path).line("config", *scope, "--get", op.key))


@serves(ops.SetConfig)
async def set_config(handle: WorkspaceHandle, op: ops.SetConfig) -> Done:
    removes = op.value is None
    await Git(handle, op.path).run(
        *("config", f"--{op.scope}", "--unset-all" if removes else "--replace-all"),
        *("--", op.key, op.value),
        allow=[_NOTHING_TO_UNSET] if removes else [],
    )
    return Done()


@serves(ops.ConfigureUser)
async def configure_user(handle: WorkspaceHandle, op: ops.ConfigureUser) -> Done:
    for key, value in (("user.name", op.name), ("user.email", op.email)):
        await set_config(handle, ops.SetConfig(path=op.path, key=key, value=value, scope=op.scope))
    return Done()


async def _remote(git: Git, op: ops.Pull | ops.Push) -> tuple[str, Credentials]:
    """The remote that is meant, and the login for its host."""
    tracked = f"branch.{await _branch(git)}.remote"
    remote = op.remote or await git.line("config", "--get", tracked) or "origin"
    if remote.startswith("-"):
        raise InvalidRequest(f"{tracked} names no remote. Give one.")
    if not (op.username or op.password or op.token):
        return remote, Credentials()
    pushes = _flag("--push", isinstance(op, ops.Push))
    url = await git.run("remote", "get-url", pushes, "--", remote)
    origins.check(git.handle, credentials := Credentials.of(op, url.stdout.strip()))
    return remote, credentials


async def _repository(git: Git) -> ops.Repository:
    return ops.Repository(
        path=whole_path(git.path), branch=await _branch(git), commit=await _head(git)
    )


async def _branch(git: Git) -> str | None:
    ref = await git.line("symbolic-ref", "--quiet", "HEAD")
    return ref and ref.removeprefix("refs/heads/")


async def _head(git: Git) -> str | None:
    return await git.line("rev-parse", "--quiet", "--verify", "HEAD")


async def _exists(handle: WorkspaceHandle, path: str) -> bool:
    with suppress(FileMissing):
        await handle.call(fs.Stat(path=path))
        return True
    return False


def _literal(files: list[str] | None) -> list[str]:
    """Not by `--literal-pathspecs`, which the repository's hooks would inherit."""
    return [f":(literal){name}" for name in files or ()]


def _flag(option: str, wanted: bool) -> str | None:
    return option if wanted else None
