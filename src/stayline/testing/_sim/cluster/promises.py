"""The promises, checked at the end of a run against what the clients and the tools saw."""

from collections import Counter
from dataclasses import replace

from stayline.core import State, apply, records
from stayline.engine.journal import views
from stayline.protocol import commands
from stayline.testing._sim.cluster.clients import Caller, Client
from stayline.testing._sim.cluster.environment import TOOL_TIMEOUT_S, WORD_MS, Environment
from stayline.testing._sim.core.checks.base import Journal, stored
from stayline.testing._sim.core.checks.phone import check_keys_answered

_IN_FLIGHT_WORDS = 2  # Played while the report of them, or the order to stop, was on its way.
_CUT_BY = ("speech", "say", "think", "interrupt", "pause", "keypad")


def fold(state: State, journal: Journal) -> State:
    for record, at_ms in journal[state.seq :]:
        apply(state, record, at_ms)
    return state


def check_snapshot(loaded: State, journal: Journal) -> None:
    whole = fold(State(loaded.id), journal)
    assert replace(loaded, snapshot_seq=0) == whole, (
        "3: a snapshot and its tail are not the journal"
    )


def check_events(client: Client, journal: Journal, stopped_at: int, *, sees_all: bool) -> None:
    expected = [
        seq
        for seq, (record, at_ms) in enumerate(journal[:stopped_at], 1)
        if sees_all or views.for_caller(views.event_for(record, seq, at_ms))
    ]
    seen = [seq for seq in client.seen if seq <= stopped_at]
    assert seen == expected, f"3: the {client.name}'s events have a gap or a repeat"


def check_commands(client: Client, journal: Journal) -> None:
    assert not client.unanswered, f"1: a command was never answered: {client.unanswered}"
    applied = Counter(
        command
        for record, _ in journal
        if (command := getattr(record, "command", None))
        and not isinstance(record, records.RequestDropped)
    )
    served = Counter(id_ for turn in stored(records.TurnStarted, journal) for id_ in turn.commands)
    served.update(dropped.command for dropped in stored(records.RequestDropped, journal))
    assert {*applied.values(), *served.values()} <= {1}, "3: a command was applied twice"
    for command in client.acknowledged:
        if isinstance(command, commands.Say | commands.Think):
            assert served[command.id] or served[views.CALLERS_ID + command.id], "1: a lost request"


def check_speech(caller: Caller, env: Environment, journal: Journal, excused: set[str]) -> None:
    """`excused` are words that were spoken to a paused session."""
    text = " ".join(said.text for said in stored(records.UserSaid, journal))
    kept = [word for word in env.words_in(text) if word in caller.said]
    twice = [word for word, times in Counter(kept).items() if times > 1]
    assert not twice, f"1: the caller's words were answered twice: {twice}"
    expected = [word for word in caller.said if word in kept or word not in excused]
    assert kept == expected, f"1: the caller said {expected}, and the journal has {kept}"
    for turn in stored(records.TurnEnded, journal):
        assert turn.outcome in ("ok", "passed") or turn.reason in _CUT_BY, f"1: no answer: {turn}"


def check_keys(caller: Caller, journal: Journal) -> None:
    presses = (each for each in caller.acknowledged if isinstance(each, commands.Press))
    check_keys_answered({views.CALLERS_ID + press.id: press.keys for press in presses}, journal)


def check_updates(env: Environment, state: State) -> None:
    assert env.instructions == state.agent.instructions, "the last reply missed an update"


def check_history(
    caller: Caller, env: Environment, journal: Journal, *, store_kept_up: bool
) -> None:
    """Speech does not wait for the store, so a crash in an outage may lose what was said in it."""
    history: Counter[str] = Counter()
    ended_unseen, present = set(), False  # Only the caller knows how much of these it played.
    for record, _ in journal:
        if isinstance(record, records.AgentSaid):
            history.update(env.words_in(record.text))
        elif isinstance(record, records.CallerJoined | records.CallerLeft):
            present = isinstance(record, records.CallerJoined)
        elif isinstance(record, records.ReplyEnded) and not present:
            ended_unseen.add(record.reply)
    for word, times in history.items():
        assert times == 1, f"2: {word} is in the history twice"
        heard = caller.played_ms[word] >= WORD_MS or word in caller.vouched_for
        assert heard, f"2: {word} is in the history, and was not played"
    if store_kept_up:
        whole = [word for word, ms in caller.played_ms.items() if ms >= WORD_MS]
        missing = Counter(caller.played_in[word] for word in whole if word not in history)
        again = Counter(caller.played_in[w] for w in whole if caller.played_ms[w] >= 2 * WORD_MS)
        for (_, number), count in missing.items():
            excused = count <= _IN_FLIGHT_WORDS or number in ended_unseen
            assert excused, f"2: played words of reply {number} are not in the history"
        for reply, count in again.items():
            assert count <= _IN_FLIGHT_WORDS, f"2: words were played twice: {reply}"


def check_may_run(call_id: str, journal: Journal) -> None:
    started = any(each.call_id == call_id for each in stored(records.ToolStarted, journal))
    assert started, "4: a tool ran before its start was stored"
    if any(each.call_id == call_id for each in stored(records.ApprovalRequested, journal)):
        decisions = stored(records.ApprovalDecided, journal)
        assert any(d.call_id == call_id and d.approved for d in decisions), "4: it was not approved"


def check_tools(
    env: Environment, journal: Journal, gone_at_ms: dict[str, int], killed: set[str]
) -> None:
    began: dict[str, tuple[str, int]] = {}
    results: dict[str, str] = {}
    for record, at_ms in journal:
        if isinstance(record, records.ToolStarted | records.ApprovalDecided):
            began[record.call_id] = record.runner, at_ms
        elif isinstance(record, records.ToolFinished):
            results[record.call_id] = record.result
            runner, began_at_ms = began[record.call_id]
            if record.outcome == "unknown":
                due_ms = min(began_at_ms + TOOL_TIMEOUT_S * 1000, gone_at_ms.get(runner, 2**62))
                assert at_ms >= due_ms, f"4: {record.call_id} was given up while it could answer"
            else:
                ran = record.call_id in env.runs
                assert ran == (record.outcome == "ok"), f"4: an untrue outcome: {record}"
    assert began.keys() == results.keys(), "4: a tool never ended"
    for call_id, run in env.runs.items():
        deadline_ms = began[call_id][1] + TOOL_TIMEOUT_S * 1000
        outstayed = gone_at_ms.get(run.process.name, 0) >= deadline_ms  # A drain waits no longer.
        if not (run.process.name in killed or outstayed):
            assert results[call_id] == run.result, f"4: the real result of {call_id} was lost"


def check_unharmed(bystander: Client, state: State) -> None:
    asked = [each.text for each in bystander.acknowledged if isinstance(each, commands.Think)]
    kept = [entry.content for entry in state.history if entry.role == "user"]
    assert sorted(kept) == sorted(asked), "6: the other session has lost or gained words"
    assert all(turn.outcome == "ok" for turn in state.turns), "6: the other session lost a turn"
