"""An agent, and the ways to start a session of it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Unpack

from stayline.protocol.errors import InvalidRequest, StaylineError
from stayline.sdk._agent.base import BaseAgent
from stayline.sdk._agent.definition import Definition
from stayline.sdk._agent.settings import SessionOptions, Settings
from stayline.sdk._channel.client import Client, embedded_backend
from stayline.sdk._channel.loop_thread import Backend, backend_of
from stayline.sdk._checked import refuse_unknown
from stayline.sdk._session.build import new_session
from stayline.sdk._session.event_dispatch import EventDispatcher
from stayline.sdk._session.session import AsyncAgentSession, lifecycle_of
from stayline.sdk._session.sync import AgentSession

if TYPE_CHECKING:
    from stayline.sdk._session.caller import Input, Output


class Agent(BaseAgent):
    """Immutable: each `with_` method returns a new agent. What is left out is the server's default.

    With no `client`, sessions run embedded. `name` is what the agent answers to under `--app`.
    """

    __slots__ = ("_backend",)

    def __init__(
        self,
        client: Client | None = None,
        *,
        name: str | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        refuse_unknown("Agent", settings, Settings)
        if not isinstance(client, Client | None):
            raise InvalidRequest("Agent's client must be a Stayline(). Pass the rest by keyword.")
        super().__init__(name, Definition(settings))
        self._backend: Backend = backend_of(client) if client else embedded_backend()

    def create_session(self, **options: Unpack[SessionOptions]) -> AgentSession:
        """Nothing is stored or started until `start`."""
        return AgentSession(self._session(options, threaded=True))

    def create_async_session(self, **options: Unpack[SessionOptions]) -> AsyncAgentSession:
        return self._session(options, threaded=False)

    async def run(
        self,
        inputs: Sequence["Input"] = (),
        outputs: Sequence["Output"] = (),
        *,
        session_id: str | None = None,
        **options: Unpack[SessionOptions],
    ) -> None:
        """Holds a conversation until the inputs end, the session stops, or this is cancelled."""
        from stayline.sdk._session.caller import LocalCaller  # It loads numpy.

        caller = LocalCaller(inputs, outputs)
        if session_id and (fixed := options.keys() - {"language", "text_only"}):
            raise InvalidRequest(
                f"{min(fixed)} cannot be given with session_id: the session has its own."
            )
        if caller.text_only:
            options = {"text_only": True, **options}
        session = self.create_async_session(**options)
        lifecycle = lifecycle_of(session)
        self._last_run = (session_id, [])
        async with self._backend.held(), caller.opened():
            try:
                if session_id:
                    await lifecycle.go_on_with(session_id)
                after = lifecycle.last_seq
                if not lifecycle.connection:
                    await session.start()
                elif session.status == "paused":
                    await session.resume()
                self._last_run = (session.id, [])
                await caller.join(lifecycle, session.think, after)
            finally:
                if session.id:
                    with suppress(StaylineError):  # What ended the run matters more.
                        await session.stop()
                        self._last_run = (session.id, await session.get_history())

    def _session(self, options: SessionOptions, *, threaded: bool) -> AsyncAgentSession:
        spec = self._definition.session_spec(options)
        return new_session(self._backend, self, spec, EventDispatcher(threaded=threaded))
