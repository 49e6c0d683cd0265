"""The services as tools, for a voice agent and for MCP clients."""

import inspect
import json
from collections.abc import Sequence
from contextlib import aclosing
from contextvars import ContextVar
from functools import cache
from typing import Any

from pydantic import ValidationError

from stayline.protocol.base import did_you_mean, explain
from stayline.protocol.errors import InvalidRequest, NotFound, StaylineError, TimedOut
from stayline.protocol.operations import operations
from stayline.protocol.operations.base import Exhibit, Operation
from stayline.protocol.operations.system import (
    CallTool,
    ListTools,
    McpTool,
    McpToolResult,
    McpTools,
    ToolFile,
)
from stayline.protocol.schemas import untitled_schema
from stayline.workspace.client import Lost
from stayline.workspace.handle import WorkspaceHandle
from stayline.workspace.services import serves

MAX_FILE_BYTES = 16 * 2**20
_MAX_TEXT_CHARS = 100_000
_NOT_FOR_MODELS = ("max_output", "lossless")
as_tool = ContextVar("as_tool", default=False)


@cache
def _by_name() -> dict[str, type[Operation[Any]]]:
    return {kind.tool: kind for kind in operations().values() if kind.tool}


@cache
def describe(name: str) -> McpTool:
    kind = _by_name()[name]
    schema = untitled_schema(kind)
    schema.pop("description", None)
    schema["properties"] = {
        key: value for key, value in schema["properties"].items() if key not in _NOT_FOR_MODELS
    }
    description = " ".join(inspect.cleandoc(kind.__doc__ or "").split())
    return McpTool(name=name, server=_service(kind), description=description, input_schema=schema)


def chosen(names: Sequence[str]) -> list[str]:
    """The tools that these names of tools and services stand for."""
    found, kinds = [], _by_name()
    for name in names:
        if not (matching := [t for t, k in kinds.items() if name in (t, _service(k), "*")]):
            hint = did_you_mean(name, {*kinds, *map(_service, kinds.values())})
            raise InvalidRequest(f"workspace.tools: there is no tool or service '{name}'. {hint}")
        found += matching
    return list(dict.fromkeys(found))


def for_tasks(names: Sequence[str]) -> list[str]:
    """A task starts no task of its own."""
    for name in names:
        if name != "*" and _service(_by_name()[chosen([name])[0]]) == "tasks":
            raise InvalidRequest(f"tools: a task cannot start or end tasks. Leave out '{name}'.")
    return [name for name in chosen(names) if _service(_by_name()[name]) != "tasks"]


def shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit} characters left out]\n{text[-limit // 2 :]}"


@serves(ListTools)
async def list_tools(handle: WorkspaceHandle, _: ListTools) -> McpTools:
    return McpTools(tools=[describe(name) for name in _by_name()])


@serves(CallTool)
async def call_tool(handle: WorkspaceHandle, call: CallTool) -> McpToolResult:
    """Raises only if there is no such tool, or its outcome is unknown."""
    if not (kind := _by_name().get(call.name)):
        raise NotFound(f"There is no tool '{call.name}'. {did_you_mean(call.name, _by_name())}")
    earlier = as_tool.set(True)
    try:
        result = await handle.call(kind.model_validate(call.arguments))
        files = [await fetch(handle, exhibit) for exhibit in result._exhibits()]
    except (Lost, TimedOut):
        raise
    except (StaylineError, ValidationError) as error:
        text = f"Bad arguments: {explain(error)}" if isinstance(error, ValidationError) else error
        return McpToolResult(text=str(text), is_error=True, data=None, files=[])
    finally:
        as_tool.reset(earlier)
    return McpToolResult(
        text=shortened(result.as_text(), _MAX_TEXT_CHARS),
        is_error=result._is_failure(),
        data=json.loads(result.model_dump_json(exclude={"request_id"})),
        files=files,
    )


async def fetch(handle: WorkspaceHandle, exhibit: Exhibit) -> ToolFile:
    data = exhibit.data
    if data is None:
        download = await handle.download(exhibit.path or "")
        async with aclosing(download.chunks) as chunks:
            if download.size > MAX_FILE_BYTES:
                await anext(chunks)  # Only a generator that has begun closes its connection.
                limit = MAX_FILE_BYTES >> 20
                raise InvalidRequest(f"{exhibit.name} is over {limit} MiB, too large to show.")
            data = b"".join([chunk async for chunk in chunks])
    return ToolFile(name=exhibit.name, media_type=exhibit.media_type, data=data)


def _service(kind: type[Operation[Any]]) -> str:
    return kind.op.partition(".")[0]
