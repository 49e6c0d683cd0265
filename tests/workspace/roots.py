"""Root file systems and wheels, made on the spot."""

import io
import shutil
import subprocess
import tarfile
import zipfile

from tests.programs import need


def busybox_root(folder, release="one"):
    """From a static busybox. It has no Python and no C library."""
    (folder / "usr/bin").mkdir(parents=True)
    shutil.copy(need("busybox"), folder / "usr/bin/busybox")
    for name in subprocess.check_output([need("busybox"), "--list"], text=True).split():
        if name != "busybox":
            (folder / "usr/bin" / name).symlink_to("/bin/busybox")
    (folder / "bin").symlink_to("/usr/bin")
    (folder / "etc").mkdir()
    (folder / "etc/release").write_text(release)
    return folder


def tarball(path, root, *extras, mode="w", top="."):
    """Each extra is the fields of one more entry."""
    with tarfile.open(path, mode) as archive:
        archive.add(root, top)
        for fields in extras:
            member = tarfile.TarInfo()
            for name, value in fields.items():
                setattr(member, name, value)
            archive.addfile(member, io.BytesIO(bytes(member.size)))
    return path


def requirements(folder, name, answer):
    """Names one wheel, whose module and script give `answer`."""
    wheel, about = folder / f"{name}-1.0-py3-none-any.whl", f"{name}-1.0.dist-info"
    files = {
        f"{name}.py": f"def main():\n    print({answer!r})\n",
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{about}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        f"{about}/RECORD": "",
    }
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    (file := folder / f"{name}.txt").write_text(f"--no-index\n{wheel}\n")
    return file
