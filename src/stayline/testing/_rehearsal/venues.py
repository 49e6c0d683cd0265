"""Where a rehearsal's session runs: where the agent's client says, or in memory on virtual time."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from stayline.audio.pcm import Audio
from stayline.engine.embed import load_config
from stayline.engine.engine import Engine
from stayline.protocol import commands, events
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.specs import SessionSpec
from stayline.sdk._agent import Agent
from stayline.sdk._backend import Backend, SameLoop
from stayline.sdk._embedded import EmbeddedChannel
from stayline.sdk._hooks import HookRegistry
from stayline.sdk._listeners import Handler, Listeners
from stayline.sdk._session import AsyncAgentSession
from stayline.store.database import Database
from stayline.store.sqlite import SqliteStore
from stayline.testing._rehearsal.clock import VirtualLoop
from stayline.testing._rehearsal.speech import Speech, is_text, real_speech
from stayline.testing._rehearsal.understudies import Understudies

# After some seconds of any sound made by formula, the detector decides that it is background.
_FRESH_EARS_MS = 1_500


@dataclass(frozen=True, slots=True)
class Venue:
    session: AsyncAgentSession
    """Not yet started."""
    voice: Callable[[Speech, str], Awaitable[Audio]]
    """The sound of the caller saying this, in a language."""
    cue: Callable[[str, Audio], None] = lambda text, audio: None
    """Called as the caller begins to say this."""
    skips_silence: bool = False
    """Whether the microphone sends nothing while the call is at rest, as many telephones do."""


@asynccontextmanager
async def real(agent: Agent, spec: SessionSpec) -> AsyncIterator[Venue]:
    backend = agent._client._backend
    async with backend.held():
        yield Venue(AsyncAgentSession(backend, agent, spec, Listeners(threaded=True)), real_speech)


@asynccontextmanager
async def virtual(agent: Agent, spec: SessionSpec) -> AsyncIterator[Venue]:
    loop = asyncio.get_running_loop()
    assert isinstance(loop, VirtualLoop)
    own = spec.agent
    if agent._client._url and (own.extends or not (own.think or own.model)):
        raise InvalidRequest(
            "Virtual time runs in this process, so it cannot use the agents of the server at "
            f"{agent._client._url}. Pass real_audio=True, or give the agent an llm and no extends."
        )
    config = load_config(agent._client._config)
    if spec.workspace if "workspace" in spec.model_fields_set else config.resolve(own).workspace:
        raise InvalidRequest(
            "A workspace cannot run on virtual time. Pass real_audio=True, or workspace=False."
        )
    if "cards" not in config.mask.model_fields_set:  # So that a test can expect the right one.
        config = config.model_copy(update={"mask": config.mask.model_copy(update={"cards": False})})
    spec = spec.model_copy(update={"agent": own.model_copy(update={"workspace": None})})

    engine = Engine(
        config, SqliteStore(Database(None)), secrets.token_bytes(32), fetches_models=True
    )
    engine.clock._offset = round(engine.clock._offset)  # Or timers would fall differently each run.
    engine.catalog = engine._runtime.catalog = cast = Understudies(config, engine.outbound, loop)

    async def voice(speech: Speech, language: str) -> Audio:
        if not is_text(speech):
            raise InvalidRequest(
                f"Nothing recognises {speech} on virtual time. Give text, or pass real_audio=True."
            )
        return cast.babbler.speak(str(speech))

    def cue(text: str, audio: Audio) -> None:
        cast.prompt_models(text)
        for at_ms in range(0, audio.duration_ms, _FRESH_EARS_MS):
            loop.call_later(at_ms / 1000, freshen_ears)

    def freshen_ears() -> None:
        for running in engine._owned:
            if audio_input := running.pipeline.audio_input:
                audio_input.stream.forget()

    try:
        session = _WatchedSession(SameLoop(EmbeddedChannel(engine)), agent, spec, loop)
        yield Venue(session, voice, cue, skips_silence=True)
    finally:
        cast.restore_models()
        with loop.watching():
            await engine.close(stop_sessions=True)


class _WatchedSession(AsyncAgentSession):
    """Tells the loop when tools and hooks run, since they may do real work."""

    def __init__(
        self, backend: Backend, agent: Agent, spec: SessionSpec, loop: VirtualLoop
    ) -> None:
        super().__init__(backend, agent, spec, _WatchedListeners(loop))
        self._loop = loop

    async def start(self) -> str:
        with self._loop.watching():
            return await super().start()

    async def _run_tool(self, call: events.ToolCallRequested) -> commands.ToolResult:
        with self._loop.watching():
            return await super()._run_tool(call)


class _WatchedListeners(Listeners):
    def __init__(self, loop: VirtualLoop) -> None:
        super().__init__(threaded=True)
        self._loop = loop

    def publish(self, event: events.Event, hooks: HookRegistry) -> None:
        if isinstance(event, events.ToolStarted) and event.executor == "worker":
            self._loop.errands.add(event.call_id)  # An HTTP or MCP tool.
        elif isinstance(event, events.ToolFinished):
            self._loop.errands.discard(event.call_id)
        super().publish(event, hooks)

    async def _call(self, handlers: list[Handler], value: object) -> None:
        with self._loop.watching():
            await super()._call(handlers, value)
