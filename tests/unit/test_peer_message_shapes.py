"""Within a version, the messages between workers only gain kinds, and fields with defaults.

To pin the shapes of a new version: python -m tests.unit.test_peer_message_shapes
"""

from pathlib import Path

from stayline.engine.base import peer_messages as messages
from tests.unit.test_snapshot_shape import shape

PINNED = Path(__file__).with_name("stored") / f"peer_messages_{messages.VERSION}.txt"


def shapes():
    """A kind's line lists its required fields. A union has a line for each type."""
    needs = [
        f"{name}({', '.join(sorted(n for n, f in kind.model_fields.items() if f.is_required()))})"
        for name, kind in messages.KINDS.items()
    ]
    fields = (line.split(": ") for line in shape(*messages.KINDS.values()).splitlines())
    return {*needs, *(f"{name}: {each}" for name, hint in fields for each in hint.split(" | "))}


def test_the_messages_keep_the_shapes_of_their_version():
    assert not {*PINNED.read_text().splitlines()} - shapes(), "Raise peer_messages.VERSION."


if __name__ == "__main__":
    with PINNED.open("x") as file:  # Never in place of a version's shapes.
        file.writelines(f"{line}\n" for line in sorted(shapes()))
