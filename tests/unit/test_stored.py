"""What a release stored opens in every later one. Never regenerate a dump: add another."""

import sqlite3
from contextlib import closing
from pathlib import Path

from stayline import Stayline


def test_a_version_1_database_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "stayline.db")) as db:
        db.executescript((Path(__file__).with_name("stored") / "version_1.sql").read_text())
    sessions = Stayline(data=tmp_path).sessions
    (found,) = sessions.list(labels={"team": "a"})
    session = sessions.attach(found.id)
    info, history = session.get_info(), session.get_history()

    assert (info.name, info.status, info.metadata) == ("kept", "stopped", {"customer": 7})
    assert len(session.raw.events(session.app_id, found.id)) == info.last_seq
    assert [message.content for message in history[1:4]] == [
        "A table.",
        "ref 42",
        "You said: ref 42",
    ]
    assert history[4].interrupted and history[-1].content == "You said: Bye"
    assert [turn.outcome for turn in session.get_all_turns()] == [
        "ok",
        "ok",
        "interrupted",
        "error",
        "ok",
    ]
