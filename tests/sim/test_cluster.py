from dataclasses import replace

import pytest

from stayline.core import records
from stayline.core.journal import fold
from stayline.core.session import dtmf
from stayline.core.session.transitions import Transitions
from stayline.core.tools import calls
from stayline.engine.journal.snapshots import Snapshots
from stayline.engine.journal.writer import Journal
from stayline.engine.media.audio_input import AudioInput
from stayline.engine.media.ticker import Ticker
from stayline.engine.pipeline.realtime.audio_backlog import AudioBacklog
from stayline.engine.pipeline.realtime.responder import SpeechToSpeech
from stayline.engine.pipeline.runner import Pipeline
from stayline.engine.session.commands import CommandHandler
from stayline.engine.session.connection import Connection
from stayline.protocol import commands
from stayline.sdk._channel import resuming
from stayline.store import sqlite_writes
from stayline.testing._sim.cluster.world import Cluster


def test_the_promises_hold_through_every_kind_of_fault():
    faults, restarts = set(), set()
    for seed in range(30):
        (cluster := Cluster(seed)).run()
        faults |= {fault.split()[0] for fault in cluster.faults.log}
        restarts |= {
            record.provider
            for record, _ in cluster.journal
            if isinstance(record, records.ConnectionRestarted)
        }
    assert faults == {
        *("kill", "freeze", "drain", "drop", "black-hole", "outage"),
        *("model-drop", "pause", "transfer"),
    }
    assert restarts == {"SimulatedRealtime", "cascade"}


@pytest.mark.parametrize("seed", [3, 4])
def test_a_seed_replays_exactly(seed):
    first, second = [], []
    Cluster(seed, first.append).run()
    Cluster(seed, second.append).run()
    assert first and first == second


def unfenced(append, claim, change, db):
    (epoch,) = db.execute("SELECT epoch FROM sessions WHERE number = ?", (claim.number,)).fetchone()
    db.execute(
        "DELETE FROM journal WHERE session = ? AND seq >= ?", (claim.number, change.rows[0].seq)
    )
    append(replace(claim, epoch=epoch), change, db)


def before_the_commit(name):
    def bug(when_stored, journal, callback):
        if getattr(callback, "func", callback).__name__ == name:
            callback()
        else:
            when_stored(journal, callback)

    return bug


async def acknowledged_at_once(execute, handler, session, principal, command, *rest):
    if isinstance(command, commands.Say | commands.Think):
        session.obey(command)
    else:
        await execute(handler, session, principal, command, *rest)


def nothing_skipped(init, audio_input, hello, heard_ms, *rest):
    init(audio_input, hello, 0, *rest)


def nothing_held(greeting, link):
    link._backlog.let_go(10**9)
    return greeting(link)


def claims_to_have_played_it_all(greeting, link):
    hello = greeting(link)
    at_end = hello.playback and hello.playback.model_copy(update={"played_ms": 10**6})
    return hello.model_copy(update={"playback": at_end})


def without_history(of, snapshots, whole):
    return of(snapshots, replace(whole, history=whole.history[1:]))


def unknown_is_final(finish, step, call_id, *outcome, **options):
    if (call := step.state.unsettled.get(call_id)) and call.status != "unknown":
        finish(step, call_id, *outcome, **options)


def with_old_instructions(open_, pipeline, agent, prompt, catalog):
    return open_(pipeline, agent, replace(prompt, instructions="Be brief."), catalog)


def pressed_twice(press, step, command):
    press(step, command.model_copy(update={"keys": command.keys * 2}))


BUGS = {
    "no fencing": (sqlite_writes, "append", unfenced, "wrote after it was replaced"),
    "early tool": (
        Journal,
        "when_stored",
        before_the_commit("_dispatch"),
        "before its start|not approved",
    ),
    "early event": (Journal, "when_stored", before_the_commit("_publish"), "event was sent before"),
    "early ack": (CommandHandler, "_execute", acknowledged_at_once, "acknowledged before"),
    "commands repeat": (
        fold,
        "_REMEMBERED_COMMANDS",
        0,
        "applied twice|history twice|gained words",
    ),
    "tool calls repeat": (resuming, "_REMEMBERED_CALLS", 0, "ran twice"),
    "audio repeats": (AudioInput, "__init__", nothing_skipped, "answered twice"),
    "audio is lost": (resuming.ResumingLink, "_greeting", nothing_held, "the caller said"),
    "reply skipped": (
        resuming.ResumingLink,
        "_greeting",
        claims_to_have_played_it_all,
        "not played",
    ),
    "no replay": (Connection, "replay", lambda *_: None, "a gap"),
    "bad snapshot": (Snapshots, "of", without_history, "snapshot"),
    "result dropped": (
        calls,
        "finish",
        unknown_is_final,
        "real result|a tool or a command never ended",
    ),
    "backlog lost": (AudioBacklog, "__iter__", lambda *_: iter(()), "the caller said"),
    "update loses speech": (SpeechToSpeech, "catch_up", lambda *_: None, "the caller said"),
    "update ignored": (Pipeline, "open", with_old_instructions, "missed an update"),
    "keys repeat": (dtmf, "press", pressed_twice, "keys were|end key"),
    "transfer stays": (Transitions, "line_changed", lambda *_: None, "transfer never ended"),
    "tick leaks": (Ticker, "remove", lambda *_: None, "left running"),
}


@pytest.mark.parametrize(("owner", "name", "bug", "caught_as"), BUGS.values(), ids=BUGS)
def test_a_planted_bug_is_caught(plant, owner, name, bug, caught_as):
    plant(owner, name, bug)
    with pytest.raises(AssertionError, match=caught_as):
        for seed in range(300):
            Cluster(seed).run()
