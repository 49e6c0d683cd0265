"""A session's state in one piece, so that opening it does not take longer as it grows.

This is a stored format: JSON, sealed under the master secret. A snapshot stands in for the fold of
the records before it, so `VERSION` must rise whenever the same records would give another state:

- `State`, or a class in it, changes shape. A test catches this.
- `fold.apply`, a function that it calls or an upgrade in `records.decode` changes its meaning, or
  `State.forget_old` keeps more. No test catches that.

A spec is kept as it was given and read as the fold reads it, so a new setting needs no new version.
No version is ever upgraded: a snapshot of another is passed by for the journal.
"""

import json

from pydantic import ConfigDict, ValidationError

from stayline.config.log import log
from stayline.core import Entry, State
from stayline.engine.base.secrets import derive
from stayline.engine.journal.vault import decrypt, encrypt
from stayline.protocol.base import Output
from stayline.store.sessions import Snapshot

VERSION = 1
EVERY_ROWS = 200


class Contents(Output):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    version: int
    state: State
    turn_entries: list[int]
    """For each of the open turn's entries, where it first comes in `_entries`."""


class Snapshots:
    def __init__(self, master_secret: bytes) -> None:
        self._key = derive(master_secret, "snapshots")

    def of(self, state: State) -> Snapshot:
        entries = [id(entry) for entry in _entries(state)]
        places = [entries.index(entry) for entry in entries[len(state.history) :]]
        contents = Contents(version=VERSION, state=state, turn_entries=places)
        # Pydantic's own JSON cannot hold half of a surrogate pair, which a model's text may.
        data = contents.model_dump(mode="json", exclude_unset=True, context="reveal")
        text = json.dumps(data, separators=(",", ":"))
        return Snapshot(state.seq, encrypt(self._key, text.encode(), state.id))

    def state_in(self, snapshot: Snapshot, session_id: str) -> State | None:
        """None if the journal must be folded instead. The state may lack its oldest history."""
        text = decrypt(self._key, snapshot.data, session_id)
        if not text or (data := json.loads(text))["version"] != VERSION:
            return None
        try:
            contents = Contents.model_validate(data)
        except ValidationError as error:
            where = error.errors()[0]["loc"]
            log.warning("A snapshot does not fit its version", session=session_id, at=where)
            return None
        state = contents.state
        _share_entries(state, contents.turn_entries)
        _share_calls(state)
        state.snapshot_seq = snapshot.seq
        return state


def _entries(state: State) -> list[Entry]:
    """The history's, then the open turn's. Those are in the history too, unless it forgot them."""
    turn = state.turn
    return [*state.history, *turn.replies, turn.latest] if turn and turn.latest else state.history


def _share_entries(state: State, places: list[int]) -> None:
    """JSON has a copy wherever the state had one object in two places, which the fold relies on."""
    if state.turn and places:
        entries = _entries(state)
        *state.turn.replies, state.turn.latest = (entries[place] for place in places)


def _share_calls(state: State) -> None:
    tasks = state.tasks.values()
    entries = [*_entries(state), *(entry for task in tasks for entry in task.entries)]
    calls = {call.request.id: call for entry in entries for call in entry.calls}
    state.unsettled = {id_: calls.get(id_, call) for id_, call in state.unsettled.items()}
    for task in tasks:
        task.latest_call = task.latest_call and calls[task.latest_call.request.id]
