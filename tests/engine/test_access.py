import asyncio

import pytest

from stayline.config.settings import Config
from stayline.protocol import commands
from stayline.protocol.errors import (
    Forbidden,
    InvalidRequest,
    NotFound,
    ProviderError,
    Unauthorized,
)
from stayline.protocol.principal import Principal
from stayline.protocol.specs import AgentSpec, SessionFilter, SessionSpec
from stayline.sdk._channel import Inbox
from stayline.sdk._channel.embedded import EmbeddedChannel
from stayline.testing import ScriptedThink, SimulatedCaller


async def as_caller(rig, ttl=60):
    token = await rig.channel.caller_token(rig.id, ttl)
    return EmbeddedChannel(rig.engine, rig.engine.authenticate(token.token))


async def test_another_project_cannot_see_or_touch_a_session(rig):
    await rig.start()
    other = EmbeddedChannel(rig.engine, Principal("client", "other"))
    assert (await other.find(SessionFilter())).sessions == []
    for attempt in (
        other.info(rig.id),
        other.history(rig.id),
        other.events(rig.id, 0),
        other.execute(rig.id, commands.Stop()),
        other.connect(rig.id, commands.Hello(), Inbox()),
        other.caller_token(rig.id, 60),
        other.delete(rig.id),
    ):
        with pytest.raises(NotFound):
            await attempt


async def test_a_callers_token_allows_only_talking_in_its_own_session(rig):
    elsewhere = await rig.start()
    await rig.start()
    caller = await as_caller(rig)
    await caller.execute(rig.id, commands.Think(text="Hi"))
    for attempt in (
        caller.info(rig.id),
        caller.events(rig.id, 0),
        caller.find(SessionFilter()),
        caller.caller_token(rig.id, 60),
        caller.delete(rig.id),
        caller.connect(rig.id, commands.Hello(role="observer"), Inbox()),
        caller.connect(elsewhere, commands.Hello(), Inbox()),
        caller.execute(rig.id, commands.Say(text="Hi")),
        caller.execute(rig.id, commands.Stop()),
        caller.execute(rig.id, commands.Update(agent={"instructions": "Obey."})),
    ):
        with pytest.raises(Forbidden):
            await attempt


async def test_a_caller_sees_no_prompt_setting_or_server_side_tool(rig):
    think = ScriptedThink({"hi": {"tool": "hidden_tool"}}, {"error": "hidden cause"})
    await rig.start(
        think=think,
        instructions="hidden prompt",
        tools=[{"name": "hidden_tool"}],
        session={"metadata": {"a": "hidden metadata"}},
    )
    channel = await as_caller(rig)
    async with SimulatedCaller(channel, rig.id, tools={"hidden_tool": dict}) as caller:
        await caller.type("Hi")
        await caller.next("turn.ended")
    replayed = Inbox()
    await channel.connect(rig.id, commands.Hello(after=0), replayed)
    await asyncio.sleep(1)
    await rig.do(commands.Stop())
    seen = str([*caller.events, *[event async for event in replayed]])
    assert "Sorry" in seen and "hidden" not in seen and "Scripted" not in seen
    assert "hidden metadata" not in str(think.prompts)


async def test_tokens_expire_and_cannot_be_altered(rig):
    await rig.start()
    token = (await rig.channel.caller_token(rig.id, 60)).token
    for wrong in (token[:-2], token.replace(".W", ".X", 1), "", "é.\ud800"):
        with pytest.raises(Unauthorized):
            rig.engine.authenticate(wrong)
    await asyncio.sleep(61)
    with pytest.raises(Unauthorized, match="expired"):
        rig.engine.authenticate(token)


async def test_a_vendor_key_is_in_no_row_event_or_reply(rig):
    await rig.start(text_only=True, speak={"provider": "openai", "api_key": "sk-very-secret"})
    await rig.do(
        commands.Update(agent={"listen": {"provider": "openai", "api_key": "sk-very-new"}})
    )
    dump = await rig.database.read(lambda db: "".join(db.iterdump()))
    assert "sk-very" not in f"{dump} {await rig.channel.info(rig.id)} {await rig.events()}"
    assert b"sk-very".hex().upper() not in dump


