"""A record's shape changes only with its version.

To pin the shapes of a new version: python -m tests.unit.test_record_shapes
"""

import dataclasses
import typing
from pathlib import Path

from stayline.core.journal import records

PINNED = Path(__file__).with_name("stored") / f"records_{records.VERSION}.txt"


def spelled(hint):
    """The same on every version of Python."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (list, dict):
        return f"{origin.__name__}[{', '.join(map(spelled, arguments))}]"
    return " | ".join(map(spelled, arguments)) or getattr(hint, "__name__", repr(hint))


def shapes():
    lines = []
    for kind in typing.get_args(records.Record):
        for field in dataclasses.fields(kind):
            factory = field.default_factory
            default = field.default if factory is dataclasses.MISSING else factory()
            given = "" if default is dataclasses.MISSING else f" = {default!r}"
            lines.append(f"{kind.__name__}.{field.name}: {spelled(field.type)}{given}\n")
    return "".join(sorted(lines))


def test_the_records_have_the_shapes_of_their_version():
    assert shapes() == PINNED.read_text(), "Raise records.VERSION, and upgrade old ones in decode."


if __name__ == "__main__":
    with PINNED.open("x") as file:  # Never in place of a version's shapes.
        file.write(shapes())
