"""The `stayline` command."""

import sys

import typer
from pydantic import ValidationError

from stayline.cli import _backup, _call, _chat, _doctor, _keys, _serve, _sessions, _workspace
from stayline.cli._common import log_to_stderr
from stayline.protocol.base import explain
from stayline.protocol.errors import StaylineError
from stayline.text.terminal import indented

_app = typer.Typer(
    help="Live voice agents whose conversations outlive every connection and process.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_app.command()(_serve.serve)
_app.command()(_call.call)
_app.command()(_chat.chat)
_app.add_typer(_sessions.app, name="sessions")
_app.add_typer(_workspace.app, name="workspace")
_app.add_typer(_keys.app, name="keys")
_app.command()(_backup.backup)
_app.command()(_backup.restore)
_app.command()(_doctor.doctor)
_app.command()(_serve.download)


def main() -> None:
    log_to_stderr()
    try:
        _app(prog_name="stayline")
    except StaylineError as error:
        sys.exit(indented(f"Error: {error}"))
    except ValidationError as error:
        sys.exit(indented(f"Error: {explain(error)}"))
