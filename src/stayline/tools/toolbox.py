"""The tools that the server runs for one session: HTTP requests, and those of MCP servers."""

import asyncio
import importlib
import re
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from stayline.config.log import log
from stayline.net.outbound import Outbound
from stayline.protocol.errors import Unavailable
from stayline.protocol.specs import AgentSpec, HttpCall, ToolSpec
from stayline.protocol.tool_results import FAILED
from stayline.protocol.views import ToolOutcome
from stayline.tools import http
from stayline.tools.outcomes import Result, cause, not_run, unknown
from stayline.tools.redaction import Redactor
from stayline.tools.templates import Values
from stayline.tools.threads import in_thread

if TYPE_CHECKING:
    from mcp.types import Tool

    from stayline.tools.mcp_server import Connected

Warn = Callable[[str, str], None]
Runner = Callable[[Mapping[str, Any], str], Awaitable[Result]]

LATE_S = 60  # How long past its timeout a call's real result is still waited for.
CLOSE_S = 120  # An update closes the toolbox too, and must not cut a slow call short.
_MAX_TOOLS = 128


class Toolbox:
    def __init__(
        self,
        outbound: Outbound,
        agent: AgentSpec,
        variables: Mapping[str, object],
        session_id: str = "",
        mask: Callable[[str], str] = str,
    ) -> None:
        self._log, self._mask = log.bind(session=session_id), mask
        self._outbound, self._agent, self._variables = outbound, agent, variables
        self._redact = Redactor(agent, Values(variables))
        self._tools: dict[str, tuple[ToolSpec, Runner]] = {
            tool.name: (tool, partial(self._request, tool.http))
            for tool in agent.tools
            if tool.http
        }
        self._servers: list[Connected] = []
        self._running: set[asyncio.Task[Result]] = set()
        self._closed = False

    async def open(self, warn: Warn, before: "Toolbox | None" = None) -> list[ToolSpec]:
        """Connects the MCP servers, and returns their tools. `warn` takes a code and a message.

        A server that `before` has, with the same settings, keeps its connection and so its state.
        """
        if not self._agent.mcp_servers:
            return []
        module = await in_thread(partial(importlib.import_module, "stayline.tools.mcp_server"))
        if self._closed:
            return []
        values, had = Values(self._variables), before._servers if before else []
        for wanted in self._agent.mcp_servers:
            kept = next((server.shared() for server in had if server.spec == wanted), None)
            self._servers.append(kept or module.Connected(self._outbound, wanted, values))
        servers = self._servers
        listings = await asyncio.gather(*(self._list(server, warn) for server in servers))
        taken, found = {tool.name for tool in self._agent.tools}, []
        for server, tools in zip(servers, listings, strict=True):
            left_out = []
            for tool in tools:
                spec = self._spec(tool, server.spec.timeout)
                if spec.name in taken or len(taken) >= _MAX_TOOLS:
                    left_out.append(spec.name)
                    continue
                taken.add(spec.name)
                found.append(spec)
                self._tools[spec.name] = spec, partial(server.call, tool.name)
            if left_out:
                warn(
                    "mcp_tools_left_out",
                    f"These tools of the MCP server '{server.spec.name}' are left out: "
                    f"{', '.join(left_out[:20])}. An agent has one tool of each name, and "
                    f"{_MAX_TOOLS} in all. Choose among them with allowed_tools.",
                )
        return found

    def runs(self, name: str) -> bool:
        return name in self._tools

    async def run(
        self, name: str, arguments: Mapping[str, Any], call_id: str
    ) -> tuple[ToolOutcome, str]:
        """This never raises, and never repeats a request that may have been taken."""
        if self._closed or name not in self._tools:
            return not_run("it is no longer available")
        task = asyncio.create_task(self._run(name, arguments, call_id))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        await asyncio.wait([task])
        if task.cancelled():
            return unknown("the session ended before the tool answered")
        outcome, text = task.result()
        return outcome, self._redact(text, failure=outcome != "ok")

    async def close(self) -> None:
        """Waits for running calls, unless cancelled, then ends every connection and process."""
        self._closed = True
        try:
            if self._running:
                await asyncio.wait(self._running, timeout=CLOSE_S)
        finally:
            for task in self._running:
                task.cancel()
            closing, self._servers = [server.close() for server in self._servers], []
            await asyncio.shield(asyncio.gather(*self._running, *closing, return_exceptions=True))

    async def _run(self, name: str, arguments: Mapping[str, Any], call_id: str) -> Result:
        spec, runner = self._tools[name]
        required = spec.parameters.get("required")
        for each in required if isinstance(required, list) else []:
            if isinstance(each, str) and each not in arguments:
                return not_run(f"the argument '{each}' is required")
        try:
            async with asyncio.timeout(spec.timeout + LATE_S):
                return await runner(arguments, call_id)
        except TimeoutError:
            return unknown("the tool never answered")
        except http.Crashed as error:
            discreet = spec.sensitive or self._agent.sensitive
            told = {} if discreet else {"answer": self._mask(str(error))}
            self._log.warning(f"The server of the tool {name} answered 500", **told)
            return "error", f"HTTP 500. {FAILED}"
        except Exception as error:
            self._log.warning(f"The tool {name} failed: {cause(error)}")
            return unknown(f"the call failed ({cause(error)})")

    async def _request(self, call: HttpCall, arguments: Mapping[str, Any], call_id: str) -> Result:
        values = Values(self._variables, arguments, call_id)
        return await http.call(self._outbound, call, values, self._redact)

    async def _list(self, server: "Connected", warn: Warn) -> "list[Tool]":
        name, allowed = server.spec.name, server.spec.allowed_tools
        try:
            tools = await server.tools()
        except Unavailable as error:
            reason = self._redact(str(error), failure=True).rstrip(".")
            warn("mcp_unavailable", f"The MCP server '{name}' gives no tools: {reason}.")
            return []
        if allowed is None:
            return tools
        if missing := sorted(set(allowed) - {tool.name for tool in tools}):
            warn("mcp_tools_missing", f"The MCP server '{name}' has no {', '.join(missing)}.")
        return [tool for tool in tools if tool.name in allowed]

    def _spec(self, tool: "Tool", timeout: float) -> ToolSpec:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", tool.name)
        return ToolSpec(
            name=(name if re.match(r"[A-Za-z_]", name) else f"_{name}")[:64],
            description=self._redact(tool.description or tool.title or ""),
            parameters={"type": "object", "properties": {}, **tool.input_schema},
            executor="worker",
            timeout=timeout,
        )
