"""What to tell someone who lacks one of the package's extras."""

import shlex
import sys
from importlib.util import find_spec
from typing import Literal

Extra = Literal["audio", "local", "mic", "otel", "postgres", "s3", "workspace"]


def how_to_install(extra: Extra) -> str:
    # Only this Python is sure to have Stayline. Any other would ask an index for that name.
    python = shlex.quote(sys.executable)
    install = f"{python} -m pip install" if find_spec("pip") else f"uv pip install -p {python}"
    return f'Install the `{extra}` extra: {install} "stayline[{extra}]"'
