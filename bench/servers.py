"""Starts a server to be measured, on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

KEY = "bench"


@dataclass
class Running:
    url: str
    process: psutil.Process


@contextmanager
def running(config: str | None, core: int | None = None, *options: str) -> Iterator[Running]:
    """Stayline as shipped with this configuration, or with none the floor."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    with tempfile.TemporaryDirectory(
        dir=Path.home()
    ) as folder:  # On a disk, which /tmp may not be.
        command = ["bench.floor", port]
        if config is not None:
            Path(folder, "c.toml").write_text(config)
            command = [
                "stayline",
                "serve",
                "--port",
                port,
                "--data",
                folder,
                "--config",
                f"{folder}/c.toml",
                *options,
            ]
        pin = [] if core is None else ["taskset", "-c", str(core)]
        with subprocess.Popen(
            [*pin, sys.executable, "-m", *command],
            env=os.environ | {"STAYLINE_API_KEY": KEY},
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                assert process.stdout and any(line.startswith("Talk at") for line in process.stdout)
                yield Running(f"http://127.0.0.1:{port}", psutil.Process(process.pid))
            finally:
                process.terminate()
