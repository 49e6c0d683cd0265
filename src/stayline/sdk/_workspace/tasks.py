"""Tasks: a model works towards a goal with the workspace's tools."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypedDict, Unpack, cast

from pydantic import BaseModel

from stayline.protocol.errors import StaylineError
from stayline.protocol.operations import tasks as ops
from stayline.protocol.operations.base import Operation
from stayline.sdk._agent.stages import Llm, stage_specs
from stayline.sdk._channel.blocking import Blocking, blocking
from stayline.sdk._checked import refuse_unknown
from stayline.sdk._workspace.port import POLL_S, Port, Service

Schema = Mapping[str, Any] | type[BaseModel]
OnStep = Callable[[ops.TaskStep], object]


class ModelOptions(TypedDict, total=False):
    llm: Llm | Sequence[Llm]
    agent: str
    timeout: float


class TaskOptions(ModelOptions, total=False):
    tools: Sequence[str]
    max_steps: int
    vision: bool
    output_schema: Schema
    report: bool


def as_arguments(
    port: Port, subject: str, options: Mapping[str, Any], known: type, schema: Schema | None = None
) -> dict[str, Any]:
    refuse_unknown(subject, options, known)
    given = dict(options)
    if (llm := given.pop("llm", None)) is not None:
        given["think"] = stage_specs("llm", llm)
        port.in_use[id(llm)] = llm
    schema = given.get("output_schema", schema)
    is_model = isinstance(schema, type) and issubclass(schema, BaseModel)
    return given | {"output_schema": cast(Any, schema).model_json_schema() if is_model else schema}


async def run_task(
    port: Port, kind: type[Operation[ops.TaskInfo]], on_step: OnStep | None, **given: Any
) -> ops.TaskInfo:
    """Cancelling ends the task. A lost server does not, since the next one takes it up."""
    tasks, start = AsyncTasks(port), partial(port.ask, kind, **given)
    async with port.following(
        start, lambda it: tasks.terminate_task(it.task_id), outlasts=(StaylineError,)
    ) as started:
        return await tasks.wait(started.task_id, on_step=on_step)


class AsyncTasks(Service):
    async def execute_task(self, task: str, **options: Unpack[TaskOptions]) -> ops.TaskInfo:
        """Starts it, and returns at once."""
        given = as_arguments(self._port, "execute_task", options, TaskOptions)
        return await self._port.ask(ops.Start, task=task, **given)

    async def run(
        self, task: str, *, on_step: OnStep | None = None, **options: Unpack[TaskOptions]
    ) -> ops.TaskInfo:
        """Starts it, and waits for its end. A failure is in the result. Cancelling ends it."""
        given = as_arguments(self._port, "execute_task", options, TaskOptions)
        return await run_task(self._port, ops.Start, on_step, task=task, **given)

    async def wait(self, task_id: str, *, on_step: OnStep | None = None) -> ops.TaskInfo:
        async for step in self.steps(task_id):
            await self._port.notify(on_step, step)
        return await self.get_task_status(task_id)

    async def steps(self, task_id: str) -> AsyncIterator[ops.TaskStep]:
        """From its first, as they happen, until it ends."""
        cursor = 0
        while True:
            progress = await self._port.ask_again_if_lost(
                ops.Read, task_id=task_id, after=cursor, wait=POLL_S
            )
            for step in progress.steps:
                yield step
            if progress.task.status != "running":
                return
            cursor = progress.cursor

    async def get_task_status(self, task_id: str) -> ops.TaskInfo:
        return await self._port.ask(ops.Status, task_id=task_id)

    async def terminate_task(self, task_id: str) -> ops.TaskInfo:
        """No further call is made. A command or a cell that is running is stopped."""
        return await self._port.ask(ops.Terminate, task_id=task_id)

    async def list(self) -> list[ops.TaskInfo]:
        return (await self._port.ask(ops.List)).tasks


class Tasks(Blocking[AsyncTasks]):
    execute_task = blocking(AsyncTasks.execute_task)
    run = blocking(AsyncTasks.run)
    wait = blocking(AsyncTasks.wait)
    get_task_status = blocking(AsyncTasks.get_task_status)
    terminate_task = blocking(AsyncTasks.terminate_task)

    def steps(self, task_id: str) -> Iterator[ops.TaskStep]:
        """From its first, as they happen, until it ends."""
        return self._iterate(self._twin.steps(task_id))

    list = blocking(AsyncTasks.list)
