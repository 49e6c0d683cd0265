"""Which paths a binding syncs. The server uses this too, to check what the daemon reports.

Patterns are as in a .gitignore file. They come from a client, so they are matched a name at a
time with `fnmatch`, which cannot be made to backtrack without end as one whole regex can.
"""

import re
from collections.abc import Sequence
from fnmatch import translate

from .files import DRAFT

MAX_PATH_BYTES, MAX_NAME_BYTES = 2048, 255
_CONFLICT_MARK = re.compile(r"\.conflict-[0-9a-f]{8}")
_DRAFT = re.compile(re.escape(DRAFT) + "[0-9a-f]{12}")


def can_carry(path: str) -> bool:
    try:
        names = (encoded := path.encode()).split(b"/")
    except UnicodeEncodeError:
        return False
    usable = all(name not in (b"", b".", b"..") and len(name) <= MAX_NAME_BYTES for name in names)
    return usable and len(encoded) <= MAX_PATH_BYTES and b"\0" not in encoded


def is_conflict_copy(path: str) -> bool:
    return bool(_CONFLICT_MARK.search(path))


class Glob:
    """With no slash it fits a name at any depth. `**` stands for any folders, or none."""

    def __init__(self, pattern: str) -> None:
        self._folders_only = pattern.endswith("/")
        self._anchored = "/" in (pattern := pattern.rstrip("/"))
        parts = pattern.removeprefix("./").lstrip("/").split("/")
        if parts[-1] == "**":
            parts.append("*")
        self._parts = [None if part == "**" else _compiled(part) for part in parts]

    def fits(self, names: list[str], is_folder: bool) -> bool:
        last = self._parts[-1]
        if (self._folders_only and not is_folder) or not (last and last.match(names[-1])):
            return False
        if not self._anchored:
            return True
        reached = {0}  # How many names the parts so far can stand for.
        for part in self._parts:
            if part:
                reached = {at + 1 for at in reached if at < len(names) and part.match(names[at])}
            else:
                reached = set(range(min(reached), len(names) + 1))
            if not reached:
                return False
        return len(names) in reached


def _compiled(glob: str) -> re.Pattern[str]:
    def for_fnmatch(found: re.Match[str]) -> str:
        escaped = found[1]
        return "[!" if not escaped else f"[{escaped}]" if escaped in "*?[" else escaped

    return re.compile(translate(re.sub(r"\\(.)|\[\^", for_fnmatch, glob)))


_Rules = list[tuple[Glob, bool]]


def _rules(patterns: Sequence[str]) -> _Rules:
    """Each with its verdict. The last comes first, since it decides."""
    lines = [line if line.endswith("\\ ") else line.rstrip(" ") for line in reversed(patterns)]
    kept = [line for line in lines if line and not line.startswith("#")]
    return [(Glob(line.removeprefix("!")), not line.startswith("!")) for line in kept]


def _verdict(rules: _Rules, names: list[str], is_folder: bool, otherwise: bool) -> bool:
    return next((verdict for glob, verdict in rules if glob.fits(names, is_folder)), otherwise)


class Selection:
    """`nested` are the folders of other bindings."""

    def __init__(self, include: Sequence[str], exclude: Sequence[str], nested: Sequence[str]):
        self._include, self._exclude, self._nested = _rules(include), _rules(exclude), nested
        self._folders: dict[str, bool | None] = {"": not self._include}

    def takes(self, path: str, is_folder: bool) -> bool:
        return bool(self._judge(path, is_folder))

    def enters(self, folder: str) -> bool:
        """A folder that is not included may still hold something that is."""
        return self._judge(folder, True) is not None

    def _judge(self, path: str, is_folder: bool) -> bool | None:
        """Whether it is included, or None if it is excluded with all that is below it."""
        unknown: list[str] = []
        while (
            parent := (unknown[-1] if unknown else path).rpartition("/")[0]
        ) not in self._folders:
            unknown.append(parent)
        included = self._folders[parent]
        for folder in reversed(unknown):
            included = self._folders[folder] = self._step(folder, True, included)
        return self._step(path, is_folder, included)

    def _step(self, path: str, is_folder: bool, inherited: bool | None) -> bool | None:
        # The second version of a file goes wherever the first does.
        names = _CONFLICT_MARK.sub("", path).split("/")
        if inherited is None or path in self._nested or _DRAFT.fullmatch(names[-1]):
            return None
        if _verdict(self._exclude, names, is_folder, False):
            return None
        return _verdict(self._include, names, is_folder, inherited)