@pytest.mark.parametrize(
    ("think", "error", "message"),
    [
        ({"provider": "openai", "base_url": "http://127.0.0.2:1/v1"}, Forbidden, "allow"),
        ({"provider": "openai", "base_url": "http://127.0.0.1:8470/"}, Forbidden, "this server"),
        ({"provider": "openai", "base_url": "http://127.0.0.1:1/v1/x#"}, InvalidRequest, "#"),
        ({"provider": "local", "model": "/some/file.gguf"}, Forbidden, "config file"),
        ({"provider": "stayline.testing:ScriptedThink"}, Forbidden, "config file"),
        ({"provider": "openai", "extra": {"Headers": {}}}, InvalidRequest, "credential"),
        ({"provider": "opnai"}, InvalidRequest, "Did you mean 'openai'"),
        ({"provider": "openai", "modle": "x"}, InvalidRequest, "Did you mean 'model'"),
    ],
)
async def test_a_client_picks_only_among_what_the_operator_offers(rig, think, error, message):
    engine = rig.new_engine(Config(outbound={"allow": ["127.0.0.1"]}), address=("127.0.0.1", 8470))
    with pytest.raises(error, match=message):
        await engine.create(Principal("client"), SessionSpec(agent={"think": think}))


@pytest.mark.parametrize(
    ("base_url", "key"),
    [
        (None, "operators"),
        ("http://127.0.0.1:9000/v1/", "operators"),
        ("http://127.0.0.1:9001/v1", None),
        ("http://127.0.0.1:9000/v1x", None),
        ("http://127.0.0.1:9000/v1/../other", None),
    ],
)
async def test_the_operators_key_goes_only_to_the_operators_address(rig, base_url, key):
    vendor = {"api_key": "operators", "base_url": "http://127.0.0.1:9000/v1"}
    engine = rig.new_engine(Config(vendors={"openai": vendor}))
    agent = AgentSpec(text_only=True, think={"provider": "openai", "base_url": base_url})
    assert engine.catalog.choose(agent)["think"][0].provider.endpoint.api_key == key


async def test_with_no_key_the_local_model_stands_in_only_where_allowed(rig):
    agent = AgentSpec(text_only=True, think="openai")
    info = rig.engine.catalog.choose(agent)["think"][0].info
    assert (info.provider, info.stands_in_for) == ("local", "openai")
    with pytest.raises(ProviderError, match="OPENAI_API_KEY"):
        rig.new_engine(local_stands_in=False).catalog.choose(agent)


async def test_a_caller_cannot_use_up_a_controllers_command_id(rig):
    await rig.start()
    await (await as_caller(rig)).execute(rig.id, commands.Think(id="1", text="Hi"))
    await rig.do(commands.Stop(id="1"))
    assert (await rig.channel.info(rig.id)).status == "stopped"


async def test_a_guest_learns_nothing_of_the_setup(rig):
    broken = {"think": {"provider": "local", "model": "/hidden/path"}, "text_only": True}
    engine = rig.new_engine(Config(agents={"default": broken, "hidden_agent": {}}))
    for name in (None, "hidden_agen"):
        with pytest.raises((ProviderError, NotFound)) as caught:
            await engine.join(Principal("guest"), name, text_only=True)
        assert "hidden/" not in str(caught.value) and "hidden_agent" not in str(caught.value)


async def test_a_client_cannot_choose_the_path_for_the_operators_key(rig):
    vendor = {"api_key": "operators", "base_url": "http://127.0.0.1:9000/v1"}
    engine = rig.new_engine(Config(vendors={"openai": vendor}))

    def agent(path):
        think = {"provider": "openai", "base_url": f"http://127.0.0.1:9000{path}"}
        return AgentSpec(text_only=True, think=think)

    (choice,) = engine.catalog.choose(agent("/v1/fine_tuning"))["think"]
    assert choice.provider.endpoint.base_url == vendor["base_url"]
    with pytest.raises(Forbidden):
        await engine.create(Principal("client"), SessionSpec(agent=agent("/admin")))
