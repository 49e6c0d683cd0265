"""Unpacks the archives that a sync has brought in. The context keeps each archive as it is."""

import posixpath
from dataclasses import dataclass, field

from stayline.protocol.workspace import ContextBinding
from stayline.workspace.contexts.context import Context
from stayline.workspace.contexts.folder import Folder, Step
from stayline.workspace.contexts.notes import Base
from stayline.workspace.contexts.tree import FOLDER, Node

MAX_BYTES = 2 * 2**30


@dataclass(slots=True)
class Outcome:
    written: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)


def applies(binding: ContextBinding, path: str, node: Node) -> bool:
    return bool(binding.unpack) and node.is_file and posixpath.splitext(path)[1].lower() == ".zip"


async def unpack(
    folder: Folder, binding: ContextBinding, context: Context, archives: list[str], base: Base
) -> Outcome:
    """Brings `base` up to date. It replaces only what an earlier archive left, if unchanged."""
    outcome, room = Outcome(), MAX_BYTES
    for path in archives:
        into = (
            posixpath.splitext(path)[0] if binding.unpack == "folder" else posixpath.dirname(path)
        )
        found = await folder.scan_archive(path, base.tree[path].content, into, room)
        if found.skipped:
            outcome.skipped |= found.skipped
            continue
        room -= sum(found.sizes.values())
        steps = [
            Step(member, base.unpacked.get(member), node)
            for member, node in found.tree.items()
            if member not in base.tree and base.unpacked.get(member) != node
        ]
        own = [step for step in steps if not folder.in_nested_binding(step.path)]
        left_alone = await folder.unpack(path, into, own)
        done = {s.path: found.tree[s.path] for s in own if s.path not in left_alone}
        left_alone |= {
            step.path: "Another context is bound there."
            for step in steps
            if step.now != FOLDER and folder.in_nested_binding(step.path)
        }
        base.unpacked.update(done)
        outcome.written += [member for member, node in done.items() if node.is_file]
        outcome.skipped |= left_alone
        if not (binding.keep_archives or left_alone):
            # Out of the base too, or the next sync out would delete it from the context.
            await folder.change([Step(path, base.tree.pop(path), None)], context)
    return outcome
