"""The real engine, voice detector and SQLite, on virtual time."""

import asyncio
import sys
import types

import pytest

from stayline.audio import silero
from stayline.audio.pcm import Audio
from stayline.config.settings import Config
from stayline.engine.build import WiredEngine
from stayline.engine.media.turn_scorer import TurnScorer
from stayline.protocol import commands
from stayline.protocol.specs import SessionSpec
from stayline.sdk._channel.embedded import EmbeddedChannel
from stayline.store.database import Database
from stayline.store.sqlite import SqliteStore
from stayline.testing import ScriptedListen, ScriptedSpeak, ScriptedThink, SimulatedCaller

SECRET = b"a secret for tests only"


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "engine":
            item.add_marker(pytest.mark.looptime)


@pytest.fixture(autouse=True)
def smart_turn(monkeypatch):
    """Its thread cannot keep to virtual time. It gives `score`, and keeps what it `heard`."""
    model = types.SimpleNamespace(score=0.5, heard=[])

    async def score(_, pcm, sample_rate):
        model.heard.append(Audio(pcm, sample_rate))
        await asyncio.sleep(0.06)
        return model.score

    monkeypatch.setattr(TurnScorer, "score", score)
    monkeypatch.setattr(TurnScorer, "prepare", lambda _: None)
    return model


class Rig:
    def __init__(self, providers):
        self.database = Database(None)
        self._providers, self._engines = providers, []
        self.new_engine()

    def new_engine(self, config=None, **options):
        """Another worker on the same store. Later calls go to it."""
        self.engine = WiredEngine(config or Config(), SqliteStore(self.database), SECRET, **options)
        if self._engines:  # Or each would tell virtual time from a different start.
            vars(self.engine.clock).update(vars(self._engines[0].clock))
        self.channel = EmbeddedChannel(self.engine)
        self._engines.append(self.engine)
        return self.engine

    def spec(self, provider):
        name = f"p{id(provider)}"
        setattr(self._providers, name, lambda **_: provider)
        return {"provider": f"{self._providers.__name__}:{name}"}

    async def start(self, *, session=None, **agent):
        """A running session. Stages may be provider objects, or lists of them."""
        if "model" not in agent:
            stages = {
                "listen": ScriptedListen(),
                "think": ScriptedThink(),
                "speak": ScriptedSpeak(),
            }
            agent = stages | agent
        for role in agent.keys() & {"listen", "think", "speak", "model"}:
            given = agent[role] if isinstance(agent[role], list) else [agent[role]]
            agent[role] = [p if isinstance(p, dict) else self.spec(p) for p in given]
        self.id = (await self.channel.create(SessionSpec(agent=agent, **session or {}))).id
        await self.do(commands.Start())
        return self.id

    async def do(self, command):
        await self.channel.execute(self.id, command)

    def caller(self, **options):
        return SimulatedCaller(self.channel, self.id, **options)

    async def history(self):
        return [(m.role, m.content) for m in await self.channel.history(self.id)]

    async def events(self, *types):
        return [e for e in await self.channel.events(self.id, 0) if not types or e.type in types]

    async def close(self):
        for engine in self._engines:
            await engine.let_go(stop_sessions=False)
        for engine in self._engines:
            await engine.close(stop_sessions=False)


@pytest.fixture
async def rig(monkeypatch, caplog):
    silero.load()
    providers = types.ModuleType("providers_under_test")
    monkeypatch.setitem(sys.modules, providers.__name__, providers)
    before = asyncio.all_tasks()
    rig = Rig(providers)
    yield rig
    await rig.close()
    await asyncio.sleep(0)
    assert asyncio.all_tasks() - before <= {asyncio.current_task()}, "a task was left behind"
    assert not [r for r in caplog.get_records("call") if "A background task" in r.message]
