"""A project's contexts: named stores of files that outlive sessions."""

from collections.abc import Iterator

from pydantic import Field

from stayline.protocol.base import Output
from stayline.protocol.fields import Labels
from stayline.protocol.operations.base import Done, Operation, Result, operation
from stayline.protocol.operations.fs import FileInfo, Listing
from stayline.protocol.workspace import ContextName, InnerPath


class ContextSummary(Output):
    id: str = Field(description="It survives a rename, and is never used again.")
    name: str
    created_at_ms: int


class ContextInfo(ContextSummary, Result):
    revision: int = Field(description="Rises by one with each change.")
    updated_at_ms: int
    files: int
    size: int = Field(description="Of all the files, in bytes.")
    labels: dict[str, str] = Field(default_factory=dict)


class ContextList(Result):
    """Iterating gives the contexts."""

    contexts: list[ContextSummary]
    truncated: bool

    def __iter__(self) -> Iterator[ContextSummary]:  # type: ignore[override]
        return iter(self.contexts)

    def __len__(self) -> int:
        return len(self.contexts)


@operation("contexts.create", needs_session=False)
class Create(Operation[ContextInfo]):
    """Makes an empty context. The name must be free."""

    name: ContextName
    labels: Labels = Field(default_factory=dict)


@operation("contexts.get", needs_session=False)
class Get(Operation[ContextInfo]):
    name: ContextName
    create: bool = Field(default=False, description="Make it if there is none.")
    labels: Labels = Field(default_factory=dict, description="For one that is made now.")


@operation("contexts.set_labels", needs_session=False)
class SetLabels(Operation[ContextInfo]):
    """Replaces its labels."""

    name: ContextName
    labels: Labels


@operation("contexts.list", needs_session=False)
class List(Operation[ContextList]):
    """In order of name."""

    after: str = Field(default="", description="The last name of the page before.")
    limit: int = Field(default=100, ge=1, le=1_000)


@operation("contexts.rename", needs_session=False)
class Rename(Operation[ContextInfo]):
    name: ContextName
    new_name: ContextName


@operation("contexts.delete", needs_session=False)
class Delete(Operation[Done]):
    """Erases the context and its files."""

    name: ContextName


@operation("contexts.clear", needs_session=False)
class Clear(Operation[ContextInfo]):
    """Erases the context's files."""

    name: ContextName


@operation("contexts.list_files", needs_session=False)
class ListFiles(Operation[Listing]):
    """In order of path. Paths start at the context's top."""

    name: ContextName
    path: InnerPath = "."
    recursive: bool = False
    after: str = Field(default="", description="The last path of the page before.")
    limit: int = Field(default=10_000, ge=1, le=50_000)


@operation("contexts.stat", needs_session=False)
class Stat(Operation[FileInfo]):
    """A file's type, size and time of change."""

    name: ContextName
    path: InnerPath


@operation("contexts.delete_file", needs_session=False)
class DeleteFile(Operation[Done]):
    """Erases a file or a folder. One that is not empty needs `recursive`."""

    name: ContextName
    path: InnerPath
    recursive: bool = False
