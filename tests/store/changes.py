"""Things to store."""

from stayline.protocol.specs import SessionFilter
from stayline.protocol.views import SessionSummary
from stayline.store.sessions import Change, Row

NOW = 1_800_000_000_000


def rows(*seqs, data='{"text":"caf\\u00e9 \\\\"}'):
    return [Row(seq, NOW, "Said", 1, data) for seq in seqs]


def summary(session_id, **fields):
    usual = dict.fromkeys(SessionSummary.model_fields)
    usual |= {"project": "p", "labels": {}, "status": "running", "created_at_ms": NOW}
    return SessionSummary(**usual | fields | {"id": session_id})


async def create(store, session_id, **fields):
    await store.create(Change(rows(1), summary=summary(session_id, **fields)))


async def claimed(store, session_id, **fields):
    await create(store, session_id, **fields)
    return await store.claim("p", session_id, "first", NOW)


async def seqs(store, session_id):
    return [row.seq for row in await store.rows("p", session_id)]


async def found(store, **wanted):
    return [session.id for session in (await store.find("p", SessionFilter(**wanted))).sessions]
