"""bubblewrap's command line: all that a workspace can see."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from stayline.protocol.workspace import HOME, WRITABLE
from stayline.workspace import bundle
from stayline.workspace.bubblewrap.volumes import Volume
from stayline.workspace.launcher import Image

INFO_FD, SECCOMP_FD = 4, 5
_SHARED_MEMORY_BYTES = 64 * 2**20


def namespaces(uid: int) -> list[str]:
    """Root needs no user namespace, and keeps only what the daemon needs to stop being root."""
    options = "--unshare-ipc --unshare-pid --unshare-net --unshare-uts --unshare-cgroup-try"
    options += " --hostname workspace --new-session --cap-drop ALL"
    if os.geteuid() == 0:
        return f"{options} --cap-add CAP_SETUID --cap-add CAP_SETGID".split()
    return f"{options} --unshare-user --uid {uid} --gid {uid}".split()


def own_files(uid: int) -> dict[str, bytes]:
    """By their paths inside."""
    texts = {
        "/etc/passwd": f"root:x:0:0::/:/bin/sh\nuser:x:{uid}:{uid}::{HOME}:/bin/bash\n",
        "/etc/group": f"root:x:0:\nuser:x:{uid}:\n",
        "/etc/hosts": "127.0.0.1 localhost workspace\n::1 localhost\n",
    }
    return {bundle.INSIDE: bundle.daemon_zip()} | {p: text.encode() for p, text in texts.items()}


def sandbox(image: Image, volume: Volume, private: Sequence[Path]) -> list[str]:
    """Each of `own_files` must be in the volume's folder, under its own name."""
    options = [*namespaces(volume.uid), "--as-pid-1"]
    options += ["--info-fd", str(INFO_FD), "--seccomp", str(SECCOMP_FD)]
    paths = [*image.mounts, *image.symlinks, *own_files(volume.uid), *volume.parts]
    for folder in _folders_above(paths):
        options += ["--perms", "0755", "--dir", folder]
    for inside, source in image.mounts.items():
        options += ["--ro-bind", str(source), inside]
    for inside, target in image.symlinks.items():
        options += ["--symlink", target, inside]
    for inside, is_folder in _to_hide(image, private):
        hide = ["--tmpfs", inside, "--remount-ro"] if is_folder else ["--ro-bind", "/dev/null"]
        options += [*hide, inside]
    for inside in own_files(volume.uid):
        options += ["--ro-bind", str(volume.folder / Path(inside).name), inside]
    for inside, name in volume.parts.items():
        options += ["--bind", str(volume.root / name), inside]
    options += ["--proc", "/proc", "--dev", "/dev"]
    options += ["--perms", "1777", "--size", str(_SHARED_MEMORY_BYTES), "--tmpfs", "/dev/shm"]
    options += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/", "--clearenv"]
    writable = "\n".join([*WRITABLE, *volume.writable])
    for name, value in (image.daemon_env | {"STAYLINE_WRITABLE": writable}).items():
        options += ["--setenv", name, value]
    return options


def _folders_above(paths: Sequence[str]) -> list[str]:
    """Left to bubblewrap, these would be closed to all but their owner."""
    return sorted({str(folder) for path in paths for folder in Path(path).parents[:-1]})


def _to_hide(image: Image, private: Sequence[Path]) -> Iterator[tuple[str, bool]]:
    """Our own files, where they happen to lie among the image's."""
    found = {Path(folder): True for folder in image.hidden}
    for path in (each.resolve() for each in private if each.exists()):
        for inside, source in image.mounts.items():
            if source.resolve() in path.parents:
                found[inside / path.relative_to(source.resolve())] = path.is_dir()
    for path, is_folder in found.items():
        if not any(parent in found for parent in path.parents):
            yield str(path), is_folder
