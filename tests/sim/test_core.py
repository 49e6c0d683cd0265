from dataclasses import replace
from functools import cache
from typing import get_args

import pytest

from stayline.core import State, inputs, records
from stayline.core.journal import fold
from stayline.core.session import dtmf, phone
from stayline.core.session.model_connection import ModelConnection
from stayline.core.session.transitions import Transitions
from stayline.core.session.workspace import WorkspacePart
from stayline.core.step import Step
from stayline.core.tools import calls
from stayline.core.tools.tasks import TaskLoop
from stayline.core.turns import turn_detection
from stayline.core.turns.cascade_listening import CascadeListening
from stayline.core.turns.listener import Listener
from stayline.core.turns.playback import Clause
from stayline.core.turns.reply import Reply
from stayline.core.turns.scheduler import TurnScheduler
from stayline.core.turns.turn_taking import TurnTaking
from stayline.core.turns.user_turn import UserTurn
from stayline.protocol.views import TaskStatus, TurnCause
from stayline.testing._sim.core.world import World

SEEDS = range(60)


@cache
def played(seed):
    (world := World(seed)).run()
    return world


def stored(kind):
    return [r for seed in SEEDS for r, _ in played(seed).journal if isinstance(r, kind)]


def test_the_promises_hold_for_every_input_and_record_that_the_core_has():
    """A new one needs a generator in `testing/_sim/core`, and a check in its `checks`."""
    assert {kind for seed in SEEDS for kind in played(seed).inputs_fed} == {*get_args(inputs.Input)}
    assert set(map(type, stored(object))) == {*get_args(records.Record)}


def test_the_seeds_reach_every_cause_and_ending():
    def seen(kind, field):
        return {getattr(record, field) for record in stored(kind)}

    assert seen(records.TurnStarted, "cause") == {*get_args(TurnCause)}
    assert seen(records.TurnEnded, "outcome") == {"ok", "passed", "interrupted", "error"}
    assert seen(records.ReplyEnded, "outcome") == {"complete", "cut", "failed"}
    assert seen(records.ToolFinished, "outcome") == {"ok", "error", "unknown"}
    assert seen(records.TaskEnded, "status") == {*get_args(TaskStatus)} - {"running"}
    assert seen(records.ConnectionRestarted, "route") == {"handle", "history"}
    assert seen(records.ConnectionRestarted, "provider") >= {"realtime", "cascade"}
    stops = {"transferred", "hang_up", "end_call", "store_failed", "idle_timeout", "abandoned"}
    assert seen(records.StatusChanged, "reason") >= stops
    assert any(said.text.startswith(" word") for said in stored(records.UserSaid)), "a false start"
    assert any("didn't catch" in (turn.script or "") for turn in stored(records.TurnStarted))


def test_a_seed_replays_exactly():
    (again := World(7)).run()
    assert again.journal == played(7).journal


def nothing(*_, **__):
    pass


def handle_is_kept(assign, state, name, value):
    if not (name == "handle" and value is None and hasattr(state, name)):
        assign(state, name, value)


def dropping(kind):
    return lambda real, owner, each: None if isinstance(each, kind) else real(owner, each)


def first_key_is_lost(press, step, command):
    press(step, command.model_copy(update={"keys": command.keys[1:]}))


def last_key_is_repeated(press, step, command):
    press(step, command.model_copy(update={"keys": command.keys + command.keys[-1]}))


def only_the_pause_is_heard(learn, turn, step, text):
    learn(turn, step, turn.text or text)


def any_score_will_do(scored, listening, step, turn, fact):
    scored(listening, step, turn, replace(fact, attempt=listening._attempt))


def old_draft_is_kept(draft, scheduler, step, heard, *rest):
    if not heard.draft:
        draft(scheduler, step, heard, *rest)


