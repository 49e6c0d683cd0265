"""The languages that keep their state: each has one process, which runs cell after cell."""

import os
import pkgutil
import tempfile

from . import env, interpreter, scripts
from .cell import Cell, failure
from .interpreter import Interpreter
from .wire import Refusal

_NAMES = {"python": "Python", "r": "R", "java": "Java"}
_BOOT_S = 180  # A busy host gives its calls the CPU first.
_KILLED = 137
# A file in /workspace must not stand in for a module that the kernel needs.
_PYTHON = (
    "import sys; sys.path[:] = filter(None, sys.path); import zipimport; "
    f"exec(zipimport.zipimporter({os.path.dirname(__file__)!r}).get_code('kernel'))"
)
_JAVA_IMPORTS = ("io", "math", "nio.file", "util", "util.function", "util.stream")
_GET_A_KERNEL = (
    'Install the `workspace` extra beside the server (pip install "stayline[workspace]"), '
    "or use an image that has Python and ipykernel."
)
_NEEDS = {
    "python": "a memory_mb of 96 or more, and about 24 processes",
    "r": "a memory_mb of 128 or more",
    "java": "a memory_mb of 320 or more, and about 32 processes",
}


class Kernel(Interpreter):
    def __init__(self, language: str, argv: list[str], threads: int) -> None:
        self.name, self.variables = _NAMES[language], dict(env.variables)
        self.has_state = self.retired = False
        super().__init__(argv, threads)

    def run(self, cell: Cell) -> None:
        """Only what `env.set` has changed is sent, so a cell's own changes to variables last."""
        before, now = self.variables, dict(env.variables)
        changed = [f"{name}={value}" for name, value in now.items() if before.get(name) != value]
        self.variables, self.has_state = now, True
        self.drain(None)
        cell.begin()
        self.send([cell.code, *changed, *(before.keys() - now.keys())])
        if done := self.follow(cell):
            cell.finish(done["error"], done.get("execution_count"))
            return
        why = self._why_it_ended(cell)
        self.retired = cell.state_lost = True
        cell.finish(failure("KernelDied", why) if why else None)

    def _why_it_ended(self, cell: Cell) -> str | None:
        """None if the cell chose to end it, as `quit()` and `System.exit(0)` do."""
        if self.retired:
            return f"{self.name} was restarted while this ran."
        if cell.stopped_at:
            return f"It would not stop when it was interrupted, so {self.name} was killed."
        if self.exit_code == _KILLED:
            fix = "Use less, or raise memory_mb."
            return f"{self.name} was killed, most likely for want of memory. {fix}"
        return f"{self.name} exited with code {self.exit_code}." if self.exit_code else None


def require(language: str) -> None:
    if language == "python":
        interpreter.require("python3", _GET_A_KERNEL)
    else:
        scripts.require(language)


def boot(language: str, threads: int) -> Kernel:
    booting = Cell("", language, _BOOT_S, False, threads)
    # In shared memory, so that it starts even when the disk is full.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        kernel = Kernel(language, _command(language, threads, folder), threads)
        booting.begin()
        if (said := kernel.follow(booting)) and not said.get("missing"):
            return kernel
    kernel.close()
    if said:
        message = f"The workspace's Python has no `{said['missing']}`. {_GET_A_KERNEL}"
        raise Refusal("missing_program", message)
    failed = f"{kernel.name}'s kernel did not start"
    if booting.timed_out:
        raise Refusal("timed_out", f"{failed} in {_BOOT_S} s. The host is busy, or cpus is low.")
    why = booting.stderr.strip()[-500:] or "It was killed."
    raise Refusal("workspace_failed", f"{failed}. It needs {_NEEDS[language]}. {why}")


def _command(language: str, threads: int, folder: str) -> list[str]:
    if language == "python":
        return ["python3", "-c", _PYTHON]
    if language == "r":
        return ["Rscript", _unpacked("kernel.R", folder)]
    return [
        *scripts.java_command(threads),
        "--add-opens=java.base/java.util=ALL-UNNAMED",
        _unpacked("Kernel.java", folder),
        *(f"java.{name}.*" for name in _JAVA_IMPORTS),
    ]


def _unpacked(name: str, folder: str) -> str:
    source = pkgutil.get_data(__name__, name)
    assert source
    return scripts.write(f"{folder}/{name}", source.decode())
