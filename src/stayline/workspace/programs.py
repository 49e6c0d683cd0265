"""The host's own programs."""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def find(name: str) -> str | None:
    return shutil.which(name, path=f"{os.environ.get('PATH', '')}:{SYSTEM_PATH}")


async def complaint(*argv: str | Path, timeout: float = 30) -> str | None:
    """Runs a program with a clean environment. Returns what it said if it failed, else None."""
    try:
        done = await asyncio.to_thread(
            subprocess.run,
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={"PATH": SYSTEM_PATH},
            timeout=timeout,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    said = done.stderr.decode(errors="replace").strip()[-500:]
    return (said or f"exit code {done.returncode}") if done.returncode else None
