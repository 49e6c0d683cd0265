"""The server's Python, with its own loader and libraries, to run the daemon in any root.

It is used even if the root has a Python, which may be too old or lack parts of the library.
"""

import os
import re
import subprocess
import sysconfig
from functools import cache
from pathlib import Path

from stayline.protocol.errors import Unsupported
from stayline.workspace.images.host import base_executable
from stayline.workspace.launcher import Image

_INSIDE = "/opt/stayline/runtime"
# Those extension modules of the daemon's that may need more than the C library.
_EXTENSIONS = ("_ctypes", "_hashlib", "_ssl", "binascii", "math", "zlib")


@cache
def runtime() -> Image:
    """An image with nothing else in it."""
    executable, library = base_executable(), Path(sysconfig.get_path("stdlib"))
    extensions = [p for name in _EXTENSIONS for p in library.glob(f"lib-dynload/{name}.*so")]
    loader, shared = _linked_to(executable, extensions)
    # Python looks for its library relative to its program.
    python, library_inside = f"{_INSIDE}/bin/python", f"{_INSIDE}/{'/'.join(library.parts[-2:])}"
    mounts = {python: executable, library_inside: library, f"{_INSIDE}/ld.so": loader}
    mounts |= {f"{_INSIDE}/shared/{name}": path for name, path in shared.items()}
    search = ["--inhibit-cache", "--library-path", f"{_INSIDE}/shared"]
    return Image(
        id="runtime",
        mounts=mounts,
        symlinks={},
        daemon_python=[f"{_INSIDE}/ld.so", *search, python],
        hidden=[f"{library_inside}/{p.name}" for p in library.glob("site-packages")],
    )


def _linked_to(executable: Path, extensions: list[Path]) -> tuple[Path, dict[str, Path]]:
    """The loader, and each library by name. This is what `ldd` does, for all in one go."""
    environment = {"LD_TRACE_LOADED_OBJECTS": "1", "LD_PRELOAD": ":".join(map(str, extensions))}
    environment["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH", "")
    listing = subprocess.run(
        [executable, "--version"], env=environment, capture_output=True, text=True
    ).stdout
    if not (loader := re.search(r"(/\S*/ld[-\w.]*\.so\.\d+) \(0x", listing)):
        raise Unsupported(
            "A root file system can be an image only if the server's Python is linked to glibc. "
            "Use another Python, or the image 'host'."
        )
    shared = re.findall(r"(?m)^\s*([^/\s]+) => (/.*) \(0x", listing)
    return Path(loader[1]), {name: Path(path) for name, path in shared}
