"""Images by id."""

from pathlib import Path

from stayline.protocol.errors import NotFound
from stayline.workspace.images.host import host_image
from stayline.workspace.launcher import Image


class Images:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, image_id: str) -> Image:
        if image_id != "host":
            raise NotFound(f"There is no image '{image_id}'.")
        return host_image()
