"""Opens and closes what an agent needs: its providers, and the tools that the server runs."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from stayline.core import State, effects, inputs, next_prompt
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.journal.masking import Masker
from stayline.engine.pipeline.runner import Pipeline
from stayline.engine.session.agents import AgentRegistry
from stayline.net.outbound import Outbound
from stayline.protocol.errors import Unavailable
from stayline.protocol.specs import AgentSpec, ToolSpec
from stayline.tools.toolbox import Toolbox


class AgentResources:
    def __init__(
        self,
        *,
        state: State,
        masker: Masker,
        feed: Callable[[inputs.Input], None],
        pipeline: Pipeline,
        agents: AgentRegistry,
        outbound: Outbound,
        tasks: BackgroundTasks,
    ) -> None:
        self.changing = asyncio.Lock()  # Hold it to open or close.
        self._state, self._feed, self._pipeline = state, feed, pipeline
        self._agents, self._outbound, self._tasks = agents, outbound, tasks
        self._toolbox: Toolbox | None = None
        self._masker, self._abandoned = masker, False

    async def open(self, agent: AgentSpec, in_workspace: list[ToolSpec]) -> inputs.ResponderOpened:
        """`agent` is unsealed. If this fails, what was open before stays in use."""
        if self._abandoned:
            raise Unavailable("The session has been let go. Try again.")
        state = self._state
        toolbox = Toolbox(self._outbound, agent, state.spec.variables, state.id, self._masker.text)
        try:
            found = await toolbox.open(
                lambda *warning: self._feed(inputs.Warned(*warning)), self._toolbox
            )
            taken = {tool.name for tool in (*agent.tools, *found)}
            found += [tool for tool in in_workspace if tool.name not in taken]
            if hidden := [tool.name for tool in in_workspace if tool.name in taken]:
                message = f"The agent's own {', '.join(hidden)} is used, and not the workspace's."
                self._feed(inputs.Warned("tool_name_taken", message))
            spec = state.spec.model_copy(update={"agent": agent})
            prompt = next_prompt(replace(state, spec=spec, found_tools=found))
            opened = await self._pipeline.open(agent, prompt, self._agents.catalog_for(spec))
        except BaseException:
            self._tasks.spawn(toolbox.close())
            raise
        self._replace(toolbox)
        return replace(opened, found_tools=[tool.model_dump(mode="json") for tool in found])

    async def close(self) -> None:
        async with self.changing:
            self._replace(None)
            await self._pipeline.close()

    def abandon(self) -> None:
        self._abandoned = True
        self._tasks.spawn(self.close())

    def toolbox_for(self, call: effects.RunTool) -> Toolbox | None:
        runs = call.executor == "worker" and self._toolbox and self._toolbox.runs(call.name)
        return self._toolbox if runs else None

    def _replace(self, toolbox: Toolbox | None) -> None:
        if self._toolbox:
            self._tasks.spawn(self._toolbox.close())  # Its running calls may finish.
        self._toolbox = toolbox
