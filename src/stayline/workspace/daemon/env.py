"""The variables that each new process is given."""

import os

WRITABLE = os.environ.get("STAYLINE_WRITABLE", "/workspace").split("\n")
"""The workspace's own folders, as its launcher names them."""
variables: dict[str, str] = {}


def get(names: list[str] | None) -> dict[str, dict[str, str]]:
    return {"variables": {k: v for k, v in variables.items() if names is None or k in names}}


def set_(**request: dict[str, str | None]) -> None:
    for name, value in request["variables"].items():
        if value is None:
            variables.pop(name, None)
        else:
            variables[name] = value


OPERATIONS = {"get": get, "set": set_}
