"""A project's sessions, whoever made them."""

from stayline.sdk._agent.base import BaseAgent
from stayline.sdk._api.agent import Agent
from stayline.sdk._channel.blocking import Blocking, blocking
from stayline.sdk._channel.loop_thread import Backend
from stayline.sdk._session.build import existing_session
from stayline.sdk._session.raw import SessionDirectory
from stayline.sdk._session.session import AsyncAgentSession
from stayline.sdk._session.sync import AgentSession


class AsyncSessions(SessionDirectory):
    """The project's sessions, whoever made them."""

    async def attach(self, session_id: str, agent: BaseAgent | None = None) -> AsyncAgentSession:
        """An object for a session that exists. Give `agent` to run its tools and hooks here."""
        return await _attach(self._backend, session_id, agent, threaded=False)


class Sessions(Blocking[AsyncSessions]):
    """The project's sessions, whoever made them."""

    get = blocking(AsyncSessions.get)
    export = blocking(AsyncSessions.export)
    recording = blocking(AsyncSessions.recording)
    list = blocking(AsyncSessions.list)
    delete = blocking(AsyncSessions.delete)

    def attach(self, session_id: str, agent: BaseAgent | None = None) -> AgentSession:
        """An object for a session that exists. Give `agent` to run its tools and hooks here."""
        return AgentSession(self._wait(_attach(self._backend, session_id, agent, threaded=True)))


async def _attach(
    backend: Backend, session_id: str, agent: BaseAgent | None, *, threaded: bool
) -> AsyncAgentSession:
    async with backend.held():
        info = await backend.call(lambda channel: channel.info(session_id))
        agent = agent or Agent(instructions=str(info.agent.get("instructions", "")))
        return await existing_session(backend, agent, info, threaded=threaded)
