"""The options that describe a new workspace."""

import os
from collections.abc import Sequence
from typing import Annotated

import typer

from stayline.protocol.errors import InvalidRequest
from stayline.protocol.workspace import ROOT, Workspace

Session = Annotated[
    str | None,
    typer.Option(metavar="ID", help="Use this session's workspace, and not a throw-away one."),
]
Image = Annotated[str | None, typer.Option(metavar="ID", help="Default: the host's tools.")]
AllowHost = Annotated[
    list[str] | None,
    typer.Option(metavar="HOST", help="A host that it may reach. May be repeated."),
]
Context = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME[:PATH]", help="A context to sync in and out. May be repeated."),
]
MemoryMb = Annotated[int | None, typer.Option(metavar="N", help="A limit on memory.")]
Cpus = Annotated[float | None, typer.Option(metavar="N", help="A limit on cores.")]
Processes = Annotated[int | None, typer.Option(metavar="N", help="A limit on processes.")]
DiskMb = Annotated[int | None, typer.Option(metavar="N", help="A limit on disk.")]
Env = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME[=VALUE]", help="With no value, the one it has here. May be repeated."
    ),
]
Cwd = Annotated[str, typer.Option(metavar="PATH", help="The folder to start in.")]


def described(
    image: str | None,
    allow_host: list[str] | None,
    context: list[str] | None,
    memory_mb: int | None,
    cpus: float | None,
    processes: int | None,
    disk_mb: int | None,
    *,
    session: str | None = None,
    env: Sequence[str] | None = None,
) -> Workspace:
    """With a `session`, all of these are refused."""
    limits = {"memory_mb": memory_mb, "cpus": cpus, "processes": processes, "disk_mb": disk_mb}
    given = {"image": image, "allow_host": allow_host or None, "context": context or None, **limits}
    for name, value in given.items():
        if session and value is not None:
            raise InvalidRequest(
                f"--{name.replace('_', '-')} has no effect with --session, whose workspace is "
                "made already. Give it to `stayline workspace create`."
            )
    pairs = [entry.partition(":") for entry in context or ()]
    return Workspace.model_validate(
        {
            "image": image,
            "allow_hosts": allow_host or [],
            "contexts": [{"name": name, "path": path or ROOT} for name, _, path in pairs],
            "env": variables(env),
            "limits": limits,
        }
    )


def variables(entries: Sequence[str] | None) -> dict[str, str]:
    found = {}
    for name, has_value, value in (entry.partition("=") for entry in entries or ()):
        if not has_value and name not in os.environ:
            raise InvalidRequest(f"--env {name}: it is not set here. Write {name}=VALUE.")
        found[name] = value if has_value else os.environ[name]
    return found
