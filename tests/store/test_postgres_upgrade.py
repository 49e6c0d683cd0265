"""What an earlier release left in PostgreSQL."""

import asyncio
import time

import pytest

from stayline.protocol.errors import Unavailable
from stayline.store.postgres import examine, schema
from stayline.store.sessions import LEASE_MS, KeyValue
from tests.store.changes import found


async def test_an_erasure_that_version_1_kept_as_a_session_becomes_a_note(
    postgres, url, on_postgres, monkeypatch
):
    with monkeypatch.context() as earlier:
        earlier.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:1])
        await schema.migrate(url)
    rows = """
        INSERT INTO stayline.sessions (id, project, name, labels, status, created_at_ms, last_seq)
        VALUES ('ses_note', 'to erase on nod_x', 'ses_gone', '{}', 'idle', 7, 1),
            ('ses_kept', 'default', 'kept', '{}', 'stopped', 8, 1)
    """
    postgres.sql(rows, url=url)
    store = await on_postgres()
    assert await store.notes("to erase on nod_x") == [
        KeyValue("to erase on nod_x", "ses_gone", "", 7, "{}")
    ]
    assert await store.status("ses_kept") == "stopped" and not await store.notes("default")


async def test_what_was_said_before_words_were_indexed_is_still_found(
    postgres, url, on_postgres, monkeypatch
):
    with monkeypatch.context() as earlier:
        earlier.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:2])
        await schema.migrate(url)
    rows = """
        INSERT INTO stayline.sessions (id, project, labels, status, created_at_ms, last_seq)
        VALUES ('s', 'p', '{}', 'stopped', 8, 1);
        INSERT INTO stayline.journal VALUES (1, 1, 0, 8, 1, 'p', 'UserSaid', '{"text":"A refund"}')
    """
    postgres.sql(rows, url=url)
    store = await on_postgres()
    assert await found(store, text="refund") == ["s"] and not await found(store, text="parcel")


OLDER, NEWER = "wrk_1_aa@10.0.0.7:4000", "wrk_2_bb@tls:10.0.0.8:4000"
SESSION = f"""
    INSERT INTO stayline.sessions (id, project, labels, status, created_at_ms, last_seq, owner)
    VALUES ('s', 'p', '{{}}', 'running', 8, 1, '{OLDER}')
"""


@pytest.fixture
async def heartbeat(postgres, url, monkeypatch):
    """Of a worker from before TLS, in its schema."""

    def beat(ago_ms=0):
        at_ms = round(time.time() * 1000) - ago_ms
        postgres.sql(f"UPDATE stayline.workers SET seen_at_ms = {at_ms}", url=url)

    with monkeypatch.context() as earlier:
        earlier.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:3])
        await schema.migrate(url)
    postgres.sql(SESSION, f"INSERT INTO stayline.workers VALUES ('{OLDER}', 'n', 0)", url=url)
    return beat


@pytest.mark.parametrize("opening", [schema.migrate, examine])
async def test_nothing_is_upgraded_under_a_node_from_before_tls(postgres, url, heartbeat, opening):
    heartbeat()
    opened = asyncio.create_task(opening(url))
    while not (await asyncio.wait([opened], timeout=0.2))[0]:
        heartbeat()
    with pytest.raises(Unavailable, match=r"at 10\.0\.0\.7.* Stop every older node"):
        await opened
    assert postgres.sql("SELECT max(version) FROM stayline.migrations", url=url) == "3"


async def test_a_node_from_before_tls_is_outwaited_and_then_shut_out(heartbeat, on_postgres):
    heartbeat(ago_ms=LEASE_MS - 1_000)
    store = await on_postgres()
    for refused in (store.claim("p", "s", OLDER, 9), store.renew(OLDER, "n", [], 9)):
        with pytest.raises(Unavailable, match="Stop this node, and upgrade it"):
            await refused
    claim = await store.claim("p", "s", NEWER, 9)
    assert claim.epoch == 1 and not (await store.renew(NEWER, "n", [claim], 9)).lost
