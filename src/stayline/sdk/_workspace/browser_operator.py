"""The part of the browser that a model drives."""

from typing import Any, TypeVar, Unpack

from pydantic import BaseModel

from stayline.protocol.errors import ProviderError
from stayline.protocol.operations import browser_operator as ops
from stayline.protocol.operations.tasks import TaskInfo
from stayline.sdk._channel.blocking import Blocking, blocking
from stayline.sdk._workspace.port import Service
from stayline.sdk._workspace.tasks import ModelOptions, OnStep, Schema, as_arguments, run_task


class PageOptions(ModelOptions, total=False):
    tab: str


class ActOptions(PageOptions, total=False):
    max_steps: int
    vision: bool


class AsyncOperator(Service):
    async def act(
        self, instruction: str, *, on_step: OnStep | None = None, **options: Unpack[ActOptions]
    ) -> TaskInfo:
        """Has a model do this in the browser. If it fails, that is in the result."""
        given = as_arguments(self._port, "act", options, ActOptions)
        return await run_task(self._port, ops.Act, on_step, instruction=instruction, **given)

    async def observe(self, instruction: str, **options: Unpack[PageOptions]) -> list[ops.Observed]:
        """Has a model find elements, whose refs `click` and `type` take."""
        given = as_arguments(self._port, "observe", options, PageOptions)
        done: Any = (await self._answer(ops.Observe, instruction, given)).data
        return [ops.Observed.model_validate(found) for found in done["elements"]]

    async def extract(
        self, instruction: str, schema: Schema | None = None, **options: Unpack[PageOptions]
    ) -> Any:
        """Has a model read the page: into a pydantic model, into JSON of a schema, or as text."""
        given = as_arguments(self._port, "extract", options, PageOptions, schema)
        done = await self._answer(ops.Extract, instruction, given)
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            return schema.model_validate_json(done.result)
        return done.result if schema is None else done.data

    async def _answer(
        self, kind: type[ops.ByModel], instruction: str, given: dict[str, Any]
    ) -> TaskInfo:
        done = await run_task(self._port, kind, None, instruction=instruction, **given)
        if done.status != "finished":
            raise ProviderError(f"The model could not read the page. {done.result}")
        return done


Twin = TypeVar("Twin", bound=AsyncOperator)


class Operator(Blocking[Twin]):
    act = blocking(AsyncOperator.act)
    observe = blocking(AsyncOperator.observe)
    extract = blocking(AsyncOperator.extract)
