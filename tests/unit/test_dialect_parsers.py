"""Each dialect's messages, altered, against an engine. Only our own errors may come of them."""

import asyncio
import json
from contextlib import suppress
from functools import partial
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from websockets.datastructures import Headers
from websockets.http11 import Request

from stayline.config.settings import Config
from stayline.engine.build import WiredEngine
from stayline.protocol.errors import InvalidRequest, StaylineError
from stayline.protocol.principal import Principal
from stayline.protocol.specs import AgentSpec, SessionSpec
from stayline.server.dialects import agentbay, deepgram
from stayline.server.dialects.agentbay import policies
from stayline.server.dialects.agentbay.calls import Action
from stayline.server.dialects.agora import translate
from stayline.server.dialects.deepgram.settings import read_settings
from stayline.server.dialects.fields import Fields
from stayline.server.telephony import twilio
from stayline.server.transports.websocket.native import NativeSocket
from stayline.store.database import Database
from stayline.store.sqlite import SqliteStore
from tests.unit import samples
from tests.unit.garbage import altered, messages

CLIENT = Principal("client")
STAGES = {r: f"stayline.testing:Scripted{r.title()}" for r in ("listen", "think", "speak")}


class Line:
    """A socket and the tasks of its handler, with what was sent to it and what they raised."""

    dropped = False

    def __init__(self):
        self.sent, self.tasks, self.closed = [], [], False

    def send_text(self, data):
        self.sent.append(json.loads(data))

    def send_binary(self, data):
        pass

    async def drain(self):
        pass

    def close(self, code=1000):
        self.closed = True

    def spawn(self, work):
        self.tasks.append(task := asyncio.create_task(work))
        return task

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not (self.closed or condition()):
                for task in self.tasks:
                    if task.done() and not task.cancelled():
                        task.result()
                await asyncio.sleep(0.001)

    async def hear(self, words):
        await self.until(lambda: any(words in json.dumps(each) for each in self.sent))

    async def end(self, handler):
        handler.on_close()
        ends = await asyncio.gather(*self.tasks, return_exceptions=True)
        assert not [end for end in ends if isinstance(end, Exception)]


@pytest.fixture(scope="module")
def play():
    """Runs a scene with an engine in which every agent is scripted, whatever was asked for."""

    async def start():
        config = Config(agents={"default": AgentSpec(**STAGES)})
        engine = WiredEngine(config, SqliteStore(Database(None)), b"m" * 32, api_key="key")
        choose = engine.catalog.choose
        scripted = {**dict(AgentSpec(**STAGES).stages()), "model": []}
        engine.catalog.choose = lambda agent: choose(agent.with_stages(scripted))
        return engine

    async def played(scene):
        session_id, _ = await engine.open_call(CLIENT, SessionSpec())
        await (line := Line()).end(await scene(engine, session_id, line))
        await engine.delete(CLIENT, session_id)

    with asyncio.Runner() as runner, mock.patch("stayline.engine.base.task_group.log") as log:
        engine = runner.run(start())

        def play(scene):
            runner.run(played(scene))
            assert not log.method_calls

        yield play
        runner.run(engine.close(stop_sessions=True))


@given(messages(samples.HELLO) | st.just(b'{"type": "hello"}'), messages(*samples.COMMANDS))
def test_the_native_socket(play, hello, message):
    async def scene(engine, session_id, line):
        handler = NativeSocket(engine, CLIENT, session_id, line, line)
        for data in (hello, b'{"type": "hello"}', message, b'{"type": "stop", "id": "the last"}'):
            handler.on_text(data)
            handler.on_binary(data)
        await line.hear("the last")
        return handler

    play(scene)


@given(messages(*samples.DEEPGRAM_MESSAGES))
def test_deepgrams_socket(play, message):
    async def scene(engine, _, line):
        handler = deepgram.AgentSocket(engine, CLIENT, line, line)
        for data in (b'{"type": "Settings"}', message, b'{"type": "the last"}'):
            handler.on_text(data)
        await line.hear("the last")
        assert line.sent[-1]["code"] == "UNPARSABLE_CLIENT_MESSAGE"
        return handler

    play(scene)


@given(
    st.just(json.dumps(samples.START).encode()) | messages(samples.START), messages(*samples.MEDIA)
)
def test_twilios_stream(play, start, message):
    async def scene(engine, session_id, line):
        token = (await engine.caller_token(CLIENT, session_id, 60)).token
        handler = twilio.Stream(engine, line, line)
        handler.on_text(start.replace(b"TOKEN", token.encode()))
        await line.until(lambda: all(task.done() for task in line.tasks))
        for data in (message, b'{"event": "stop"}'):
            handler.on_text(data)
        assert line.closed
        return handler

    play(scene)


@given(messages(*samples.AGENTBAY_FRAMES))
def test_agentbays_socket(play, message):
    async def scene(engine, session_id, line):
        request = Request("/", Headers({"X-Access-Token": "key"}))
        handler = agentbay.SessionSocket(engine, request, session_id, line, line)
        for data in (message, b'{"invocationId": "the last", "target": "a", "data": {}}'):
            handler.on_text(data)
        await line.hear("the last")
        return handler

    play(scene)


@given(messages(samples.DEEPGRAM_SETTINGS))
def test_deepgrams_settings(data):
    with suppress(StaylineError, ValidationError):
        assert read_settings(Fields.parse(data), Config(), CLIENT, "id").session


@given(messages(*samples.AGORA_BODIES))
def test_agoras_bodies(data):
    update = partial(translate.update, thinker="gemini")
    for read in (translate.session, update, translate.farewell_seconds):
        with suppress(StaylineError, ValidationError):
            read(body := Fields.parse(data))
            translate.ignored(body)


@given(altered(samples.AGENTBAY_POLICY))
def test_agentbays_policies(policy):
    entries = [{"ContextId": "a", "Path": "/tmp/a", "Policy": json.dumps(policy)}]
    asked = Action(None, CLIENT, "", {"PersistenceDataList": json.dumps(entries)})
    named = mock.patch.object(policies.contexts, "name_of", mock.AsyncMock(return_value="a"))
    whole = mock.patch.object(policies.context_paths, "source_for", mock.AsyncMock(return_value=""))
    with named, whole, suppress(StaylineError, ValidationError):
        assert asyncio.run(policies.bindings(asked))[0].path == "/tmp/a"


def test_a_number_too_large_for_a_float():
    body = {"properties": {"parameters": {"silence_config": {"timeout_ms": 10**400}}}}
    with pytest.raises(InvalidRequest, match="timeout_ms"):
        translate.update(Fields(body), "gemini")


def test_the_samples_are_well_formed():
    """Or every alteration would be refused for the same reason."""
    read_settings(Fields(samples.DEEPGRAM_SETTINGS), Config(), CLIENT, "id")
    for body in samples.AGORA_BODIES:
        assert translate.session(Fields(body)).name
