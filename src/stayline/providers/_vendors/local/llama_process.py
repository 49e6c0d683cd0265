"""llama.cpp in a child process.

Inside this process it would hold the GIL for as long as a model takes to load, and could not be
paused: its server writes on, whether or not the stream's callback has returned.
"""

import json
import os
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from stayline.config.log import log
from stayline.process import watchdog
from stayline.protocol.errors import ProviderError
from stayline.providers._interfaces.failures import Outage
from stayline.providers._vendors.local import cores
from stayline.providers._vendors.local.runtimes import import_failure

_HOST = Path(__file__).with_name("llama_host.py")


class LlamaProcess:
    """Used from one thread, which must outlive it. It ends when it is freed.

    If it freezes it is killed, and `on_frozen` is called from another thread.
    """

    def __init__(
        self, path: Path, context_size: int, threads: int, on_frozen: Callable[[], None]
    ) -> None:
        cores.limit_spinning()
        self._process = subprocess.Popen(
            [sys.executable, "-P", _HOST, str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            process_group=0,  # Out of reach of the terminal's Ctrl-C.
        )
        weakref.finalize(self, _end, self._process)
        self._watch = _Watch(self._process)
        self._send(
            json.dumps({"path": str(path), "context_size": context_size, "threads": threads})
        )
        if (problem := self._receive()).startswith(("ImportError", "ModuleNotFoundError")):
            raise import_failure("xllamacpp", problem)
        if problem:
            raise ProviderError(
                f"llama.cpp cannot load {path}. The file is damaged, too big for this machine's "
                "memory, or not a GGUF of a chat model that this version knows."
            )
        self._watch.on_frozen = on_frozen  # Not before, or a load that always freezes would loop.
        cores.give_way_to_speech(self._process, threads)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def stalled(self) -> bool:
        return self.alive and self._watch.watchdog.stalled

    def template_has_tools(self) -> bool:
        """Whether the chat template shows the model both its tools and its earlier calls."""
        can: dict[str, object] = {}
        self.chat({}, lambda answer: bool(can.update(json.loads(answer))))
        if "message" in can:
            raise ProviderError(f"llama.cpp cannot describe the chat template: {can['message']}")
        return bool(can["supports_tools"] and can["supports_tool_calls"])

    def chat(self, request: dict[str, object], take: Callable[[str], bool]) -> None:
        """Hands each chunk of the response to `take`, which returns True to stop it."""
        self._send(json.dumps(request, ensure_ascii=False))
        while chunk := self._receive():
            self._send("stop" if take(chunk) else "go")

    def _send(self, line: str) -> None:
        assert self._process.stdin
        self._watch.owes_answer = True
        with suppress(OSError):  # If the process has ended, the next read says so.
            # A lone surrogate is valid in a Python string, but not in UTF-8.
            self._process.stdin.write(line.encode(errors="replace") + b"\n")
            self._process.stdin.flush()

    def _receive(self) -> str:
        assert self._process.stdout
        line = self._process.stdout.readline()
        self._watch.owes_answer = False
        if not line.endswith(b"\n"):
            if self._watch.killed:
                self._process.wait()
                raise Outage("llama.cpp froze, and is being replaced.")
            raise ProviderError(
                f"llama.cpp ended with status {self._process.wait()}. If it ran out of memory, "
                "choose a smaller model or `context_size`."
            )
        self._watch.watchdog.answered()
        return line.decode().strip()


class _Watch:
    """A thread that lasts as long as the process, and does not keep its owner from being freed."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self.watchdog = watchdog.Watchdog(process.pid)
        self.owes_answer = self.killed = False
        self.on_frozen: Callable[[], None] = lambda: None
        threading.Thread(target=self._keep, args=[process], name="watchdog", daemon=True).start()

    def _keep(self, process: "subprocess.Popen[bytes]") -> None:
        while process.poll() is None:
            if not cores.is_paused(process):
                self.watchdog.look(owes_answer=self.owes_answer)
            if self.watchdog.frozen:
                log.error("llama.cpp has frozen, and is being replaced", pid=process.pid)
                self.killed = True
                process.kill()
                process.wait()
                with suppress(ProviderError):  # Then the next request replaces it.
                    self.on_frozen()
            time.sleep(watchdog.LOOK_S)


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.wait()
    for pipe in filter(None, [process.stdin, process.stdout]):
        with suppress(OSError):
            pipe.close()
