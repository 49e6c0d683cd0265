"""A session's state in one piece, so that opening it does not take longer as it grows.

A snapshot is a pickle, sealed under the master secret and the code that defines the state. So
nobody else's is ever loaded, and one from another release is passed by for the journal.
"""

import hashlib
import pickle
from functools import cache
from pathlib import Path

import pydantic

from stayline.core.journal.state import State
from stayline.engine.base.secrets import derive
from stayline.engine.journal.vault import decrypt, encrypt
from stayline.store.sessions import Snapshot

EVERY_ROWS = 200


@cache
def _code() -> str:
    root = Path(__file__).parents[2]
    sources = sorted([*root.glob("core/**/*.py"), *root.glob("protocol/*.py")])
    return pydantic.VERSION + hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()


class Snapshots:
    def __init__(self, master_secret: bytes) -> None:
        self._key = derive(master_secret, f"snapshots of {_code()}")

    def of(self, state: State) -> Snapshot:
        return Snapshot(state.seq, encrypt(self._key, pickle.dumps(state), state.id))

    def state_in(self, snapshot: Snapshot, session_id: str) -> State | None:
        """It may lack its oldest history."""
        if not (data := decrypt(self._key, snapshot.data, session_id)):
            return None
        state: State = pickle.loads(data)
        state.snapshot_seq = snapshot.seq
        return state
