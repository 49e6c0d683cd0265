"""Where operations on tasks are answered: at their session's owner, and not in the workspace."""

import asyncio
import json
import secrets
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, cast

from stayline.core import State, Task, inputs, records
from stayline.engine.base import peer_messages as messages
from stayline.engine.base.peers import Exchange, Peers
from stayline.engine.base.slices import map_in_slices
from stayline.engine.cluster.routing import Router
from stayline.engine.journal import views
from stayline.engine.journal.masking import Masker
from stayline.engine.journal.reader import Reader
from stayline.engine.session.agents import AgentRegistry
from stayline.engine.session.runner import Session
from stayline.engine.session.task_models import validator_for
from stayline.protocol.errors import InvalidRequest, NotFound, Unsupported
from stayline.protocol.operations import tasks as ops
from stayline.protocol.operations.base import Operation, R, Result
from stayline.protocol.principal import Principal
from stayline.protocol.specs import AgentSpec
from stayline.providers._interfaces.stages import Think
from stayline.workspace.services import tools


class TaskApi:
    def __init__(
        self, *, router: Router, agents: AgentRegistry, reader: Reader, peers: Peers
    ) -> None:
        self._router, self._agents, self._reader, self._peers = router, agents, reader, peers
        peers.on(messages.CallTask, self._on_task)

    async def call(
        self, who: Principal, session_id: str, operation: Operation[R], material: str = ""
    ) -> R:
        """A new task's model is given `material` to work from."""
        new_id = f"task_{secrets.token_hex(8)}"  # The same for each attempt, so it starts once.

        async def here(session: Session) -> R:
            return cast(R, await self._answer(session, who, operation, new_id, material))

        async def there(owner: str) -> R:
            request = messages.CallTask(
                who=who,
                session_id=session_id,
                operation=messages.SentOperation.of(operation),
                new_task_id=new_id,
                material=material,
            )
            return (await self._peers.ask(owner, request)).result_of(operation)

        return await self._router.route(who.project, session_id, here, there)

    async def _on_task(self, request: messages.CallTask, exchange: Exchange) -> messages.Returned:
        who, asked = request.who, request.operation.parsed()
        with (session := await self._router.ours(who.project, request.session_id)).held():
            result = await self._answer(session, who, asked, request.new_task_id, request.material)
        return messages.Returned.of(result)

    async def _answer(
        self, session: Session, who: Principal, asked: Operation[Any], new_id: str, material: str
    ) -> Result:
        result: Result
        match asked:
            case ops.Delegate():
                start = ops.Start(task=asked.task, report=session.state.spec.conversation)
                started = await self._answer(session, who, start, new_id, material)
                result = ops.Delegated(**dict(started))
            case ops.Start():
                record = await self._planned(session, who, asked, new_id, material)
                session.obey(inputs.StartTask(new_id, record))
                result = _info(session.state.tasks[new_id], session.masker)
            case ops.Terminate():
                if not (task := await self._find(session, asked.task_id)).end:
                    session.obey(inputs.TerminateTask(new_id, asked.task_id))
                result = _info(task, session.masker)
            case ops.Status():
                result = _info(await self._find(session, asked.task_id), session.masker)
            case ops.Read():
                result = await self._read(session, asked)
            case _:
                tasks = (await self._whole(session)).tasks.values()
                result = ops.TaskList(tasks=[_info(task, session.masker) for task in tasks])
        await session.stored()
        return result

    async def _planned(
        self, session: Session, who: Principal, asked: ops.Start, task_id: str, material: str
    ) -> records.TaskStarted:
        agents, state = self._agents, session.state
        if not state.spec.workspace:
            raise InvalidRequest("This session has no workspace. Make one with workspace=True.")
        if asked.report and not state.spec.conversation:
            raise InvalidRequest("report needs a session with an agent. Leave it out.")
        usual = state.spec.workspace.tasks
        given = {name: getattr(asked, name) for name in type(usual).model_fields}
        settings = usual.model_copy(update={k: v for k, v in given.items() if v is not None})

        agents.check(AgentSpec(think=asked.think), who)
        if asked.think and asked.agent:
            raise InvalidRequest("Give a task its own model or an agent's, and not both.")
        named = agents.resolve(AgentSpec(extends=settings.agent))
        think = asked.think or ([] if settings.agent else session.vault.unseal(state.agent.think))
        think = think or named.think
        # A named agent's rules hold beside the session's own.
        rules = named if settings.agent or not state.spec.conversation else AgentSpec()
        agent = AgentSpec(text_only=True, think=think)
        for entry in agents.catalog_for(state.spec).choose(agent)["think"]:
            if settings.vision and not cast(Think, entry.provider).sees:
                name = entry.info.provider
                raise Unsupported(f"vision: the {name} provider takes no images. Leave it out.")
        if not state.caller_connected:  # Nothing is downloaded in mid-call.
            await agents.fetch_models(agent)
        if asked.output_schema is not None:
            validator_for(asked.output_schema)
        return records.TaskStarted(
            task_id=task_id,
            task=asked.task,
            material=material,
            think=session.vault.seal(agent).model_dump(mode="json", context="reveal")["think"],
            tools=tools.for_tasks(settings.tools),
            max_steps=settings.max_steps,
            timeout_ms=round(settings.timeout * 1000),
            vision=settings.vision,
            output_schema=asked.output_schema,
            report=asked.report,
            require_approval=rules.require_approval,
            sensitive=rules.sensitive,
        )

    async def _read(self, session: Session, asked: ops.Read) -> ops.TaskProgress:
        task = await self._find(session, asked.task_id)
        with suppress(TimeoutError):
            async with asyncio.timeout(asked.wait):
                await session.stored(lambda: bool(task.end) or task.progress > asked.after)
        steps, info = list(_steps(task)), _info(task, session.masker)
        mask = partial(_masked, session.masker)
        shown = await map_in_slices(mask, steps[asked.after :], lambda step: len(step.text))
        return ops.TaskProgress(task=info, steps=shown, cursor=len(steps))

    async def _find(self, session: Session, task_id: str) -> Task:
        task = session.state.tasks.get(task_id) or (await self._whole(session)).tasks.get(task_id)
        if not task:
            raise NotFound(f"There is no task '{task_id}' in this session.")
        return task

    async def _whole(self, session: Session) -> State:
        """A live session keeps only its latest tasks in memory."""
        await session.stored()
        reader, claim = self._reader, session.claim
        return (await reader.load(claim.project, claim.session_id, every_task=True)).state


