"""The default image: the host's programs, the server's Python, and nothing else of the host."""

import sys
import sysconfig
from functools import cache
from pathlib import Path

from stayline.workspace.launcher import Image

PYTHON_HOME = "/opt/stayline/python"
PACKAGES = "/opt/stayline/packages"
_TOP = ("usr", "bin", "sbin", "lib", "lib32", "lib64")
# Never all of /etc, which is where operators keep configuration and keys.
_ETC = (
    *("alternatives", "ld.so.cache", "os-release", "localtime", "mime.types", "protocols"),
    *("services", "fonts", "terminfo", "inputrc", "python3*", "java*", "R", "matplotlibrc"),
    *("ssl/certs", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust", "crypto-policies"),
)
_NOT_PROGRAMS = ("/usr/src", "/usr/local/src", "/usr/local/etc", "/usr/local/var")


@cache
def host_image() -> Image:
    tops = [Path("/", name) for name in _TOP]
    mounts = {str(top): top for top in tops if top.is_dir() and not top.is_symlink()}
    mounts |= {str(p): p for pattern in _ETC for p in Path("/etc").glob(pattern) if p.exists()}
    hidden = [folder for folder in _NOT_PROGRAMS if Path(folder).is_dir()]

    base, executable = Path(sys.base_prefix).resolve(), Path(_base_executable()).resolve()
    env = {}
    if not base.is_relative_to("/usr"):  # Often in a home folder, so it is shown elsewhere.
        mounts[PYTHON_HOME] = base
        executable = PYTHON_HOME / executable.relative_to(base)
        if sysconfig.get_config_var("Py_ENABLE_SHARED") and not (base / "conda-meta").exists():
            env["LD_LIBRARY_PATH"] = f"{PYTHON_HOME}/lib"
        if sys.prefix != sys.base_prefix:
            hidden += [
                f"{PYTHON_HOME}/{p.relative_to(base)}" for p in base.glob("lib/*/site-packages")
            ]
    if (packages := Path(sysconfig.get_path("purelib"))).is_dir():
        mounts[PACKAGES] = packages
    return Image(
        id="host",
        mounts=mounts,
        symlinks={str(top): str(top.readlink()) for top in tops if top.is_symlink()},
        daemon_python=[str(executable)],
        daemon_env=env,
        env=env,
        python={
            "executable": str(executable),
            "version": sysconfig.get_python_version(),
            "packages": [PACKAGES],
            "system_packages": sys.prefix == sys.base_prefix,
        },
        hidden=hidden,
    )


def _base_executable() -> str:
    return str(getattr(sys, "_base_executable", sys.executable))
