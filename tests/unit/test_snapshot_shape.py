"""The state's shape changes only with the snapshot's version.

To pin the shape of a new version: python -m tests.unit.test_snapshot_shape
"""

import dataclasses
import typing
from pathlib import Path

from stayline.engine.journal import snapshots
from stayline.protocol.base import Output

PINNED = Path(__file__).with_name("stored") / f"snapshot_{snapshots.VERSION}.txt"


def fields_of(kind):
    """A spec or a command has none here: it is kept as it was given."""
    if dataclasses.is_dataclass(kind):
        return {field.name: field.type for field in dataclasses.fields(kind)}
    if isinstance(kind, type) and issubclass(kind, Output):
        return {name: field.annotation for name, field in kind.model_fields.items()}
    return {}


def shape(*models):
    """The same on every version of Python."""
    lines = set()

    def spelled(hint):
        origin, arguments = typing.get_origin(hint), [*map(spelled, typing.get_args(hint))]
        if origin is typing.Annotated:
            return arguments[0]
        if origin in (typing.Union, typing.Literal, type(int | None)):
            return " | ".join(arguments)
        if origin:
            return f"{origin.__name__}[{', '.join(arguments)}]"
        for name, field in fields_of(hint).items():
            lines.add(f"{hint.__name__}.{name}: {spelled(field)}\n")
        return getattr(hint, "__name__", repr(hint))

    for model in models:
        spelled(model)
    return "".join(sorted(lines))


def test_the_state_has_the_shape_of_its_version():
    advice = "Raise snapshots.VERSION, and pin the new shape."
    assert shape(snapshots.Contents) == PINNED.read_text(), advice


if __name__ == "__main__":
    with PINNED.open("x") as file:  # Never in place of a version's shape.
        file.write(shape(snapshots.Contents))
