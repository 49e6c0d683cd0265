"""Small file systems of the tests' own, to fill or to cut the power to."""

import os
import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.programs import need


def new_disk(image, size_mb):
    if os.geteuid():
        pytest.skip("needs root, to mount a file system")
    with image.open("wb") as file:
        file.truncate(size_mb << 20)
    subprocess.run([need("mkfs.ext4"), "-q", "-m0", "-b4096", image], check=True)
    return image


@contextmanager
def mounted(image):
    """The image has only what was flushed, or has waited half a minute."""
    (folder := image.with_suffix("")).mkdir()
    subprocess.run(["mount", "-n", "-o", "loop,commit=300", image, folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "-n", "--lazy", folder], check=True)


def after_power_cut(image):
    """Another disk, with what this one would hold if the power went now."""
    copy = image.with_stem(f"{image.stem}-after")
    subprocess.run(["cp", "--sparse=always", image, copy], check=True)
    return copy


def fill(folder, leaving_mb=0):
    """As another program would."""
    assert os.path.ismount(folder)
    os.close(os.open(path := folder / "filler", os.O_CREAT))
    with path.open("ab", buffering=0) as file, suppress(OSError):
        while os.statvfs(folder).f_bavail * 4096 > leaving_mb << 20:
            file.write(bytes(2**16))
