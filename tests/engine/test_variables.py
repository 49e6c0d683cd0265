"""A slot that nothing fills is refused, before a caller can hear it."""

import pytest

from stayline.engine import admission
from stayline.protocol import commands
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.specs import AgentSpec


async def greeting(rig):
    async with rig.caller() as caller:
        return (await caller.next("turn.ended")).text


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *((field, "At {{ time }}.") for field in ("instructions", "greeting", "failure_message")),
        ("goodbye", "At {{time}}."),
        ("filler", {"phrases": ["Hm.", "{{time}}"]}),
        ("reminder", {"say": "{{time}}"}),
        ("reminder", {"prompt": "{{time}}"}),
    ],
)
async def test_the_session_does_not_start(rig, field, value):
    with pytest.raises(InvalidRequest, match=f"no value for {{{{time}}}} in {field}"):
        await rig.start(**{field: value}, session={"variables": {"day": "Monday"}})


async def test_a_default_and_braces_need_no_value(rig):
    text = "Hi {{first name|there}}{{title|}}, {{day|soon}} is {{{{day}}}}."
    await rig.start(greeting=text, session={"variables": {"day": "Monday"}})
    assert await greeting(rig) == "Hi there, Monday is {{day}}."


async def test_an_update_is_refused_too(rig):
    await rig.start(instructions="Be brief.")
    with pytest.raises(InvalidRequest, match="time}} in instructions"):
        await rig.do(commands.Update(agent=AgentSpec(instructions="It is {{time}}.")))
    assert (await rig.channel.info(rig.id)).agent["instructions"] == "Be brief."


async def test_a_session_that_was_stored_with_one_goes_on(rig, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(admission, "check_variables", lambda *_: None)
        await rig.start(instructions="It is {{time}}.")
    await rig.do(commands.Stop())
    await rig.do(commands.Start())
    await rig.do(commands.Update(agent=AgentSpec(instructions="It is {{time}}. Be brief.")))
    async with rig.caller() as caller:
        await caller.type("Hi")
        assert (await caller.next("turn.ended")).outcome == "ok"
