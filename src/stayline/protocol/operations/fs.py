"""Files. A relative path starts at /workspace."""

import mimetypes
import posixpath
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from stayline.protocol.base import Input, Output
from stayline.protocol.operations.base import Done, Exhibit, Operation, Result, Wait, operation
from stayline.protocol.workspace import ROOT, InnerPath, Patterns

MAX_READ_BYTES = 2**21
Encoding = Annotated[
    str, Field(pattern=r"^[\w -]{1,40}$", description="Of the file, such as cp1252 or utf-16.")
]


class Entry(Output):
    path: str
    name: str
    type: Literal["file", "directory", "symlink", "other"]
    size: int
    mode: int
    modified_at_ms: int
    target: str | None = Field(default=None, description="Of a symlink.")

    @property
    def is_dir(self) -> bool:
        return self.type == "directory"


class FileInfo(Entry, Result):
    pass


class FileText(Result):
    content: str
    size: int = Field(description="Of the whole file, in bytes.")
    truncated: bool

    def as_text(self) -> str:
        more = f"\n[The file goes on. It has {self.size} bytes.]" if self.truncated else ""
        return self.content + more


class Listing(Result):
    """Iterating gives the entries."""

    entries: list[Entry]
    truncated: bool

    def __iter__(self) -> Iterator[Entry]:  # type: ignore[override]
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def as_text(self) -> str:
        lines = [f"{e.path}/" if e.is_dir else f"{e.path} ({e.size} bytes)" for e in self.entries]
        return "\n".join([*lines, *["[There are more.]"] * self.truncated]) or "It is empty."


class Match(Output):
    path: str
    line: int | None = None
    text: str | None = None


class Matches(Result):
    """Iterating gives the matches."""

    matches: list[Match]
    truncated: bool
    not_text: list[str] = Field(
        default_factory=list, description="The first files that may hide matches: not UTF-8 text."
    )

    def __iter__(self) -> Iterator[Match]:  # type: ignore[override]
        return iter(self.matches)

    def __len__(self) -> int:
        return len(self.matches)

    def as_text(self) -> str:
        lines = [f"{m.path}:{m.line}: {m.text}" if m.line else m.path for m in self.matches]
        found = "\n".join([*lines, *["[There are more.]"] * self.truncated]) or "No matches."
        if self.not_text:
            names = ", ".join(self.not_text)
            found += f"\n[Not UTF-8, so matches may be missed. Read with an encoding: {names}]"
        return found


class Edited(Result):
    diff: str

    def as_text(self) -> str:
        return self.diff or "Nothing changed."


class Shown(FileInfo):
    def as_text(self) -> str:
        return f"{self.path} is shown to the user."

    def _exhibits(self) -> list[Exhibit]:
        media_type = mimetypes.guess_type(self.name)[0] or "application/octet-stream"
        return [Exhibit(posixpath.basename(self.path), media_type, path=self.path)]


class Watching(Result):
    id: str


class FileChange(Output):
    """After an `overflow`, changes were missed: list the folder again."""

    type: Literal["created", "modified", "deleted", "overflow"]
    path: str
    is_dir: bool


class FileChanges(Result):
    changes: list[FileChange]


class Replacement(Input):
    old: str = Field(min_length=1, description="Text that occurs exactly once, unless `all`.")
    new: str
    all: bool = False


@operation("fs.read", tool="read_file")
class Read(Operation[FileText]):
    """Read a text file."""

    path: InnerPath
    offset: int = Field(default=0, ge=0, lt=2**63, description="In bytes.")
    length: int = Field(default=MAX_READ_BYTES, ge=1, le=MAX_READ_BYTES)
    encoding: Encoding = "utf-8"


@operation("fs.write", tool="write_file")
class Write(Operation[FileInfo]):
    """Write a text file, making its folders."""

    path: InnerPath
    content: str
    append: bool = False


@operation("fs.edit", tool="edit_file")
class Edit(Operation[Edited]):
    """Replace text in a file. Either every replacement is made, or none."""

    path: InnerPath
    edits: list[Replacement] = Field(min_length=1, max_length=256)
    dry_run: bool = False
    encoding: Encoding = "utf-8"


@operation("fs.list", tool="list_directory")
class List(Operation[Listing]):
    """List the files in a folder."""

    path: InnerPath = ROOT
    recursive: bool = False
    limit: int = Field(default=10_000, ge=1, le=50_000)


@operation("fs.search", tool="search_files")
class Search(Operation[Matches]):
    """Find files by name, such as *.csv, or the lines that contain some text."""

    path: InnerPath = ROOT
    pattern: InnerPath = "*"
    contains: str | None = Field(default=None, min_length=1)
    exclude: Patterns = Field(default_factory=list)
    limit: int = Field(default=1_000, ge=1, le=10_000)


@operation("fs.stat", tool="get_file_info")
class Stat(Operation[FileInfo]):
    """Get a file's type, size and time of change."""

    path: InnerPath


@operation("fs.make_directory", tool="create_directory")
class MakeDirectory(Operation[FileInfo]):
    """Make a folder, and those above it."""

    path: InnerPath


@operation("fs.move", tool="move_file")
class Move(Operation[FileInfo]):
    """Move or rename a file or folder. `destination` is its whole new path."""

    source: InnerPath
    destination: InnerPath
    overwrite: bool = False


@operation("fs.delete", tool="delete_file")
class Delete(Operation[Done]):
    """Delete a file or a folder. One that is not empty needs `recursive`."""

    path: InnerPath
    recursive: bool = False


@operation("fs.show", tool="show_file")
class Show(Operation[Shown]):
    """Show a file or an image to the user, on their screen."""

    path: InnerPath


@operation("fs.watch")
class Watch(Operation[Watching]):
    """Starts to gather the changes in a folder and below it."""

    path: InnerPath = ROOT


@operation("fs.changes")
class Changes(Operation[FileChanges]):
    """The changes since this was last asked."""

    id: InnerPath = Field(description="Or a folder's whole path, whose watch starts when asked.")
    wait: Wait = 0


@operation("fs.unwatch")
class Unwatch(Operation[Done]):
    id: str
