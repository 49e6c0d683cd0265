"""The program that holds llama.cpp. It runs as a script, so it imports nothing of Stayline's.

Its argument is its parent's process id.

Each message is a line. The first that it reads is its settings, and it answers with an empty line
once the model is loaded, or else with what went wrong. For each request after that, it writes the
response's chunks and then an empty line. After each chunk it reads "go" or "stop". A request is a
chat, a text to continue, or `{}`, which asks what the model's chat template can do.
"""

import ctypes
import http.client
import json
import os
import secrets
import signal
import sys
from typing import Any
from urllib.parse import urlsplit

_PR_SET_PDEATHSIG = 1
_KEY = secrets.token_urlsafe(32)


def load(path: str, context_size: int, threads: int) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = path
    # Two slots share the context: the conversation's, and the tool router's.
    params.n_ctx, params.n_parallel, params.kv_unified = context_size, 2, True
    params.cache_idle_slots = False  # Or each would be emptied whenever the other is used.
    # Reading a prompt can be stopped only between batches, so slow machines get small ones.
    params.n_batch = params.n_ubatch = max(32, 16 * threads)
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    params.cpuparams.poll = params.cpuparams_batch.poll = 0
    params.cache_ram_mib = 512  # Holds other sessions' prompts while one has the slot.
    params.n_cache_reuse = 32  # Keeps the rest of a prompt when its oldest messages go.
    params.prefill_assistant = params.fit_params = False
    # The server always listens on a loopback port. Nobody else may call it.
    params.api_keys = [_KEY]
    params.ui = params.endpoint_slots = False
    params.n_threads_http = 1
    params.verbosity = -1
    return xllamacpp.Server(params)


def template_capabilities(server: Any) -> str:
    """The binding has no method for this."""
    connection = http.client.HTTPConnection(urlsplit(server.listening_address).netloc, timeout=60)
    try:
        connection.request("GET", "/props", headers={"Authorization": f"Bearer {_KEY}"})
        return json.dumps(json.load(connection.getresponse())["chat_template_caps"])
    finally:
        connection.close()


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":  # A paused process would never notice that its input has closed.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != int(sys.argv[1]):
            return
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What native code prints must not be taken for a message.

    def send(line: str) -> None:
        try:
            output.write(line.replace("\n", " ").encode(errors="replace") + b"\n")
            output.flush()
        except OSError:
            os._exit(0)

    def receive() -> str:
        if not (line := sys.stdin.buffer.readline()):
            os._exit(0)
        return line.decode().strip()

    def relay(chunk: str) -> bool:
        send(chunk)
        return receive() == "stop"

    try:
        server = load(**json.loads(receive()))
    except Exception as error:
        send(f"{type(error).__name__}: {error}")
        return
    while True:
        send("")
        request = receive()
        try:
            if not (fields := json.loads(request)):
                relay(template_capabilities(server))
            elif "prompt" in fields:
                server.handle_completions(request, relay)
            else:
                server.handle_chat_completions(request, relay)
        except Exception as error:
            relay(json.dumps({"message": str(error)}))


if __name__ == "__main__":
    main()
