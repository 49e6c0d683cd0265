"""Where sessions run."""

import os
from pathlib import Path
from typing import Self, Unpack

from stayline.protocol.errors import InvalidRequest
from stayline.protocol.specs import SessionSpec
from stayline.sdk._agent.settings import WorkspaceSessionOptions
from stayline.sdk._api.agent import Agent
from stayline.sdk._api.calls import AsyncCalls, Calls
from stayline.sdk._api.sessions import AsyncSessions, Sessions
from stayline.sdk._channel import check_url
from stayline.sdk._channel.client import Client, embedded_backend, remote_backend
from stayline.sdk._checked import checked, refuse_unknown
from stayline.sdk._session.build import new_session
from stayline.sdk._session.event_dispatch import EventDispatcher
from stayline.sdk._session.session import AsyncAgentSession
from stayline.sdk._session.sync import AgentSession
from stayline.sdk._workspace.context import AsyncContexts, Contexts
from stayline.sdk._workspace.port import Port


class Stayline(Client):
    """With a `url`, a server. With none, an engine in this process, where you are the operator.

    `api_key` defaults to $STAYLINE_API_KEY. `config` and `data` are the embedded engine's config
    file and data folder. A lost connection to a server is tried again for
    `reconnect_timeout` seconds. A client holds no thread or socket while no session is using it.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        config: str | Path | None = None,
        data: str | Path | None = None,
        reconnect_timeout: float = 120,
    ) -> None:
        if url and (config or data):
            raise InvalidRequest(
                "config and data are for an embedded client: a server has its own."
            )
        if api_key and not url:
            raise InvalidRequest(
                'api_key is for a server: Stayline("http://HOST:8470", api_key=...)'
            )
        key = api_key or os.environ.get("STAYLINE_API_KEY")
        super().__init__(
            remote_backend(check_url(url), key, reconnect_timeout)
            if url
            else embedded_backend(config, data)
        )

    def __repr__(self) -> str:
        return f"Stayline({self._backend.url!r})" if self._backend.url else "Stayline()"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def sessions(self) -> Sessions:
        return Sessions(self.async_sessions)

    @property
    def async_sessions(self) -> AsyncSessions:
        return AsyncSessions(self._backend)

    @property
    def calls(self) -> Calls:
        return Calls(self.async_calls)

    @property
    def async_calls(self) -> AsyncCalls:
        return AsyncCalls(self._backend)

    @property
    def contexts(self) -> Contexts:
        return Contexts(self.async_contexts)

    @property
    def async_contexts(self) -> AsyncContexts:
        return AsyncContexts(Port(self._backend))

    def create_session(self, **options: Unpack[WorkspaceSessionOptions]) -> AgentSession:
        """A workspace with no agent. It starts with `with`, `start` or its first use."""
        return AgentSession(self._session(options, threaded=True))

    def create_async_session(self, **options: Unpack[WorkspaceSessionOptions]) -> AsyncAgentSession:
        return self._session(options, threaded=False)

    def _session(self, options: WorkspaceSessionOptions, *, threaded: bool) -> AsyncAgentSession:
        refuse_unknown("create_session", options, WorkspaceSessionOptions)
        given = {name: value for name, value in options.items() if value is not None}
        with checked("create_session"):
            spec = SessionSpec.model_validate({"workspace": True, **given, "agent": None})
        return new_session(self._backend, Agent(self), spec, EventDispatcher(threaded=threaded))

    def close(self) -> None:
        """Stops embedded sessions, and lets go of a server's. This also happens at exit."""
        self._backend.close()
