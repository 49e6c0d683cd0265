"""The user's own Python environment, over the image's packages, so that `pip install` works."""

import os

FOLDER = "/home/user/.venv"


def prepare(executable: str, version: str, packages: list[str], system_packages: bool) -> None:
    """Far quicker than the `venv` module. With a full disk, the workspace starts without it."""
    files = {
        "pyvenv.cfg": (
            f"home = {os.path.dirname(executable)}\n"
            f"include-system-site-packages = {str(system_packages).lower()}\n"
        ),
        f"lib/python{version}/site-packages/image.pth": "".join(f"{p}\n" for p in packages),
        **dict.fromkeys(("bin/pip", "bin/pip3"), '#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n'),
    }
    try:
        for name, content in files.items():
            os.makedirs(os.path.dirname(path := f"{FOLDER}/{name}"), exist_ok=True)
            _remove(path)
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o755), "w") as file:
                file.write(content)
        for name in ("python", "python3"):
            _remove(link := f"{FOLDER}/bin/{name}")
            os.symlink(executable, link)
    except OSError:
        pass


def _remove(path: str) -> None:
    if os.path.lexists(path):
        os.unlink(path)
