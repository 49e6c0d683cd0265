"""A tree of files, and the three-way merge of two. Pure."""

import hashlib
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Literal, NamedTuple

from stayline.workspace.daemon.selection import MAX_NAME_BYTES

MAX_ENTRIES = 100_000
Reason = Literal["both_changed", "deleted_and_changed", "file_and_folder"]


class Node(NamedTuple):
    kind: Literal["file", "program", "link", "folder"]
    content: str = ""
    """A file's SHA-256, or a link's target."""

    @property
    def is_file(self) -> bool:
        return self.kind in ("file", "program")


FOLDER = Node("folder")
Tree = dict[str, Node]


class Clash(NamedTuple):
    reason: Reason
    kept_as: str | None = None


@dataclass(slots=True)
class Merged:
    tree: Tree
    clashes: dict[str, Clash] = field(default_factory=dict)


def parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def differing(one: Tree, other: Tree) -> list[str]:
    return sorted(path for path in one.keys() | other.keys() if one.get(path) != other.get(path))


def subtree(tree: Tree, folder: str) -> Tree:
    """What is below the folder, by paths that start there. The top has no name."""
    if not folder:
        return tree
    start = f"{folder}/"
    return {path.removeprefix(start): n for path, n in tree.items() if path.startswith(start)}


def with_subtree(tree: Tree, folder: str, below: Tree) -> Tree:
    """Neither the folder nor one above it may be a file. They are made only to hold something."""
    if not folder:
        return below
    start = f"{folder}/"
    rest = {path: node for path, node in tree.items() if not path.startswith(start)}
    above = dict.fromkeys(parents(start) if below else (), FOLDER)
    return rest | above | {start + path: node for path, node in below.items()}


def without(tree: Tree, files: set[str]) -> Tree:
    """Nor the folders that held nothing else."""
    gone = files | {parent for path in files for parent in parents(path)}
    kept = {path: node for path, node in tree.items() if path not in gone}
    return kept | {parent: FOLDER for path in kept for parent in parents(path)}


def merge(base: Tree, source: Tree, target: Tree, *, source_keeps_name: bool) -> Merged:
    """`target`, with all that `source` has changed since `base`. No change of either is lost.

    Whichever way it went, `source` is the base of the next merge.
    """
    merged = Merged(tree := dict(target))
    displaced: dict[str, Node] = {}
    for path in differing(base, source):
        was, new, found = base.get(path), source.get(path), target.get(path)
        if found in (was, new):
            kept = new
        elif not (new and found):
            kept = new or found
            merged.clashes[path] = Clash("deleted_and_changed")
        else:
            kept, other = (new, found) if source_keeps_name else (found, new)
            if other == FOLDER:
                kept, other = other, kept
            if not (kept.is_file and other.is_file and kept.content == other.content):
                displaced[path] = other
        if kept:
            tree[path] = kept
        else:
            tree.pop(path, None)
    for path in list(tree):
        for parent in parents(path):
            if (found := tree.get(parent)) == FOLDER:
                break
            if found:
                displaced[parent] = found
            tree[parent] = FOLDER
    for path, node in displaced.items():
        name = next(name for name in _conflict_names(path, node) if tree.get(name, node) == node)
        tree[name] = node
        reason: Reason = "file_and_folder" if tree[path] == FOLDER else "both_changed"
        merged.clashes[path] = Clash(reason, name)
    return merged


def _conflict_names(path: str, node: Node) -> Iterator[str]:
    """They follow from the content, so that a sync that is repeated makes no second copy."""
    folder, name = posixpath.split(path)
    stem, extension = posixpath.splitext(name)
    if len(extension) > 16:
        stem, extension = name, ""
    for attempt in count():
        mark = hashlib.sha256(f"{attempt} {node.content}".encode()).hexdigest()[:8]
        ending = f".conflict-{mark}{extension}"
        start = stem.encode()[: MAX_NAME_BYTES - len(ending.encode())].decode(errors="ignore")
        yield posixpath.join(folder, start + ending)
