"""What an earlier release left in PostgreSQL."""

from stayline.store.postgres import schema
from stayline.store.sessions import KeyValue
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
