"""A root file system as an image. Its links are resolved within it, and never on the host."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from stayline.protocol.errors import InvalidRequest
from stayline.protocol.workspace import WRITABLE
from stayline.workspace.images.runtime import runtime
from stayline.workspace.launcher import Image
from stayline.workspace.programs import SYSTEM_PATH

_OWN_FILES = ("/etc/passwd", "/etc/group", "/etc/hosts")
# The launcher's, and a list of libraries that would be forced on the daemon.
_LEFT_OUT = (*_OWN_FILES, *WRITABLE, "/opt/stayline", "/proc", "/dev", "/etc/ld.so.preload")
_MAX_LINKS = 40


def resolve(root: Path, inside: str) -> Path | None:
    """Where a path leads when `root` is /, or None if it leads nowhere."""
    at, pending, links = root, inside.split("/"), 0
    while pending:
        if (name := pending.pop(0)) == "..":
            at = at.parent if at != root else root
        elif not (step := at / name).is_symlink():
            at = step
        elif (links := links + 1) > _MAX_LINKS:
            return None
        else:
            target = step.readlink()
            at = root if target.is_absolute() else at
            pending[:0] = str(target).split("/")
    return at if at.exists() else None


def settle(unpacked: Path) -> Path:
    """Finds the root among what was unpacked, checks it, and readies it to be mounted."""
    entries = list(unpacked.iterdir())
    wrapped = len(entries) == 1 and _is_folder(entries[0]) and not resolve(unpacked, "/bin/sh")
    root = entries[0] if wrapped else unpacked
    if not ((shell := resolve(root, "/bin/sh")) and shell.is_file()):
        saved = resolve(root, "manifest.json") or resolve(root, "oci-layout")
        hint = " It looks like the output of `docker save`. Use `docker export`." if saved else ""
        raise InvalidRequest(f"This is not a root file system: it has no /bin/sh.{hint}")
    if not os.access(shell, os.X_OK):
        raise InvalidRequest("Its /bin/sh is not executable. Pack it again, keeping the modes.")
    if _processor(shell) not in (None, _processor(Path(sys.executable))):
        raise InvalidRequest(f"Its programs are not for this processor, {os.uname().machine}.")
    for file in (root / inside[1:] for inside in _OWN_FILES):
        if _is_folder(file.parent) and not os.path.lexists(file):
            file.touch()
    return root


def root_image(root: Path) -> Image:
    mounts, symlinks = dict(runtime().mounts), {}
    for inside, source in _parts(root, "", root):
        if source.is_symlink():
            symlinks[inside] = str(source.readlink())
        else:
            mounts[inside] = source
    return replace(runtime(), mounts=mounts, symlinks=symlinks, python=_python(root))


def wheel_platforms(root: Path) -> list[str]:
    """The tags of the wheels that its C library can load."""
    machine = os.uname().machine
    if resolve(root, f"/lib/ld-musl-{machine}.so.1"):
        return [f"musllinux_1_{minor}_{machine}" for minor in (2, 1)]
    newest = 17
    for folder in (f"/lib/{machine}-linux-gnu", "/lib64", "/usr/lib", "/lib"):
        libc = resolve(root, f"{folder}/libc.so.6")
        if libc and (found := re.search(rb"release version 2\.(\d+)", libc.read_bytes())):
            newest = int(found[1])
            break
    tags = [f"manylinux_2_{minor}" for minor in range(newest, 4, -1)]
    return [f"{tag}_{machine}" for tag in (*tags, "manylinux2014", "linux")]


def _parts(root: Path, inside: str, folder: Path) -> Iterator[tuple[str, Path]]:
    """Nothing can be made in a read-only mount, so a folder that needs room goes in by entries."""
    for entry in sorted(folder.iterdir()):
        if (path := f"{inside}/{entry.name}") in _LEFT_OUT:
            continue
        if _can_go_whole(path, entry):
            yield path, entry
        elif (real := resolve(root, path)) and real.is_dir():
            yield from _parts(root, path, real)


def _can_go_whole(inside: str, entry: Path) -> bool:
    """Each mount slows the start, and /etc has a hundred entries."""
    below = {path: entry / Path(path).name for path in _LEFT_OUT if path.startswith(f"{inside}/")}
    if not below:
        return True
    if inside != "/etc" or not _is_folder(entry):
        return False
    return all(
        not file.is_symlink() and (file.is_file() if path in _OWN_FILES else not file.exists())
        for path, file in below.items()
    )


def _python(root: Path) -> dict[str, Any] | None:
    for folder in SYSTEM_PATH.split(":"):
        if not (program := resolve(root, f"{folder}/python3")):
            continue
        executable = Path("/", program.relative_to(root))
        libraries = resolve(root, f"{executable.parent}/../lib")
        names = [
            program.name,
            *(p.name for p in (libraries.glob("python3.*") if libraries else ())),
        ]
        if version := re.search(r"python(3\.\d+)", " ".join(names)):
            return {
                "executable": str(executable),
                "version": version[1],
                "packages": [],
                "system_packages": True,
            }
    return None


def _is_folder(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()


def _processor(program: Path) -> bytes | None:
    with program.open("rb") as file:
        header = file.read(20)
    return header[18:] if header.startswith(b"\x7fELF") else None
