"""A session's state in one piece, so that opening it does not take longer as it grows.

A snapshot is a pickle, signed with the master secret and with the code that defines the state. So
nobody else's is ever loaded, and one from another release is passed by for the journal.
"""

import hashlib
import hmac
import pickle
from functools import cache
from pathlib import Path

import pydantic

from stayline.core.state import State
from stayline.engine import views
from stayline.engine.keys import derive
from stayline.store.sessions import Snapshot, Store

EVERY_ROWS = 200
_SIGNATURE_BYTES = 32


@cache
def _code() -> str:
    root = Path(__file__).parents[1]
    sources = sorted([*root.glob("core/*.py"), *root.glob("protocol/*.py")])
    return pydantic.VERSION + hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()


class Snapshots:
    def __init__(self, master_secret: bytes) -> None:
        self._key = derive(master_secret, f"snapshots of {_code()}")

    def of(self, state: State) -> Snapshot:
        data = pickle.dumps(state)
        return Snapshot(state.seq, self._signature(state.id, data) + data)

    async def load(
        self, store: Store, project: str, session_id: str
    ) -> tuple[State, dict[str, bytes]]:
        """The state, which may lack its oldest history, and the sealed keys."""
        stored = await store.load(project, session_id)
        state, rows = State(session_id), stored.rows
        if snapshot := stored.snapshot:
            signature, data = snapshot.data[:_SIGNATURE_BYTES], snapshot.data[_SIGNATURE_BYTES:]
            if hmac.compare_digest(signature, self._signature(session_id, data)):
                state = pickle.loads(data)
                state.snapshot_seq = snapshot.seq
            else:
                rows = await store.rows(project, session_id)
        return views.fold(state, rows), stored.sealed_keys

    def _signature(self, session_id: str, data: bytes) -> bytes:
        return hmac.digest(self._key, session_id.encode() + data, "sha256")
