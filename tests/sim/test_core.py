import pytest

from stayline.core.journal import records
from stayline.core.tools import calls
from stayline.core.turns.playback import Clause
from stayline.core.turns.reply import Reply
from stayline.testing._sim.world import World

SEEDS = range(40)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_promises_hold(seed):
    state = World(seed).run()
    assert state.turns and all(turn.outcome for turn in state.turns)


def test_a_seed_replays_exactly():
    first, second = World(7), World(7)
    first.run()
    second.run()
    assert first.journal == second.journal


def test_the_seeds_reach_every_ending():
    seen = set()
    for seed in range(30):
        world = World(seed)
        world.run()
        seen |= {(type(r), r.outcome) for r, _ in world.journal if hasattr(r, "outcome")}
    assert seen == {
        *((records.TurnEnded, o) for o in ("ok", "passed", "interrupted", "error")),
        *((records.ReplyEnded, o) for o in ("complete", "cut", "failed")),
        *((records.ToolFinished, o) for o in ("ok", "error", "unknown")),
    }


@pytest.mark.parametrize(
    ("owner", "name", "bug", "caught_as"),
    [
        (Clause, "heard_by", lambda self, _: self.text, "unheard word"),
        (Clause, "heard_by", lambda self, _: "", "heard word is missing"),
        (Reply, "deadline_ms", None, "^1:"),
        (calls, "finish", lambda *_: None, "deadline passed|^4:"),
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, owner, name, bug, caught_as):
    monkeypatch.setattr(owner, name, bug)
    with pytest.raises(AssertionError, match=caught_as):
        for seed in SEEDS:
            World(seed).run()
