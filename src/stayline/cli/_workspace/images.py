"""`stayline workspace image`: add, build, list and remove."""

import json
from pathlib import Path
from typing import Annotated

import typer

from stayline.cli._common import DataOption, JsonOption, note, server_folder
from stayline.protocol.errors import StaylineError
from stayline.text.terminal import one_line
from stayline.workspace.images import Images
from stayline.workspace.images.builder import ImageBuilder
from stayline.workspace.images.host import HOST
from stayline.workspace.images.registry import Description

ImageId = Annotated[str, typer.Argument(metavar="ID")]
Replace = Annotated[
    bool, typer.Option("--replace", help="If the id is taken. Running workspaces keep the old one.")
]

app = typer.Typer(
    help="The read-only file systems that this machine's workspaces start from.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command()
def add(
    image_id: ImageId,
    source: Annotated[Path, typer.Argument(metavar="FOLDER|TARBALL")],
    replace: Replace = False,
    data: DataOption = None,
) -> None:
    """Register a copy of a root file system. A TARBALL of - is read from standard input."""
    added = ImageBuilder(server_folder(data).path).add(image_id, source, replace=replace)
    print(f"Added {image_id} ({_size(added)})")


@app.command()
def build(
    image_id: ImageId,
    requirements: Annotated[
        Path, typer.Option("--requirements", "-r", metavar="FILE", help="As pip takes it.")
    ],
    base: Annotated[str, typer.Option("--from", metavar="BASE", help="The image below.")] = HOST,
    replace: Replace = False,
    data: DataOption = None,
) -> None:
    """Make an image with more Python packages."""
    built = ImageBuilder(server_folder(data).path).build(
        image_id, requirements, base, replace=replace
    )
    print(f"Built {image_id} ({_size(built)} over {base})")


@app.command("list")
def list_images(data: DataOption = None, as_json: JsonOption = False) -> None:
    """List the images."""
    images, found = Images(server_folder(data).path), []
    for image_id in images.ids():
        try:
            found.append(images.describe(image_id))
        except StaylineError as error:
            note(str(error))
    if as_json:
        fields = {"id", "source", "base", "size_bytes", "created_at_ms"}
        host = dict.fromkeys(sorted(fields)) | {"id": HOST}
        print(json.dumps([host, *(each.model_dump(include=fields) for each in found)], indent=2))
        return
    rows = [(HOST, "", "this machine's tools")]
    rows += [(d.id, _size(d), f"{d.base} with {d.source}" if d.base else d.source) for d in found]
    width = max(len(row[0]) for row in rows)
    for image_id, size, source in rows:
        print(one_line(f"{image_id:<{width}}  {size:>12}  {source}"))


@app.command()
def remove(image_id: ImageId, data: DataOption = None) -> None:
    """Remove an image that no other image and no running workspace uses."""
    ImageBuilder(server_folder(data).path).remove(image_id)
    print(f"Removed {image_id}")


def _size(described: Description) -> str:
    return f"{described.size_bytes / 2**20:,.1f} MiB"
