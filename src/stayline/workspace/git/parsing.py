"""Reads git's machine formats. Their fields end in NUL, so no name or message can confuse them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from stayline.protocol.errors import GitError
from stayline.protocol.operations.command import CommandResult
from stayline.protocol.operations.git import Change, ChangeKind, GitCommit, GitStatus

STATUS = ("status", "--porcelain=v2", "--branch", "--untracked-files=normal", "-z")
LOG = ("log", "-z", "--format=%H%x00%P%x00%an%x00%ae%x00%at%x00%B")
_LOG_FIELDS = 6
_KINDS: dict[str, ChangeKind] = {
    "A": "added",
    "M": "modified",
    "T": "modified",
    "D": "deleted",
    "R": "renamed",
    "C": "copied",
}


def status(result: CommandResult) -> GitStatus:
    found: dict[str, Any] = {"changes": [], "untracked": [], "conflicts": []}
    entries = iter(_fields(result))
    with _understood():
        for entry in entries:
            match entry.split(" "):
                case ["#", "branch.oid", commit] if commit != "(initial)":
                    found["commit"] = commit
                case ["#", "branch.head", branch] if branch != "(detached)":
                    found["branch"] = branch
                case ["#", "branch.upstream", upstream]:
                    found["upstream"] = upstream
                case ["#", "branch.ab", ahead, behind]:
                    found |= {"ahead": int(ahead), "behind": -int(behind)}
                case ["1" | "2" as kind, codes, *_]:
                    change = Change(
                        path=entry.split(" ", 8 if kind == "1" else 9)[-1],
                        staged=_KINDS.get(codes[:1]),
                        unstaged=_KINDS.get(codes[1:]),
                        renamed_from=None if kind == "1" else next(entries, None),
                    )
                    found["changes"].append(change)
                case ["u", *_]:
                    found["conflicts"].append(entry.split(" ", 10)[-1])
                case ["?", *_]:
                    found["untracked"].append(entry[2:])
        return GitStatus(**found, truncated=result.truncated)


def commits(result: CommandResult) -> list[GitCommit]:
    records = zip(*[iter(_fields(result))] * _LOG_FIELDS, strict=False)
    with _understood():
        return [
            GitCommit(
                hash=hash_,
                parents=parents.split(),
                author_name=name,
                author_email=email,
                authored_at_ms=int(seconds or 0) * 1000,
                message=message.rstrip("\n"),
            )
            for hash_, parents, name, email, seconds, message in records
        ]


def _fields(result: CommandResult) -> list[str]:
    """Of output that lost its middle, the whole fields before the gap."""
    text = result.stdout
    if result.truncated:
        text = re.split(r"\n\[\d+ bytes left out\]\n", text)[0]
    return text.split("\0")[:-1]


@contextmanager
def _understood() -> Iterator[None]:
    try:
        yield
    except ValueError:
        raise GitError("git gave an answer that makes no sense.") from None
