"""The daemon as one file: compiled, so it starts fast, and copied, so an upgrade leaves it be."""

import importlib.util
import io
import marshal
import zipfile
from functools import cache
from pathlib import Path

INSIDE = "/opt/stayline/daemon.zip"
_UNCHECKED_HASH = (1).to_bytes(4, "little") + bytes(8)


@cache
def daemon_zip() -> bytes:
    """Another version of Python passes the bytecode by, and takes the source."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as bundle:
        for source in sorted(Path(__file__).with_name("daemon").glob("*.*")):
            name, text = f"daemon/{source.name}", source.read_bytes()
            bundle.writestr(name, text)
            if source.suffix == ".py":
                code = marshal.dumps(compile(text, f"{INSIDE}/{name}", "exec", dont_inherit=True))
                bundle.writestr(f"{name}c", importlib.util.MAGIC_NUMBER + _UNCHECKED_HASH + code)
    return buffer.getvalue()


def daemon_arguments(uid: int, max_processes: int) -> list[str]:
    """For Python. The listening socket must be descriptor 3."""
    start = f"import sys; sys.path.insert(0, {INSIDE!r}); from daemon.main import main"
    return ["-I", "-S", "-X", "utf8", "-c", f"{start}; main({uid}, {max_processes})"]
