"""Listing and downloading files on the Hugging Face hub."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stayline.protocol.errors import ProviderError

_TIMEOUT_SECONDS = 15


@dataclass(frozen=True, slots=True)
class Repository:
    """One commit of a repository, so that files downloaded one by one belong together."""

    name: str
    commit: str
    sizes: dict[str, int | None]

    @classmethod
    def look_up(cls, name: str) -> "Repository":
        with _explained(name):
            api = _client().HfApi()
            info = api.model_info(name, files_metadata=True, timeout=_TIMEOUT_SECONDS)
        return cls(name, info.sha, {file.rfilename: file.size for file in info.siblings or ()})

    def size_of(self, file: str) -> int | None:
        if (size := self.sizes[file]) is None:  # Mirrors leave sizes out of the listing.
            hub = _client()
            with _explained(self.name):
                url = hub.hf_hub_url(self.name, file, revision=self.commit)
                size = hub.get_hf_file_metadata(url, timeout=_TIMEOUT_SECONDS).size
        return size

    def download(self, file: str, folder: Path) -> None:
        """Shows progress on stderr. A file that is already whole in the folder is kept."""
        with _explained(self.name):
            _client().hf_hub_download(self.name, file, revision=self.commit, local_dir=folder)


def _client() -> Any:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True  # The program may have imported the client first.
    return huggingface_hub


@contextmanager
def _explained(name: str) -> Iterator[None]:
    import httpx2

    try:
        yield
    except (OSError, httpx2.HTTPError, RuntimeError, ValueError) as error:
        raise ProviderError(_explain(name, error)) from error


def _explain(name: str, error: BaseException) -> str:
    import httpx2

    cause: BaseException | None = error
    while cause:
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if status in (401, 403, 404):
            return (
                f"The model hub has no '{name}', or does not let you read it (HTTP {status}). "
                "Check the name, and set HF_TOKEN if the model is private or gated."
            )
        if status:
            return f"The model hub answered HTTP {status} for '{name}'. Try again later."
        if isinstance(cause, httpx2.TransportError | ConnectionError):
            return (
                f"Cannot reach the model hub to download '{name}' ({cause}). "
                "Check the network, or name a folder that holds the model."
            )
        cause = cause.__cause__
    return f"Cannot download '{name}': {error}"
