"""Runs in the client's environment. Plays each scenario that is named on its input."""

import asyncio
import functools
import importlib
import inspect
import json
import os
import sys
import threading
import traceback

strayed = []


def only_loopback(event, arguments):
    if event in ("socket.connect", "socket.sendto"):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1"):
        strayed.append(host)
        raise OSError(f"The tests may reach only loopback, and not {host}.")


class Awaited:
    """The async client with the sync one's manners, so that both play the same scenarios."""

    loop = asyncio.new_event_loop()

    def __init__(self, real):
        vars(self)["real"] = real

    def __getattr__(self, name):
        found = getattr(self.real, name)
        return functools.partial(self.call, found) if callable(found) else self.wrapped(found)

    def __setattr__(self, name, value):
        setattr(self.real, name, value)

    @classmethod
    def wrapped(cls, value):
        return cls(value) if type(value).__module__.startswith("agentbay") else value

    @classmethod
    def call(cls, function, *arguments, **named):
        async def on_loop():
            result = function(*(a.real if isinstance(a, cls) else a for a in arguments), **named)
            return await result if inspect.isawaitable(result) else result

        return cls.wrapped(asyncio.run_coroutine_threadsafe(on_loop(), cls.loop).result())


def main(flavour):
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The client prints.
    sys.addaudithook(only_loopback)

    import agentbay
    from agentbay._common import token_manager
    from agentbay._common.trace_manager import TraceManager

    token_manager.BASE_URL = os.environ["AGENTBAY_ENDPOINT"]
    TraceManager.send_trace = lambda *arguments, **named: None
    assert token_manager.BASE_URL.startswith("http://127.0.0.1:")
    assert "AGENTBAY_REGION_ID" not in os.environ

    if flavour == "sync":
        bay = agentbay.AgentBay()
    else:
        threading.Thread(target=Awaited.loop.run_forever, daemon=True).start()
        bay = Awaited.call(agentbay.AsyncAgentBay)
    assert bay.client._endpoint.startswith("http://127.0.0.1:")

    for line in sys.stdin:
        module, _, name = line.strip().rpartition(".")
        try:
            answer = {"result": getattr(importlib.import_module(module or "scenarios"), name)(bay)}
            assert not strayed, strayed
        except Exception:
            answer = {"error": traceback.format_exc()}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
