"""Cells of code, waited for or streamed."""

import asyncio
import base64
import json
from collections.abc import AsyncIterator
from contextlib import suppress

from stayline.protocol.errors import StaylineError
from stayline.protocol.operations import code
from stayline.server.dialects.agentbay.calls import Call, Json
from stayline.server.dialects.agentbay.tools.table import Failure, tool

_MEDIA_TYPES = {
    "text": "text/plain",
    "html": "text/html",
    "markdown": "text/markdown",
    "latex": "text/latex",
    "json": "application/json",
    "png": "image/png",
    "jpeg": "image/jpeg",
    "svg": "image/svg+xml",
    "chart": "application/vnd.vegalite.v5+json",  # The clients know no later version's name.
}
_Run = code.Run


@tool()
async def run_code(call: Call, /, code: str, language: str, timeout_s: float = 60) -> Json:
    """Run Python, JavaScript, R or Java. All but JavaScript keep their state between calls."""
    cell = _Run.model_validate({"code": code, "language": language, "timeout": timeout_s})
    done = await call.do(cell)
    reply = {
        "stdout": [done.stdout] if done.stdout else [],
        "stderr": [done.stderr] if done.stderr else [],
        "result": [json.dumps(_result(each)) for each in done.results],
        "execution_count": done.execution_count,
        "execution_time": done.duration_ms / 1000,
    }
    if error := done.error:
        return Failure(executionError=_headline(error), traceback=error.traceback, **reply)
    return reply


async def stream(call: Call, params: Json) -> AsyncIterator[Json]:
    given = {name: params.get(name) for name in ("code", "language")}
    start = code.Start.model_validate(
        given | {"timeout": params.get("timeoutS", 60), "stream": True}
    )
    cell, cursor, done = (await call.do(start)).id, 0, None
    try:
        while not done:
            read = await call.do(code.Read(id=cell, after=cursor, wait=20))
            cursor, done = read.cursor, read.result
            for chunk in read.chunks:
                yield {"phase": "event", "eventType": chunk.stream, "chunk": chunk.text}
            for each in read.results:
                # The Python client looks in `mime`, and the TypeScript one beside it.
                result = _result(each) | {"mime": _forms(each)}
                yield {"phase": "event", "eventType": "result", "result": result}
    except asyncio.CancelledError:
        with suppress(StaylineError):  # Unread, it would hold up the kernel.
            await call.do(code.Interrupt(id=cell))
        raise
    if error := done.error:
        problem = {"code": error.name, "message": error.value}
        yield {"phase": "event", "eventType": "error", "error": problem}
    yield {
        "phase": "end",
        "status": "failed" if error else "finished",
        "executionCount": done.execution_count,
        "executionTime": done.duration_ms / 1000,
        "executionError": error and _headline(error),
    }


def _headline(error: code.CodeError) -> str:
    return f"{error.name}: {error.value}"


def _result(result: code.RichResult) -> Json:
    return {"isMainResult": result.is_main_result, **_forms(result)}


def _forms(result: code.RichResult) -> Json:
    return {
        media_type: base64.b64encode(value).decode() if isinstance(value, bytes) else value
        for form, media_type in _MEDIA_TYPES.items()
        if (value := getattr(result, form)) is not None
    }
