"""Runs a tool for a session, and gives it that session."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from stayline.protocol.commands import ToolResult
from stayline.protocol.events import ToolCallRequested
from stayline.protocol.phone import PhoneInfo
from stayline.sdk._agent.base import definition_of
from stayline.sdk._agent.tools import Injected
from stayline.sdk._session.session import AsyncAgentSession, lifecycle_of
from stayline.sdk._session.sync import AgentSession

if TYPE_CHECKING:
    import typing_extensions

    Session = typing_extensions.TypeVar(
        "Session", bound=AsyncAgentSession | AgentSession, default=AsyncAgentSession, covariant=True
    )
else:
    Session = TypeVar("Session", covariant=True)


@dataclass(frozen=True, slots=True)
class ToolContext(Injected, Generic[Session]):
    """Given to a tool that has a parameter of this type. The model never sees it.

    A sync tool gets the sync session. For a type checker, write `ToolContext[AgentSession]` there.
    """

    session: Session
    metadata: Mapping[str, Any]
    idempotency_key: str
    """Unique to this call. Pass it to the service that the tool changes."""
    workspace: Session | None = None
    """The same object, with its `fs`, `command` and so on, if it has a workspace. Else None."""
    phone: PhoneInfo | None = None
    """On a phone call: its `caller_number`, `own_number` and `direction`."""


async def run_tool(session: AsyncAgentSession, call: ToolCallRequested) -> ToolResult:
    lifecycle = lifecycle_of(session)
    function = definition_of(lifecycle.agent).functions.get(call.name)
    text, failed = f"{call.name} has been removed.", True
    if function and (info := lifecycle.info):
        given = session if function.is_async else AgentSession(session, asyncio.get_running_loop())
        workspace = given if info.workspace else None
        context = ToolContext(given, info.metadata, call.call_id, workspace, info.phone)
        discreet = bool(info.agent.get("sensitive"))
        text, failed = await function.run(
            call.arguments, context, session_id=info.id, discreet=discreet
        )
    return ToolResult(call_id=call.call_id, result=text, is_error=failed)
