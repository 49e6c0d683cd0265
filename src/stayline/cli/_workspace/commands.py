"""The arguments of `shell`, `run`, `cp`, `create` and `info`."""

import json
import re
import shlex
from functools import partial
from typing import Annotated

import typer

from stayline.cli._common import (
    ConfigOption,
    DataOption,
    JsonOption,
    KeyOption,
    UrlOption,
    note,
    run_until_signal,
)
from stayline.cli._reach import Reach, closed_after, is_served
from stayline.cli._workspace import copying, images, options, report, running, terminal
from stayline.cli._workspace.visit import port_to, started, visit
from stayline.protocol import commands
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.specs import SessionSpec
from stayline.protocol.workspace import ROOT
from stayline.sdk._workspace.pty import AsyncTerminals
from stayline.text.terminal import one_line

_INSIDE = re.compile(r"(ses_\w+)?:(.*)", re.DOTALL)

app = typer.Typer(
    help="Use an isolated computer: a session's, or a throw-away one.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.add_typer(images.app, name="image")


@app.command()
def shell(
    session: options.Session = None,
    attach: Annotated[
        str | None, typer.Option(metavar="TERMINAL", help="Go back to one that was detached.")
    ] = None,
    cwd: options.Cwd = ROOT,
    env: options.Env = None,
    image: options.Image = None,
    allow_host: options.AllowHost = None,
    context: options.Context = None,
    memory_mb: options.MemoryMb = None,
    cpus: options.Cpus = None,
    processes: options.Processes = None,
    disk_mb: options.DiskMb = None,
    url: UrlOption = None,
    api_key: KeyOption = None,
    data: DataOption = None,
    config: ConfigOption = None,
) -> None:
    """Open a shell, and exit with its code. In a session on a server, Ctrl-] detaches."""
    new = options.described(
        image, allow_host, context, memory_mb, cpus, processes, disk_mb, session=session
    )
    if attach and (not session or env or cwd != ROOT):
        raise InvalidRequest("--attach needs --session, and takes no --cwd or --env.")
    terminal.require_terminal()
    work = partial(terminal.shell, attach=attach, cwd=cwd, env=options.variables(env))
    raise typer.Exit(visit(Reach(url, api_key, data, config), session or new, work))


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    session: options.Session = None,
    cwd: options.Cwd = ROOT,
    env: options.Env = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Then kill it, and exit with 124.")
    ] = None,
    image: options.Image = None,
    allow_host: options.AllowHost = None,
    context: options.Context = None,
    memory_mb: options.MemoryMb = None,
    cpus: options.Cpus = None,
    processes: options.Processes = None,
    disk_mb: options.DiskMb = None,
    url: UrlOption = None,
    api_key: KeyOption = None,
    data: DataOption = None,
    config: ConfigOption = None,
) -> None:
    """Run a command, and exit with its code. A single argument is a line for the shell."""
    new = options.described(
        image, allow_host, context, memory_mb, cpus, processes, disk_mb, session=session
    )
    line = command[0] if len(command) == 1 else shlex.join(command)
    work = partial(running.run, command=line, cwd=cwd, env=options.variables(env), timeout=timeout)
    raise typer.Exit(visit(Reach(url, api_key, data, config), session or new, work))


@app.command()
def cp(
    source: str,
    target: str,
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="The session for a path written as :PATH.")
    ] = None,
    url: UrlOption = None,
    api_key: KeyOption = None,
    data: DataOption = None,
    config: ConfigOption = None,
) -> None:
    """Copy a file or a folder in or out. Write the workspace's side as SESSION_ID:PATH."""
    outward, inward = _INSIDE.fullmatch(source), _INSIDE.fullmatch(target)
    inner = outward or inward
    if not inner or (outward and inward) or not (session_id := inner[1] or session):
        raise InvalidRequest("Write one of the two paths, and only one, as SESSION_ID:PATH.")
    if session and session != session_id:
        raise InvalidRequest(f"--session names {session}, and the path names {session_id}.")
    if not (source and target):
        raise InvalidRequest("The path on this machine is empty. For this folder, write a dot.")
    if outward:
        work = partial(copying.copy_out, source=inner[2], target=target)
    else:
        work = partial(copying.copy_in, source=source, target=inner[2])
    try:
        visit(Reach(url, api_key, data, config), session_id, work)
    except OSError as error:
        raise InvalidRequest(str(error)) from None


@app.command()
def create(
    name: Annotated[str | None, typer.Option(help="Shown in the list of sessions.")] = None,
    idle_timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="Stop when unused for this long. 0 is never.")
    ] = SessionSpec.model_fields["idle_timeout"].default,
    env: options.Env = None,
    image: options.Image = None,
    allow_host: options.AllowHost = None,
    context: options.Context = None,
    memory_mb: options.MemoryMb = None,
    cpus: options.Cpus = None,
    processes: options.Processes = None,
    disk_mb: options.DiskMb = None,
    url: UrlOption = None,
    api_key: KeyOption = None,
    data: DataOption = None,
    config: ConfigOption = None,
) -> None:
    """Make a session that is only a workspace, and print its id."""
    new = options.described(
        image, allow_host, context, memory_mb, cpus, processes, disk_mb, env=env
    )
    spec = SessionSpec(conversation=False, workspace=new, name=name, idle_timeout=idle_timeout)
    reach = Reach(url, api_key, data, config)

    async def make() -> None:
        async with closed_after(reach.for_new_session(lasting=True)) as channel:
            print(session_id := (await started(channel, spec)).id)
            if not is_served(channel):
                await channel.execute(session_id, commands.Stop())
                note("No server is running, so between commands it keeps files but no processes.")

    run_until_signal(make())


@app.command()
def info(
    session_id: Annotated[str | None, typer.Argument(metavar="SESSION_ID")] = None,
    session: Annotated[str | None, typer.Option(metavar="ID", help="The same.")] = None,
    url: UrlOption = None,
    api_key: KeyOption = None,
    data: DataOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print a workspace's state, image and terminals, and what is enforced on it."""
    if not (wanted := session_id or session) or (session and session != wanted):
        raise InvalidRequest("Name one session. List them: stayline sessions list")

    async def describe() -> str:
        async with Reach(url, api_key, data, config).session(wanted) as (channel, found):
            if not (box := found.workspace):
                raise InvalidRequest(f"{wanted} has no workspace.")
            if as_json:
                return json.dumps(box.model_dump(mode="json"), indent=2)
            rows = report.about(box)
            if box.state == found.status == "running" and is_served(channel):
                terminals = await AsyncTerminals(port_to(channel, wanted)).list()
                rows += [("terminal", t.id) for t in terminals if t.exit_code is None]
            return "\n".join(map(one_line, report.lines(rows)))

    print(run_until_signal(describe()))
