"""Images by id. Each is a small description that names layers: folders that never change."""

import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from stayline.config.folder import DataFolder
from stayline.protocol.base import Output, did_you_mean
from stayline.protocol.errors import NotFound, WorkspaceError
from stayline.workspace.images.host import HOST, host_image
from stayline.workspace.images.packages import with_packages
from stayline.workspace.images.root import root_image
from stayline.workspace.launcher import Image

ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:-]{0,127}")


class Description(Output):
    """It names its base's layers too, so replacing the base leaves it as it is."""

    version: Literal[1] = 1
    id: str
    source: str
    created_at_ms: int
    size_bytes: int = Field(description="Of what it adds to its base.")
    base: str | None = None
    root: str | None = Field(default=None, description="None for the host's.")
    packages: tuple[str, ...] = Field(default=(), description="The newest first.")
    python: str | None = Field(default=None, description="The version that the packages are for.")

    @property
    def layers(self) -> list[str]:
        return [*filter(None, [self.root]), *self.packages]


def sharing_images(data: Path) -> list[Path]:
    """The data folders that have the same images as this one. The first keeps them."""
    defaults = [DataFolder.default(embedded=embedded).path for embedded in (False, True)]
    return defaults if data.resolve() in [path.resolve() for path in defaults] else [data]


class Images:
    def __init__(self, data: Path) -> None:
        self.folder = sharing_images(data)[0] / "images"
        self.layers = self.folder / "layers"

    def get(self, image_id: str) -> Image:
        """Reads one small file, and so sees what another process has added or replaced."""
        if image_id == HOST:
            return host_image()
        return _assemble(self.layers, self.describe(image_id))

    def ids(self) -> list[str]:
        """Of those that were added or built."""
        return sorted(file.stem for file in self.folder.glob("*.json"))

    def file_of(self, image_id: str) -> Path:
        return self.folder / f"{image_id}.json"

    def describe(self, image_id: str) -> Description:
        try:
            if ID.fullmatch(image_id):
                return Description.model_validate_json(self.file_of(image_id).read_bytes())
        except FileNotFoundError:
            pass
        except (ValidationError, OSError):
            raise WorkspaceError(
                f"The image '{image_id}' is damaged, closed to this user, or from a newer "
                "Stayline. Upgrade, or make it again with --replace."
            ) from None
        raise NotFound(
            f"There is no image '{image_id}'. {did_you_mean(image_id, [HOST, *self.ids()])} "
            "List them: stayline workspace image list"
        )


@lru_cache(maxsize=64)
def _assemble(layers: Path, described: Description) -> Image:
    again = "Make it again, with --replace."
    if not all((layers / name).is_dir() for name in described.layers):
        raise WorkspaceError(f"The files of the image '{described.id}' are gone. {again}")
    image = root_image(layers / described.root) if described.root else host_image()
    if described.packages:
        if not image.python or image.python["version"] != described.python:
            raise WorkspaceError(
                f"The image '{described.id}' has packages for Python {described.python}, and the "
                f"server now has another. {again}"
            )
        image = with_packages(image, [layers / name for name in described.packages])
    return replace(image, id=described.id, layers=described.layers)
