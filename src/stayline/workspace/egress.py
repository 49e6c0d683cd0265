"""Placeholder."""

from collections.abc import Sequence

from stayline.config.settings import Config
from stayline.workspace.box import Box

PROXY_PORT = 3128
ENVIRONMENT: dict[str, str] = {}


def check_offered(hosts: Sequence[str], config: Config) -> None: ...
async def serve(box: Box) -> None: ...
