"""The machine's clock is stepped under a running engine."""

import asyncio
import time

import pytest

from stayline.protocol import commands
from stayline.protocol.errors import Unauthorized
from stayline.protocol.principal import Principal
from stayline.testing import babble

HOUR_MS = 3_600_000
BOTH_WAYS = pytest.mark.parametrize("step_ms", [HOUR_MS, -HOUR_MS])


@pytest.fixture
def step(rig, monkeypatch):
    """Steps the clock, and returns the time that it should then be."""

    def by(step_ms):
        before, then_ms = time.time, rig.engine.clock.now_ms()
        monkeypatch.setattr(time, "time", lambda: before() + step_ms / 1000)
        return pytest.approx(then_ms + step_ms, abs=1_000)

    return by


@BOTH_WAYS
async def test_a_new_session_has_the_new_date(rig, step, step_ms):
    now_ms = step(step_ms)
    info = await rig.channel.info(await rig.start())
    assert (info.created_at_ms, info.started_at_ms) == (now_ms, now_ms)


@BOTH_WAYS
async def test_a_paused_session_resumes_with_the_new_date(rig, step, step_ms):
    await rig.start(text_only=True)
    await rig.do(commands.Pause())
    now_ms = step(step_ms)
    await rig.do(commands.Resume())
    assert (await rig.events())[-1].at_ms == now_ms


async def test_a_token_expires_by_the_new_time(rig, step):
    token = (await rig.engine.caller_token(Principal("operator"), await rig.start(), 300)).token
    assert rig.engine.authenticate(token).session_id == rig.id
    step(HOUR_MS)
    with pytest.raises(Unauthorized, match="expired"):
        rig.engine.authenticate(token)


@BOTH_WAYS
async def test_a_call_in_progress_does_not_notice(rig, step, step_ms):
    await rig.start(session={"max_duration": 600})
    async with rig.caller() as caller:
        await caller.say(babble(600))
        await caller.next("reply.started")
        step(step_ms)
        turn = await caller.next("turn.ended")
    assert turn.outcome == "ok" and (await rig.channel.info(rig.id)).status == "running"


async def test_no_worker_takes_the_calls_of_another(rig, step):
    owner, other = rig.engine, rig.new_engine()
    other.keep_leases(resume=True)
    await asyncio.sleep(1)
    owner.keep_leases(resume=True)
    watcher, rig.channel = rig.channel, type(rig.channel)(owner)
    worker = (await watcher.info(await rig.start(text_only=True))).worker
    await asyncio.sleep(6)
    step(HOUR_MS)
    await asyncio.sleep(20)
    assert (await watcher.info(rig.id)).worker == worker
