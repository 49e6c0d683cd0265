"""Where a rehearsal's session runs: where the agent's client says, or in memory on virtual time."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass
from functools import partial

from stayline.audio.pcm import Audio
from stayline.engine.build import WiredEngine
from stayline.engine.embed import load_config
from stayline.protocol import events
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.specs import SessionSpec
from stayline.sdk._agent.hooks import Hooks
from stayline.sdk._api.agent import Agent
from stayline.sdk._channel.embedded import EmbeddedChannel
from stayline.sdk._channel.loop_thread import SameLoop, backend_of
from stayline.sdk._session.build import new_session
from stayline.sdk._session.event_dispatch import EventDispatcher
from stayline.sdk._session.session import AsyncAgentSession
from stayline.store.database import Database
from stayline.store.sqlite import SqliteStore
from stayline.testing._rehearsal.clock import VirtualLoop
from stayline.testing._rehearsal.fake_providers import FakeProviders
from stayline.testing._rehearsal.speech import Speech, is_text, real_speech

# After some seconds of any sound made by formula, the detector decides that it is background.
_RESET_VAD_MS = 1_500


@dataclass(frozen=True, slots=True)
class Target:
    session: AsyncAgentSession
    """Not yet started."""
    voice: Callable[[Speech, str], Awaitable[Audio]]
    """The sound of the caller saying this, in a language."""
    cue: Callable[[str, Audio], None] = lambda text, audio: None
    """Called as the caller begins to say this."""
    skips_silence: bool = False
    """Whether the microphone sends nothing while the call is at rest, as many telephones do."""


@asynccontextmanager
async def real(agent: Agent, spec: SessionSpec) -> AsyncIterator[Target]:
    backend = backend_of(agent)
    async with backend.held():
        yield Target(new_session(backend, agent, spec, EventDispatcher(threaded=True)), real_speech)


@asynccontextmanager
async def virtual(agent: Agent, spec: SessionSpec) -> AsyncIterator[Target]:
    loop = asyncio.get_running_loop()
    assert isinstance(loop, VirtualLoop)
    own, backend = spec.agent, backend_of(agent)
    if backend.url and (own.extends or not (own.think or own.model)):
        raise InvalidRequest(
            "Virtual time runs in this process, so it cannot use the agents of the server at "
            f"{backend.url}. Pass real_audio=True, or give the agent an llm and no extends."
        )
    config = load_config(backend.config)
    if spec.workspace if "workspace" in spec.model_fields_set else config.resolve(own).workspace:
        raise InvalidRequest(
            "A workspace cannot run on virtual time. Pass real_audio=True, or workspace=False."
        )
    if "cards" not in config.mask.model_fields_set:  # So that a test can expect the right one.
        config = config.model_copy(update={"mask": config.mask.model_copy(update={"cards": False})})
    spec = spec.model_copy(update={"agent": own.model_copy(update={"workspace": None})})

    engine = WiredEngine(
        config,
        SqliteStore(Database(None)),
        secrets.token_bytes(32),
        fetches_models=True,
        make_catalog=partial(FakeProviders, loop=loop),
    )
    engine.clock.round_offset()
    fakes = engine.catalog
    assert isinstance(fakes, FakeProviders)

    async def voice(speech: Speech, language: str) -> Audio:
        if not is_text(speech):
            raise InvalidRequest(
                f"Nothing recognises {speech} on virtual time. Give text, or pass real_audio=True."
            )
        return fakes.babbler.speak(str(speech))

    def cue(text: str, audio: Audio) -> None:
        fakes.prompt_models(text)
        for at_ms in range(0, audio.duration_ms, _RESET_VAD_MS):
            loop.call_later(at_ms / 1000, engine.reset_vad)

    try:
        session = new_session(
            SameLoop(EmbeddedChannel(engine)), agent, spec, _WatchedDispatcher(loop)
        )
        yield Target(session, voice, cue, skips_silence=True)
    finally:
        fakes.restore_models()
        with loop.watching():
            await engine.close(stop_sessions=True)


class _WatchedDispatcher(EventDispatcher):
    """Tells the loop when tools and hooks run, since they may do real work."""

    def __init__(self, loop: VirtualLoop) -> None:
        super().__init__(threaded=True)
        self._loop = loop

    def user_code(self) -> AbstractContextManager[None]:
        return self._loop.watching()

    def publish(self, event: events.Event, hooks: Hooks) -> None:
        if isinstance(event, events.ToolStarted) and event.executor == "worker":
            self._loop.errands.add(event.call_id)  # An HTTP or MCP tool.
        elif isinstance(event, events.ToolFinished):
            self._loop.errands.discard(event.call_id)
        super().publish(event, hooks)
