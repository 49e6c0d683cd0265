"""Placeholder."""

from pathlib import Path

from stayline.config.settings import BlobSettings
from stayline.protocol.operations.fs import FileInfo
from stayline.protocol.places import Chunks, ContextFile, Download
from stayline.workspace.box import Box


class Contexts:
    def __init__(self, settings: BlobSettings, data: Path) -> None: ...
    async def upload(self, project: str, place: ContextFile, chunks: Chunks) -> FileInfo:
        raise NotImplementedError

    async def download(self, project: str, place: ContextFile) -> Download:
        raise NotImplementedError


async def sync_in(box: Box) -> None: ...
async def sync_out(box: Box) -> None: ...
