"""A context's files, used directly and with no workspace."""

import posixpath
from typing import Any

from stayline.protocol.errors import FileExists, FileMissing, InvalidRequest, WrongState
from stayline.protocol.operations.fs import Entry, FileInfo, Listing
from stayline.protocol.places import Chunks, Download
from stayline.workspace.contexts.context import Context, Outdated
from stayline.workspace.contexts.manifest import Manifest
from stayline.workspace.contexts.tree import FOLDER, Node, Tree, parents
from stayline.workspace.daemon.selection import MAX_PATH_BYTES, can_carry

_SHOWN_AS = {
    "file": ("file", 0o644),
    "program": ("file", 0o755),
    "link": ("symlink", 0o777),
    "folder": ("directory", 0o755),
}


async def write(context: Context, path: str, chunks: Chunks) -> FileInfo:
    path = _clean(path)

    def with_file(tree: Tree, digest: str) -> Tree:
        if tree.get(path) == FOLDER:
            raise FileExists(f"{path} is a folder in the context '{context.name}'.")
        for parent in parents(path):
            if tree.get(parent, FOLDER) != FOLDER:
                raise FileExists(f"{parent} is not a folder in the context '{context.name}'.")
        runs = path in tree and tree[path].kind == "program"
        node = Node("program" if runs else "file", digest)
        return tree | dict.fromkeys(parents(path), FOLDER) | {path: node}

    with_file(context.manifest.tree, "")  # To refuse before the bytes are sent.
    async with context.changing() as change:
        digest = await change.add(chunks)
        change.kept_for_ever.add(path)
        if await change.commit(lambda tree: with_file(tree, digest)):
            raise WrongState(f"The context '{context.name}' was cleared meanwhile. Upload again.")
    return FileInfo(**_entry(context.manifest, path))


async def read(context: Context, path: str) -> Download:
    path = _clean(path)
    while True:
        if not (node := _find(context, context.manifest.tree, path)).is_file:
            raise InvalidRequest(f"{path} is a {node.kind}, and not a file.")
        revision = context.manifest.revision
        try:
            return await context.fetch(node.content)
        except Outdated:
            await context.refresh()
            if context.manifest.revision == revision:
                raise


async def delete(context: Context, path: str, recursive: bool) -> None:
    path = _clean(path)

    def without(tree: Tree) -> Tree:
        _find(context, tree, path)
        rest = {p: node for p, node in tree.items() if not f"{p}/".startswith(f"{path}/")}
        if len(tree) - len(rest) > 1 and not recursive:
            raise InvalidRequest(
                f"{path} is not empty. Pass recursive to delete all that is in it."
            )
        return rest

    async with context.changing() as change:
        await change.commit(without)


def stat(context: Context, path: str) -> FileInfo:
    _find(context, context.manifest.tree, path := _clean(path))
    return FileInfo(**_entry(context.manifest, path))


def listing(context: Context, path: str, recursive: bool, after: str, limit: int) -> Listing:
    stored, prefix = context.manifest, ""
    if path not in (".", "/", "./"):
        if _find(context, stored.tree, path := _clean(path)) != FOLDER:
            raise InvalidRequest(f"{path} is not a folder.")
        prefix = f"{path}/"
    paths = sorted(
        each
        for each in stored.tree
        if each.startswith(prefix)
        and each > after
        and (recursive or "/" not in each[len(prefix) :])
    )
    entries = [Entry(**_entry(stored, each)) for each in paths[:limit]]
    return Listing(entries=entries, truncated=len(paths) > limit)


def _clean(path: str) -> str:
    clean = "/".join(name for name in path.split("/") if name not in ("", "."))
    if not can_carry(clean):
        raise InvalidRequest(
            "path must name a file inside the context, such as notes/a.txt: with no '..', and of "
            f"at most {MAX_PATH_BYTES} bytes."
        )
    return clean


def _find(context: Context, tree: Tree, path: str) -> Node:
    if path not in tree:
        raise FileMissing(f"There is no {path} in the context '{context.name}'.")
    return tree[path]


def _entry(stored: Manifest, path: str) -> dict[str, Any]:
    node = stored.tree[path]
    kind, mode = _SHOWN_AS[node.kind]
    return {
        "path": path,
        "name": posixpath.basename(path),
        "type": kind,
        "size": stored.size_of(node),
        "mode": mode,
        "modified_at_ms": stored.modified_at_ms[path],
        "target": node.content if node.kind == "link" else None,
    }
