"""AgentBay's tools. Each module here is one service's, and both routes end in `run`."""

import json
from functools import cache

from stayline.protocol.base import did_you_mean
from stayline.protocol.errors import NotFound, StaylineError
from stayline.server.dialects.agentbay.calls import (
    Action,
    Call,
    Json,
    action,
    unsupported,
    validating,
)
from stayline.server.dialects.agentbay.tools import browser, code, computer, files, system, tasks
from stayline.server.dialects.agentbay.tools.table import TOOLS, Failure

__all__ = ["browser", "code", "computer", "files", "listed", "run", "system", "tasks"]


@cache
def listed() -> str:
    """What the client needs to call them."""
    return json.dumps([{"name": name, "server": tool.server} for name, tool in TOOLS.items()])


@cache
def _described() -> str:
    return json.dumps(
        [
            {
                "name": name,
                "server": tool.server,
                "description": tool.description,
                "inputSchema": tool.arguments.model_json_schema(),
            }
            for name, tool in TOOLS.items()
        ]
    )


async def run(call: Call, name: str, arguments: Json) -> Json:
    try:
        if not (tool := TOOLS.get(name)):
            raise NotFound(f"There is no tool {name}. {did_you_mean(name, TOOLS)}")
        with validating():
            result = await tool.function(call, **vars(tool.arguments.model_validate(arguments)))
    except StaylineError as error:
        return _reply(str(error), failed=True)
    if isinstance(result, str | None):
        return _reply("Done." if result is None else result, failed=False)
    return _reply(json.dumps(result), failed=isinstance(result, Failure))


def _reply(text: str, *, failed: bool) -> Json:
    return {"isError": failed, "content": [{"type": "text", "text": text}]}


@action("ListMcpTools")
async def list_tools(asked: Action) -> str:
    return _described()


@action("CallMcpTool")
async def call_tool(asked: Action) -> Json:
    if not asked.session_id:
        raise unsupported("auto_gen_session", "Create a session first.")
    return await run(asked, asked.text("Name"), asked.parsed("Args"))
