"""Puts a session object together."""

from stayline.protocol.specs import SessionSpec
from stayline.protocol.views import SessionInfo
from stayline.sdk._agent.base import BaseAgent
from stayline.sdk._channel.loop_thread import Backend
from stayline.sdk._session.event_dispatch import EventDispatcher
from stayline.sdk._session.lifecycle import SessionLifecycle
from stayline.sdk._session.session import AsyncAgentSession, lifecycle_of
from stayline.sdk._session.tool_context import run_tool


def new_session(
    backend: Backend, agent: BaseAgent, spec: SessionSpec, dispatcher: EventDispatcher
) -> AsyncAgentSession:
    session: AsyncAgentSession = AsyncAgentSession(
        SessionLifecycle(backend, agent, spec, dispatcher, lambda call: run_tool(session, call))
    )
    return session


async def existing_session(
    backend: Backend,
    agent: BaseAgent,
    info: SessionInfo,
    *,
    threaded: bool,
    as_worker: bool = False,
) -> AsyncAgentSession:
    session = new_session(backend, agent, SessionSpec(), EventDispatcher(threaded=threaded))
    await lifecycle_of(session).take_up(info, as_worker=as_worker)
    return session
