"""Asks the models of one session's tasks for their next steps."""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from pydantic_core import from_json

from stayline.config.log import log
from stayline.core import State, effects, inputs, records
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.journal.vault import Vault
from stayline.engine.pipeline.fallback import FallbackChain, well_formed
from stayline.engine.pipeline.output_filter import FilteredLlm
from stayline.engine.session.agents import AgentRegistry
from stayline.engine.session.running_tools import RunningTools
from stayline.protocol.errors import InvalidRequest, ProviderError, StaylineError
from stayline.protocol.prompt import Image, Prompt, ToolCall
from stayline.protocol.specs import AgentSpec, ToolSpec
from stayline.providers._interfaces.stages import Think
from stayline.workspace.services import tools

_MAX_STEP_CHARS = 200_000
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


@dataclass(slots=True)
class _Model:
    llm: FallbackChain | None = None
    asking: asyncio.Task[None] | None = None
    images: list[Image] = field(default_factory=list)  # Of the latest call that gave any.


class TaskModels:
    def __init__(
        self,
        *,
        state: State,
        vault: Vault,
        feed: Callable[[inputs.Input], None],
        agents: AgentRegistry,
        running_tools: RunningTools,
        tasks: BackgroundTasks,
    ) -> None:
        self._state, self._vault, self._feed = state, vault, feed
        self._agents, self._running_tools, self._tasks = agents, running_tools, tasks
        self._models: dict[str, _Model] = {}

    def perform(self, effect: effects.AskTaskModel | effects.ReleaseTaskModel) -> None:
        if isinstance(effect, effects.ReleaseTaskModel):
            self._release(effect.task_id)
            self._cancel_calls_if_ended(effect.task_id)
        else:
            model = self._models.setdefault(effect.task_id, _Model())
            start = self._state.tasks[effect.task_id].start
            model.asking = self._tasks.spawn(self._ask(model, start, effect.prompt))

    def _cancel_calls_if_ended(self, task_id: str) -> None:
        task = self._state.tasks.get(task_id)
        for call_id, call in self._state.unsettled.items() if not task or task.end else ():
            if call.task_id == task_id and call.status in ("running", "unknown"):
                self._tasks.spawn(self._running_tools.cancel(call_id, call.runner))

    def saw(self, task_id: str, images: list[Image]) -> None:
        """They are for the next step alone, and are not stored."""
        if images and (model := self._models.get(task_id)):
            model.images = images

    def let_go(self) -> None:
        for task_id in list(self._models):
            self._release(task_id)

    def _release(self, task_id: str) -> None:
        if model := self._models.pop(task_id, None):
            if model.asking:
                model.asking.cancel()
            if model.llm:
                self._tasks.spawn(model.llm.close())

    async def _ask(self, model: _Model, start: records.TaskStarted, prompt: Prompt) -> None:
        prompt = replace(prompt, tools=(*map(spec_of, start.tools), *prompt.tools))
        images, model.images = tuple(model.images), []
        if images and start.vision:
            *earlier, last = prompt.messages
            prompt = replace(prompt, messages=(*earlier, replace(last, images=images)))
        try:
            if not model.llm:
                agent = self._vault.unseal(AgentSpec(text_only=True, think=start.think))
                entries = self._agents.catalog_for(self._state.spec).choose(agent)["think"]
                model.llm = FallbackChain(entries, self._feed, self._tasks)
                await model.llm.open(prompt)
            text, calls = await _whole_reply(model.llm, prompt)
            answer = inputs.TaskAnswered(start.task_id, text, calls)
            if start.output_schema is not None and not calls:
                answer = _checked(answer, start.output_schema)
        except Exception as error:
            if not isinstance(error, StaylineError):
                log.exception("A task's step failed", session=self._state.id)
            answer = inputs.TaskAnswered(start.task_id, error=str(error) or repr(error))
        model.asking = None
        self._feed(answer)


def spec_of(name: str) -> ToolSpec:
    tool = tools.describe(name)
    return ToolSpec(
        name=name,
        description=tool.description,
        parameters=tool.input_schema,
        executor="workspace",
        timeout=records.WORKSPACE_TOOL_MS / 1000,
    )


def validator_for(schema: dict[str, Any]) -> Any:
    """Its patterns run in linear time, as they run on the loop. A `$ref` is never fetched."""
    import jsonschema_rs

    def refuse(uri: str) -> NoReturn:
        raise LookupError("only references within the schema are followed")

    try:
        linear = jsonschema_rs.RegexOptions()
        return jsonschema_rs.validator_for(schema, retriever=refuse, pattern_options=linear)
    except Exception as error:  # The library's errors share no base.
        why = str(error).partition("\n")[0][:300]
        raise InvalidRequest(
            f"output_schema is not a JSON Schema that can be used: {why}"
        ) from None


async def _whole_reply(llm: FallbackChain, prompt: Prompt) -> tuple[str, tuple[ToolCall, ...]]:
    parts: list[str | ToolCall] = []

    def ask(provider: Think) -> AsyncGenerator[str | ToolCall, None]:
        parts.clear()  # Nobody has heard what an earlier provider began.
        return FilteredLlm(llm).think(provider, prompt, voiced=False)

    size = 0
    async with aclosing(llm.stream(ask)) as stream:
        async for part in stream:
            parts.append(part)
            size += len(part if isinstance(part, str) else part.name + part.arguments)
            if size > _MAX_STEP_CHARS:
                raise ProviderError(f"The model's reply passed {_MAX_STEP_CHARS} characters.")
    calls = (
        replace(part, name=well_formed(part.name), arguments=well_formed(part.arguments))
        for part in parts
        if isinstance(part, ToolCall)
    )
    return well_formed("".join(p for p in parts if isinstance(p, str))).strip(), tuple(calls)


def _checked(answer: inputs.TaskAnswered, schema: dict[str, Any]) -> inputs.TaskAnswered:
    """Models like to wrap JSON in a fence."""
    fenced = None if answer.text.startswith(("{", "[", '"')) else _FENCED.search(answer.text)
    text = fenced[1] if fenced else answer.text
    try:
        data = from_json(text, allow_inf_nan=False)
    except ValueError:
        return replace(answer, problem="That is not JSON. Reply with the JSON alone.")
    if error := next(validator_for(schema).iter_errors(data), None):
        where = ".".join(["$", *map(str, error.instance_path)])
        problem = f"That does not fit the schema, at {where}: {error.message[:300]}"
        return replace(answer, problem=problem)
    return replace(answer, text=text.strip())
