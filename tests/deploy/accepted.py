"""Checks a deployment's command line and variables against the product."""

import re
from functools import cache
from pathlib import Path

import typer

from stayline.cli import _app

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def serve_options(arguments, variables):
    """As `stayline serve` parses them."""
    assert arguments[0] == "serve"
    assert {name for name in variables if name.startswith("STAYLINE_")} <= _variables_read()
    serve = typer.main.get_command(_app).commands["serve"]
    return serve.make_context("serve", list(arguments[1:])).params


@cache
def _variables_read():
    source = "".join(path.read_text() for path in ROOT.glob("src/stayline/**/*.py"))
    return set(re.findall(r'"(STAYLINE_\w+)"', source))
