"""The little that links keep on disk: the listener's port."""

import json
import os
from pathlib import Path

_NAME = "links.json"


def read(folder: Path) -> dict[str, object]:
    try:
        note = json.loads((folder / _NAME).read_bytes())
    except (OSError, ValueError):
        return {}
    return note if isinstance(note, dict) else {}


def write(folder: Path, **facts: object) -> None:
    if read(folder) != (note := {"version": 1, **facts}):
        (draft := folder / f"{_NAME}.{os.getpid()}.draft").write_text(json.dumps(note))
        draft.replace(folder / _NAME)