def all_words_are_said_again(go_on, scheduler, step, turn, heard):
    if heard.over:
        before = [entry.content for entry in step.state.history if entry.role == "user"]
        heard.text = f"{before[-1]} {heard.text}"
    go_on(scheduler, step, turn, heard)


def recovery_repeats_a_tasks_call(recover, transitions, step, event):
    for task in step.state.tasks.values():
        if task.waits:
            task.to_call.insert(0, task.latest_call.request)
    recover(transitions, step, event)


def forgets_that_it_asked(advance, loop, step):
    loop._asked.clear()
    advance(loop, step)


def nobody_is_alive(recover, transitions, step, event):
    recover(transitions, step, replace(event, alive=frozenset()))


BUGS = {
    "unheard words": (Clause, "heard_by", lambda _, clause, ms: clause.text, "unheard word"),
    "heard words": (Clause, "heard_by", lambda *_: "", "heard word is missing"),
    "no deadline": (Reply, "deadline_ms", None, "^1:"),
    "no withdrawal": (TurnTaking, "withdraw", nothing, "withdrawn reply"),
    "no barge-in": (TurnTaking, "cut_in", nothing, "interrupted turn goes on"),
    "interim is final": (UserTurn, "learn", only_the_pause_is_heard, "corrected|never became"),
    "stale score": (CascadeListening, "scored", any_score_will_do, "stale score"),
    "missed speech": (turn_detection, "was_missed", nothing, "no transcript"),
    "false start": (TurnScheduler, "go_on", all_words_are_said_again, "answered twice"),
    "reconnect repeats": (UserTurn, "forget_words", nothing, "answered twice"),
    "hand-over loses": (CascadeListening, "took_over", nothing, "nothing is due|never became"),
    "loss stays": (ModelConnection, "restored", nothing, "never made good"),
    "stale handle": (State, "__setattr__", handle_is_kept, "stale handle"),
    "failure ignored": (Transitions, "fail", nothing, "no model"),
    "update ignored": (fold, "_update", nothing, "update had no effect"),
    "update's old draft": (TurnScheduler, "_draft", old_draft_is_kept, "before an update"),
    "update strands": (
        Listener,
        "responder_replaced",
        lambda _, listener, step, **kind: listener.responder_changed(**kind),
        "nothing is due|answered twice",
    ),
    "key lost": (dtmf, "press", first_key_is_lost, "keys were"),
    "key repeats": (dtmf, "press", last_key_is_repeated, "keys were|end key"),
    "never dialled": (phone, "dial_by_ms", nothing, "transfer ended in neither"),
    "transfer fails": (fold, "_tell_model", nothing, "not told that a transfer"),
    "call outlived": (phone, "line_changed", lambda real, *at: real(*at) and None, "outlived"),
    "tool never ends": (calls, "finish", nothing, "deadline passed|^4:"),
    "tool given up": (Transitions, "recover", nobody_is_alive, "while it could answer"),
    "task's call repeats": (Transitions, "recover", recovery_repeats_a_tasks_call, "started twice"),
    "task never ends": (TaskLoop, "check_deadlines", nothing, "deadline passed"),
    "task's model": (TaskLoop, "advance", forgets_that_it_asked, "asked twice"),
    "store ignored": (Transitions, "apologise_and_stop", nothing, "not told of the store"),
    "usage repeats": (Step, "take_usage", lambda _, step: dict(step.used), "miscounted"),
    "context lost": (fold, "_bind_contexts", nothing, "not bound"),
    "file lost": (Step, "record", dropping(records.FileShown), "not shown"),
    "workspace leaks": (WorkspacePart, "opened", nothing, "left running"),
}


@pytest.mark.parametrize(("owner", "name", "bug", "caught_as"), BUGS.values(), ids=BUGS)
def test_a_planted_bug_is_caught(plant, owner, name, bug, caught_as):
    plant(owner, name, bug)
    with pytest.raises(AssertionError, match=caught_as):
        for seed in range(300):
            World(seed).run()