def _info(task: Task, masker: Masker) -> ops.TaskInfo:
    """Its result is for the program that asked, as a command's output is, and so is not masked."""
    start, end = task.start, task.end
    parsed = end and end.status == "finished" and start.output_schema is not None
    latest = task.latest_call and views.masked_use(task.latest_call.use(), masker)
    return ops.TaskInfo(
        task_id=start.task_id,
        task=masker.text(start.task),
        status=end.status if end else "running",
        result=end.result if end else "",
        data=json.loads(end.result) if end and parsed else None,
        steps=task.steps,
        action=f"{latest.name} {latest.arguments}"[:300] if latest else "",
        started_at_ms=task.started_at_ms,
        ended_at_ms=task.ended_at_ms,
    )


def _masked(masker: Masker, step: ops.TaskStep) -> ops.TaskStep:
    tool = step.tool and views.masked_use(step.tool, masker)
    return step.model_copy(update={"text": masker.tool_text(step.text), "tool": tool})


def _steps(task: Task) -> Iterator[ops.TaskStep]:
    """It only ever grows at its end, so a count is a cursor."""
    for entry in task.entries:
        if entry.role == "assistant" and entry.content:
            yield ops.TaskStep(kind="text", step=entry.turn, text=entry.content)
        for call in entry.calls:
            yield ops.TaskStep(kind="tool_call", step=entry.turn, tool=call.use())
            if call.has_ended:
                yield ops.TaskStep(
                    kind="tool_result", step=entry.turn, text=call.shown_result, tool=call.use()
                )
