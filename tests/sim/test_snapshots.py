"""A snapshot and the records after it give the state that the whole journal gives."""

import dataclasses
import json
import pickle

import pytest
from pydantic import BaseModel

from stayline.core.journal import records as r
from stayline.core.journal.fold import apply
from stayline.core.journal.state import State
from stayline.engine.base.secrets import derive
from stayline.engine.journal import snapshots
from stayline.engine.journal.vault import decrypt, encrypt
from stayline.store.sessions import Snapshot
from stayline.testing._sim.core.world import World

SECRET = bytes(32)
SNAPSHOTS = snapshots.Snapshots(SECRET)
AGENT = {
    "max_history": 1,
    "think": {"provider": "openai", "api_key": "sealed:1", "temperature": 1},
    "tools": [{"name": "pay", "http": {"url": "http://127.0.0.1", "headers": {"k": "sealed:2"}}}],
}


def hidden(value, seen):
    """What `==` does not see: which mutable objects are one, and which settings were given."""
    if isinstance(value, BaseModel):
        return [value.model_fields_set, hidden(vars(value), seen)]
    if dataclasses.is_dataclass(value) and not value.__dataclass_params__.frozen:
        if id(value) in seen:
            return seen[id(value)]
        seen[id(value)] = len(seen)
        return [hidden(getattr(value, field.name), seen) for field in dataclasses.fields(value)]
    if isinstance(value, dict):
        return [type(value), *((key, hidden(item, seen)) for key, item in value.items())]
    return [hidden(item, seen) for item in value] if isinstance(value, list) else type(value)


def fold(state, journal):
    for record, at_ms in journal:
        apply(state, r.decode(*r.encode(record)), at_ms)
        state.forget_old()
    return state


def check_every_point(journal):
    state, whole = State("ses_1"), fold(State("ses_1"), journal)
    for seq, row in enumerate(journal, 1):
        restored = SNAPSHOTS.state_in(SNAPSHOTS.of(fold(state, [row])), state.id)
        assert restored.snapshot_seq == seq
        restored.snapshot_seq = 0
        assert restored == state and hidden(restored, {}) == hidden(state, {}), seq
        assert fold(restored, journal[seq:]) == whole, seq


def tool(call_id, task_id=""):
    return r.ToolStarted(call_id, 1, "pay", "{}", "", "worker", 1_000, task_id=task_id)


def result(call_id, outcome="ok", late=False):
    return r.ToolFinished(call_id, "pay", "worker", outcome, "paid", late)


@pytest.mark.parametrize("seed", range(1, 4))
def test_at_every_point_of_a_simulated_call(seed):
    (world := World(seed)).run()
    check_every_point(world.journal)


def test_with_tasks_odd_values_and_a_turn_that_the_history_has_forgotten():
    past = [{"role": "tool", "name": "pay", "arguments": "{}", "ref": "", "content": "paid"}]
    journal = [
        r.SessionCreated({"agent": AGENT, "workspace": True, "history": past}),
        r.ContextsBound([{"name": "notes", "path": "/home/user/notes"}]),
        r.ToolsFound([{"name": "find"}]),
        r.RequestQueued("cmd_1", "say", "Hi", True, False, {"far": float("inf")}),
        r.TaskStarted("task_1", "Pay", "", [], [], 5, 1_000, False, None, True),
        r.TaskStepped("task_1", "", [["pay", "{}", ""], ["pay", "{}", ""]], "", {"tokens": 0}),
        tool("call_1", "task_1"),
        result("call_1", "unknown"),
        tool("call_2", "task_1"),
        r.TurnStarted(1, "text"),
        r.ReplyStarted(1, 1, True),
        r.AgentSaid(1, "Half of an emoji: \ud83d"),
        tool("call_3"),
        r.ReplyEnded(1, "complete", ""),
        r.ReplyStarted(2, 1, True),
        *(result("call_3", "unknown", late=True) for _ in range(110)),
        r.AgentSaid(2, "Still here."),
        result("call_1"),
        result("call_2"),
        r.TaskEnded("task_1", "finished", "Paid.", True),
        r.TurnEnded(1, "ok", None, "", [], 5, {"think": 5}),
        result("call_3", late=True),
    ]
    rows = [(record, at_ms) for at_ms, record in enumerate(journal)]
    assert fold(State("ses_1"), rows[:-6]).forgotten
    check_every_point(rows)


class Unpickled:
    def __reduce__(self):
        return pytest.fail, ("A pickle was loaded.",)


def test_any_other_snapshot_is_passed_by():
    ours, key = SNAPSHOTS.of(State("ses_1", keys="4242")), derive(SECRET, "snapshots")
    data = json.loads(decrypt(key, ours.data, "ses_1"))
    assert b"4242" not in ours.data and SNAPSHOTS.state_in(ours, "ses_1").keys == "4242"
    assert SNAPSHOTS.state_in(ours, "ses_2") is None
    assert snapshots.Snapshots(b"another").state_in(ours, "ses_1") is None
    for its_key, contents in (
        (derive(SECRET, "snapshots of some source"), pickle.dumps(Unpickled())),
        (key, json.dumps(data | {"version": snapshots.VERSION + 1}).encode()),
        (key, json.dumps(data | {"version": snapshots.VERSION - 1}).encode()),
        (key, json.dumps(data | {"state": {"id": "ses_1", "status": "asleep"}}).encode()),
    ):
        assert SNAPSHOTS.state_in(Snapshot(1, encrypt(its_key, contents, "ses_1")), "ses_1") is None
