"""What is stored of a context: its tree, and the blob that holds each content.

A stored document is lines of JSON, a header and then rows. One long text would hold the
interpreter, and so every call's audio, for as long as it took to parse.
"""

import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stayline.protocol.errors import Unavailable
from stayline.workspace.contexts.tree import Node, Tree

FORMAT = 1


class Blob(NamedTuple):
    name: str
    size: int


@dataclass(frozen=True, slots=True)
class Manifest:
    updated_at_ms: int
    revision: int = 0
    floor_ms: int = 0
    """No blob that was begun before this can be added."""
    commits: list[str] = field(default_factory=list)
    """The ids of the latest, by which a writer that got no answer knows its own."""
    tree: Tree = field(default_factory=dict)
    modified_at_ms: dict[str, int] = field(default_factory=dict)
    blobs: dict[str, Blob] = field(default_factory=dict)
    """By SHA-256."""
    expires_at_ms: dict[str, int] = field(default_factory=dict)
    """Of the files that are not to be kept for ever."""

    def size_of(self, node: Node) -> int:
        return self.blobs[node.content].size if node.is_file else 0

    def encode(self) -> bytes:
        header = {
            name: getattr(self, name)
            for name in ("updated_at_ms", "revision", "floor_ms", "commits")
        }
        return encode(header, (self._row(path, node) for path, node in self.tree.items()))

    def _row(self, path: str, node: Node) -> list[Any]:
        row: list[Any] = [path, *node, self.modified_at_ms[path]]
        if node.is_file:
            row += self.blobs[node.content]
        if path in self.expires_at_ms:
            row.append(self.expires_at_ms[path])
        return row

    @classmethod
    def decode(cls, data: bytes) -> "Manifest":
        header, rows = decode(data)
        manifest = cls(**header)
        for path, kind, content, modified_at_ms, *of_file in rows:
            manifest.tree[path] = Node(kind, content)
            manifest.modified_at_ms[path] = modified_at_ms
            if of_file:
                manifest.blobs[content] = Blob(*of_file[:2])
            if of_file[2:]:
                manifest.expires_at_ms[path] = of_file[2]
        return manifest


def encode(header: dict[str, Any], rows: Iterable[list[Any]] = ()) -> bytes:
    return "\n".join(
        [json.dumps({"format": FORMAT, **header}), *(json.dumps(r) for r in rows)]
    ).encode()


def decode(data: bytes) -> tuple[dict[str, Any], Iterator[list[Any]]]:
    lines = (_parsed(line) for line in io.BytesIO(data or b"\n"))
    if (header := next(lines)).pop("format", None) != FORMAT:
        raise Unavailable("This context was written by a newer Stayline. Upgrade the server.")
    return header, lines


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        raise Unavailable("A context's record is damaged. Restore it from a backup.") from None
