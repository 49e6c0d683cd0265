"""What every store does for the operator: notes, counts, search and retention."""

import asyncio
import json
from itertools import product

import pytest

from stayline.protocol.errors import NotFound
from stayline.protocol.specs import SessionFilter
from stayline.store.sessions import Change, Fenced, KeyValue, Row, Window
from tests.store.changes import NOW, claimed, create, found, rows, summary


def note(key, due_at_ms=NOW):
    return KeyValue("to do", key, "p", due_at_ms, "{}")


async def test_a_note_is_stored_with_its_rows_or_not_at_all(store):
    claim = await claimed(store, "s")
    await store.append(claim, Change(rows(2), notes=[note("kept")]))
    await store.claim("p", "s", "second", NOW, over="first")
    with pytest.raises(Fenced):
        await store.append(claim, Change(rows(3), notes=[note("fenced")]))
    assert await store.notes("to do") == [note("kept")] and not await store.notes("other")


async def test_a_note_is_stored_with_a_delete_or_not_at_all(store):
    await create(store, "s")
    await store.delete("p", "s", [note("kept")])
    with pytest.raises(NotFound):
        await store.delete("p", "s", [note("too late")])
    assert await store.notes("to do") == [note("kept")]


async def test_a_note_that_is_due_goes_to_one_worker_until_it_is_due_again(store, connect):
    await store.put_note(note("later", NOW + 9))
    for due_at_ms in (NOW + 9, NOW):
        await store.put_note(note("now", due_at_ms))
    takers = (each.take_notes("to do", NOW, NOW + 5, 10) for each in (store, await connect()))
    assert sorted(await asyncio.gather(*takers)) == [[], [note("now", NOW + 5)]]
    assert await store.take_notes("to do", NOW + 9, NOW + 20, 1) == [note("now", NOW + 20)]
    await store.drop_note("to do", "now")
    assert await store.notes("to do") == [note("later", NOW + 9)]


async def test_sessions_are_counted_and_found_by_their_age(store):
    await create(store, "live")
    await create(store, "old", status="stopped", stopped_at_ms=NOW)
    await create(store, "new", status="error", stopped_at_ms=NOW + 10)
    await create(store, "unstarted", status="idle")
    assert (await store.count_active("p"), await store.count_active("other")) == (1, 0)
    assert sorted(await store.ended_before(NOW + 5, 10)) == [("p", "old"), ("p", "unstarted")]


async def test_a_search_finds_only_what_was_said_and_is_not_sensitive(store):
    for session_id, kind, data in [
        ("said", "UserSaid", '{"text":"A 100% Refund, caf\\u00e9\\u0000"}'),
        ("masked", "UserSaid", '{"text":"refund","sensitive":true}'),
        ("other", "ToolFinished", '{"text":"refund"}'),
    ]:
        await store.create(Change([Row(1, NOW, kind, 1, data)], summary=summary(session_id)))
    assert await found(store, text="REFUND") == await found(store, text="café") == ["said"]
    assert await found(store, text="1%d") == await found(store, text="text") == []


async def test_a_search_ignores_case_in_any_alphabet(store):
    said = Row(1, NOW, "UserSaid", 1, json.dumps({"text": "Soy Ángel, Привет"}))
    await store.create(Change([said], summary=summary("s")))
    assert await found(store, text="ángel") == await found(store, text="ПРИВЕТ") == ["s"]


async def test_a_search_finds_whole_words_in_their_order_as_soon_as_they_are_stored(store):
    claim = await claimed(store, "s")
    for seq, text in enumerate(["The parcel's late, by 100%", "我的包裹在哪里", ""], 2):
        said = Row(seq, NOW, "ReplyEnded", 1, json.dumps({"text": text}))
        await store.append(claim, Change([said]))
    for text in ("PARCEL", "parcel's late", "100%", "%", "包裹"):
        assert await found(store, text=text) == ["s"], text
    for text in ("parc", "late parcel", "裹包", "?"):
        assert await found(store, text=text) == [], text
    assert not (await store.find("other", SessionFilter(text="parcel"))).sessions


async def test_pages_and_counts_hold_every_match_once_however_the_matches_are_spread(store):
    statuses = ["running", "stopped", "stopped", "error", "paused"]
    for n in range(60):
        labels = {"third": str(n % 3), "half": str(n // 30)}
        at_ms = NOW + n * 20_000 - n % 2 * 30_000  # Two clocks, which disagree.
        await create(store, f"s{n}", status=statuses[n % 5], labels=labels, created_at_ms=at_ms)
    everyone = (await store.find("p", SessionFilter(limit=60))).sessions
    for status, labels, window in product(
        ([], ["error", "running", "error"]),
        ({}, {"third": "1", "half": "0"}),
        (Window(), Window(NOW + 200_000, NOW + 900_000), Window(first_id="s25")),
    ):
        expected = [
            s.id
            for s in everyone[34 if window.first_id else 0 :]
            if s.status in (status or statuses) and labels.items() <= s.labels.items()
            if not window.to_ms or window.from_ms <= s.created_at_ms <= window.to_ms
        ]
        wanted, listed = SessionFilter(status=status, labels=labels, limit=2), []
        assert await store.count("p", wanted, window) == len(expected) > 0
        while wanted.cursor or not listed:
            page = await store.find("p", wanted, window)
            listed += [s.id for s in page.sessions]
            wanted = wanted.model_copy(update={"cursor": page.next_cursor})
        assert listed == expected
