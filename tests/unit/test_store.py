import asyncio
import sqlite3

import pytest

from stayline.core.journal import records
from stayline.protocol.errors import Unavailable
from stayline.store import migrations
from stayline.store.database import Database


async def test_a_failing_write_does_not_take_its_batch_with_it(tmp_path):
    database = Database(tmp_path / "a.db")
    await database.write(lambda db: db.execute("CREATE TABLE t (n UNIQUE)"))

    def insert(*numbers):
        return database.write(lambda db: db.executemany("INSERT INTO t VALUES (?)", zip(numbers)))

    results = await asyncio.gather(insert(1), insert(2, 1), insert(3), return_exceptions=True)
    assert [isinstance(result, Unavailable) for result in results] == [False, True, False]
    assert await database.read(lambda db: db.execute("SELECT n FROM t").fetchall()) == [(1,), (3,)]
    database.close()


def test_a_migration_runs_once_and_a_failed_one_changes_nothing(tmp_path, monkeypatch):
    path, released = tmp_path / "a.db", migrations.MIGRATIONS
    Database(path).close()
    monkeypatch.setattr(migrations, "MIGRATIONS", [*released, "CREATE TABLE t (n); nonsense"])
    with pytest.raises(Unavailable):
        Database(path)
    monkeypatch.setattr(migrations, "MIGRATIONS", [*released, "CREATE TABLE t (n)"])
    Database(path).close()
    Database(path).close()
    assert sqlite3.connect(path).execute("PRAGMA user_version").fetchone() == (len(released) + 1,)

    monkeypatch.setattr(migrations, "MIGRATIONS", released)
    with pytest.raises(Unavailable, match="Upgrade"):
        Database(path)


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    (tmp_path / "a.db").write_text("precious " * 100)
    with pytest.raises(Unavailable, match=r"a\.db"):
        Database(tmp_path / "a.db")
    assert (tmp_path / "a.db").read_text() == "precious " * 100


def test_a_record_from_a_newer_release_is_refused():
    with pytest.raises(Unavailable, match="Upgrade"):
        records.decode("CallerLeft", records.VERSION + 1, "{}")
