"""The Python kernel. The daemon never imports this: the workspace's own `python3` runs it.

It is ipykernel, with a thread that hands it the daemon's cells. Output does not go by Jupyter's
broadcast channel, which queues without bound and then drops messages. Text goes to the process's
own pipes, and displays to the daemon's pipe, so a cell waits if it makes too much.
"""

from __future__ import annotations

import asyncio
import base64
import json
import os
import re
import signal
import sys
import threading
from contextlib import nullcontext, suppress
from importlib import import_module
from typing import Any

_MAX_TEXT_CHARS = 100_000
_MAX_FORMS_BYTES = 3 * 2**20
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_FORMS = {  # The first have first claim on the room.
    "image/png": "png",
    "image/jpeg": "jpeg",
    "image/svg+xml": "svg",
    "application/json": "json",
    **{f"application/vnd.vegalite.v{version}+json": "chart" for version in (4, 5, 6)},
    "application/vnd.vegalite.v6.json": "chart",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "text/html": "html",
}
_PORTS = ("shell", "iopub", "stdin", "control", "hb")

_replies, _cells = os.fdopen(3, "wb"), os.fdopen(4, "rb")  # As interpreter.py describes.
_sending = threading.RLock()


def main() -> None:
    for pipe in (_replies, _cells):
        os.set_inheritable(pipe.fileno(), False)
    try:
        app = import_module("ipykernel.kernelapp").IPKernelApp.instance(outstream_class=None)
    except ModuleNotFoundError as error:
        _tell({"done": {"missing": error.name}})
        _cells.read(1)  # The daemon is to read that before it sees an exit.
        return
    stream: Any
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(line_buffering=True, encoding="utf-8", errors="backslashreplace")
    # Abstract sockets and shared memory, so that it starts even when the disk is full.
    name = f"stayline-kernel-{os.urandom(6).hex()}"
    modules: dict[str, Any] = sys.modules
    modules["debugpy"] = None  # No debugger can attach, and its import would slow the start.
    app.initialize(
        [
            *("--transport=ipc", f"--ip=@{name}", "-f", f"/dev/shm/{name}.json"),
            *(f"--IPKernelApp.{port}_port={at + 1}" for at, port in enumerate(_PORTS)),
            "--HistoryManager.enabled=False",
            "--InteractiveShell.xmode=Plain",
            "--InteractiveShell.colors=nocolor",
            "--InteractiveShell.display_page=True",
        ]
    )
    del modules["debugpy"]
    os.unlink(app.abs_connection_file)
    _adapt(app.shell)
    threading.Thread(target=_relay, args=(app,), daemon=True).start()
    app.start()


def _adapt(shell: Any) -> None:
    shell.display_pub.publish = lambda data, *_, **__: _display(data, main=False)
    shell.displayhook.write_format_data = lambda data, *_, **__: _display(data, main=True)
    shell.display_pub.clear_output = lambda *_, **__: None
    shell._tee = lambda *_, **__: nullcontext()  # IPython 9 would keep all that is ever printed.
    shell.user_ns.update(exit=sys.exit, quit=sys.exit)  # IPython's own would end the kernel.
    shell.events.register("pre_run_cell", _make_awaits_interruptible)
    # An interrupt that comes too late for the cell must not hit the kernel's reply instead.
    shell.events.register("post_run_cell", lambda _: signal.signal(signal.SIGINT, signal.SIG_IGN))


def _make_awaits_interruptible(_: Any) -> None:
    """ipykernel cancels an async cell, but does not wake the loop for it, or stop a busy one."""
    cancel = signal.getsignal(signal.SIGINT)
    if getattr(cancel, "__module__", None) != "ipykernel.ipkernel" or not callable(cancel):
        return
    loop, cell = asyncio.get_running_loop(), asyncio.current_task()

    def interrupt(number: int, frame: Any) -> None:
        if asyncio.current_task(loop) is cell:
            raise KeyboardInterrupt
        loop.call_soon_threadsafe(cancel, number, frame)

    signal.signal(signal.SIGINT, interrupt)


def _relay(app: Any) -> None:
    try:
        session = import_module("jupyter_client.session").Session(key=app.session.key)
        shell = app.context.socket(import_module("zmq").DEALER)
        shell.connect(f"ipc://{app.ip}-{app.shell_port}")

        def ask(kind: str, **content: Any) -> Any:
            session.send(shell, kind, content)
            return session.recv(shell, mode=0)[1]["content"]

        ask("kernel_info_request")
        _tell({"done": {"ready": True}})
        while count := _read_number():
            code, *variables = (_cells.read(_read_number()).decode() for _ in range(count))
            for name, is_set, value in (each.partition("=") for each in variables):
                os.environ.pop(name, None)
                os.environ.update({name: value} if is_set else {})
            options = {"silent": False, "allow_stdin": False, "stop_on_error": False}
            _tell({"done": _outcome(ask("execute_request", code=code, **options))})
    except BaseException:
        sys.__excepthook__(*sys.exc_info())
    finally:
        os._exit(1)


def _read_number() -> int:
    return int.from_bytes(_cells.read(4), "big")


def _outcome(reply: dict[str, Any]) -> dict[str, Any]:
    error = {
        "name": reply.get("ename", "Error"),
        "value": reply.get("evalue", ""),
        "traceback": "\n".join(part.rstrip("\n") for part in reply.get("traceback") or ()),
    }
    error = {key: _shortened(_COLOURS.sub("", text)) for key, text in error.items()}
    return {
        "error": None if reply["status"] == "ok" else error,
        "execution_count": reply.get("execution_count"),
    }


def _display(data: dict[str, Any], main: bool) -> None:
    result: dict[str, Any] = {"is_main_result": main}
    room, truncated = _MAX_FORMS_BYTES, False
    if isinstance(text := data.get("text/plain"), str):
        result["text"], truncated = _shortened(text), len(text) > _MAX_TEXT_CHARS
    for media_type, form in _FORMS.items():
        with suppress(KeyError, TypeError, ValueError):  # It lacks this form, or it is malformed.
            content = _content(form, data[media_type])
            size = len(content) if isinstance(content, str) else 0
            if size > room or (size := len(_encoded(content))) > room:
                truncated = True
            else:
                result[form], room = content, room - size
    _tell({"result": result, "truncated": truncated})


def _content(form: str, value: Any) -> Any:
    if form in ("png", "jpeg"):
        raw = value if isinstance(value, bytes) else base64.b64decode(value)
        return base64.b64encode(raw).decode()
    return value if form in ("json", "chart") or isinstance(value, str) else str(value, "utf-8")


def _shortened(text: str) -> str:
    half, extra = _MAX_TEXT_CHARS // 2, len(text) - _MAX_TEXT_CHARS
    return f"{text[:half]}\n[{extra} characters left out]\n{text[-half:]}" if extra > 0 else text


def _encoded(content: Any) -> str:
    return json.dumps(content, default=str, skipkeys=True)


def _tell(message: dict[str, Any]) -> None:
    """It starts a new line too, in case an interrupt cut the last one short."""
    with _sending:
        _replies.write(f"\n{_encoded(message)}\n".encode())
        _replies.flush()


if __name__ == "__main__":
    main()
