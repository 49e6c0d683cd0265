"""The computer, browser and mobile agents: each is a task with that service's tools."""

import json
from collections.abc import AsyncIterator

from pydantic import Json as JsonText
from pydantic import ValidationError

from stayline.protocol.operations import tasks
from stayline.protocol.workspace import DEFAULT_TOOLS
from stayline.server.dialects.agentbay.calls import OBJECT, Call, Json, unsupported
from stayline.server.dialects.agentbay.tools.table import tool


@tool()
async def flux_execute_task(call: Call, /, task: str) -> Json:
    """Start an agent on a task at the desktop."""
    start = tasks.Start(task=task, tools=["computer", *DEFAULT_TOOLS], vision=True)
    return _described(await call.do(start))


@tool()
async def browser_use_execute_task(
    call: Call,
    /,
    task: str,
    use_vision: bool = False,
    output_schema: JsonText[Json] | None = None,
    full_page_screenshot: bool = False,
) -> Json:
    """Start an agent on a task in the browser."""
    if full_page_screenshot:
        raise unsupported("full_page_screenshot", "Ask for one in the task's text.")
    start = tasks.Start(
        task=task, tools=["browser"], vision=use_vision, output_schema=output_schema
    )
    return _described(await call.do(start))


@tool()
async def execute_task(call: Call, /, task: str, max_steps: int = 50) -> Json:
    """Start an agent on a task on the phone."""
    return _described(await call.do(_on_the_phone({"task": task, "max_steps": max_steps})))


@tool("flux_get_task_status", "browser_use_get_task_status")
async def get_status(call: Call, /, task_id: str) -> Json:
    """Get a task's status, its latest action and its result."""
    return _described(await call.do(tasks.Status(task_id=task_id)))


@tool()
async def get_task_status(call: Call, /, task_id: str) -> Json:
    """Get the status, the latest action and the result of a task on the phone."""
    # The mobile agent has another word for success.
    found = await get_status(call, task_id)
    return found | {"status": "completed"} if found["status"] == "finished" else found


@tool("terminate_task", "flux_terminate_task", "browser_use_terminate_task")
async def terminate(call: Call, /, task_id: str) -> Json:
    """Cancel a task."""
    return _described(await call.do(tasks.Terminate(task_id=task_id)))


async def stream(call: Call, params: Json) -> AsyncIterator[Json]:
    task, cursor, count = await call.do(_on_the_phone(params)), 0, 0
    while True:
        read = await call.do(tasks.Read(task_id=task.task_id, after=cursor, wait=20))
        task, cursor = read.task, read.cursor
        for step in read.steps:
            count += 1
            yield {"phase": "event", "seq": count, "round": step.step, **_event(step)}
        if task.status != "running" and not read.steps:
            break
    if task.status == "failed":
        yield {"phase": "event", "eventType": "error", "error": {"message": task.result}}
    yield {"phase": "end", "status": task.status, "taskResult": task.result}


def _on_the_phone(params: Json) -> tasks.Start:
    return tasks.Start.model_validate(params | {"tools": ["mobile"], "vision": True})


def _event(step: tasks.TaskStep) -> Json:
    if not (use := step.tool):
        return {"eventType": "content", "content": step.text}
    event = {"eventType": step.kind, "toolCallId": use.call_id, "toolName": use.name}
    if step.kind == "tool_result":
        return {**event, "result": {"isError": use.status == "error", "output": step.text}}
    try:
        return {**event, "args": OBJECT.validate_json(use.arguments)}
    except ValidationError:  # The model wrote them.
        return {**event, "args": {}}


def _described(task: tasks.TaskInfo) -> Json:
    return {
        "task_id": task.task_id,
        "status": task.status,
        "action": task.action,
        "product": task.result if task.data is None else json.dumps(task.data),
        "error": task.result if task.status == "failed" else "",
    }
