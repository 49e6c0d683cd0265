"""What every store does."""

import asyncio
from contextlib import suppress
from itertools import count

import pytest

from stayline.protocol.errors import NotFound, Unavailable
from stayline.protocol.specs import SessionFilter
from stayline.store.sessions import LEASE_MS, Change, Fenced, Held, Renewal, Snapshot, Stored
from tests.store.changes import NOW, claimed, create, found, rows, seqs, summary

LATER = NOW + LEASE_MS + 1


async def test_another_worker_loads_what_was_stored(store, connect):
    await store.create(Change(rows(1, 2), {"a": b"\0\xff"}, summary("s")))
    other = await connect()
    assert await other.load("p", "s") == Stored(None, rows(1, 2), {"a": b"\0\xff"})

    claim = await store.claim("p", "s", "first", NOW)
    await store.append(claim, Change(rows(3), snapshot=Snapshot(3, b"old")))
    await store.append(claim, Change(rows(4, 5), {"b": b"key"}, snapshot=Snapshot(4, b"\0new")))
    keys = {"a": b"\0\xff", "b": b"key"}
    assert await other.load("p", "s") == Stored(Snapshot(4, b"\0new"), rows(5), keys)
    assert await other.rows("p", "s") == rows(1, 2, 3, 4, 5)
    assert await other.rows("p", "s", after=2, limit=2) == rows(3, 4)
    assert await other.rows("p", "s", limit=0) == await other.rows("p", "s", after=5) == []


async def test_a_session_is_found_only_in_its_project_and_until_it_is_deleted(store):
    async def assert_absent(project, session_id):
        for method in (store.load, store.rows, store.delete):
            with pytest.raises(NotFound):
                await method(project, session_id)
        with pytest.raises(NotFound):
            await store.claim(project, session_id, "second", NOW)
        assert await store.owner(project, session_id) is None

    claim = await claimed(store, "s", labels={"a": "b"})
    await assert_absent("other", "s")
    await assert_absent("p", "s\0")
    assert (await store.find("other", SessionFilter(labels={"a": "b"}))).sessions == []
    assert await store.status("s") == "running"

    await store.delete("p", "s")
    await assert_absent("p", "s")
    assert await store.status("s") is None
    assert await found(store, labels={"a": "b"}) == []
    with pytest.raises(Fenced):
        await store.append(claim, Change(rows(2)))


async def test_a_lease_holds_until_it_lapses_is_released_or_is_overridden(store):
    first = await claimed(store, "s")
    assert await store.claim("p", "s", "second", NOW + 1) == Held("first")
    assert await store.claim("p", "s", "second", NOW + 1, over="third") == Held("first")
    second = await store.claim("p", "s", "second", NOW, over="first")
    await store.release(first)
    assert await store.owner("p", "s") == "second"
    await store.release(second)
    assert await store.owner("p", "s") is None
    third = await store.claim("p", "s", "third", NOW)
    again = await store.claim("p", "s", "third", NOW)
    fourth = await store.claim("p", "s", "fourth", LATER)
    assert [claim.epoch for claim in (first, second, third, again, fourth)] == [1, 2, 3, 4, 5]


async def test_one_of_many_claims_wins(store, connect):
    await create(store, "s")
    stores = [store, await connect()] * 4
    results = await asyncio.gather(*(s.claim("p", "s", f"w{n}", NOW) for n, s in enumerate(stores)))
    (winner,) = (result for result in results if not isinstance(result, Held))
    assert results.count(Held(winner.owner)) == 7


async def test_a_fenced_append_changes_nothing(store):
    old = await claimed(store, "s", labels={"a": "b"})
    new = await store.claim("p", "s", "second", NOW, over="first")
    stale = Change(rows(2), {"a": b"key"}, summary("s", status="stopped"), Snapshot(2, b"state"))
    refused, stored = store.append(old, stale), store.append(new, Change(rows(2, data="new")))
    with pytest.raises(Fenced):
        await refused
    await stored
    assert await store.load("p", "s") == Stored(None, rows(1) + rows(2, data="new"), {})
    assert await found(store, status=["running"], labels={"a": "b"}) == ["s"]
    assert await store.owner("p", "s") == "second"


async def test_an_append_that_races_a_claim_is_loaded_or_fenced(store, connect):
    other = await connect()
    claims = [await claimed(store, f"s{n}") for n in range(24)]

    async def race(claim, head_start):
        acknowledged, begun = [1], asyncio.Event()

        async def write():
            with suppress(Fenced):
                for seq in count(2):
                    if seq > head_start:
                        begun.set()
                    await store.append(claim, Change(rows(seq)))
                    acknowledged.append(seq)

        async def take():
            await begun.wait()
            await other.renew("second", "n", claims[::-1], NOW)
            await other.claim("p", claim.session_id, "second", NOW, over="first")
            return [row.seq for row in (await other.load("p", claim.session_id)).rows]

        _, loaded = await asyncio.gather(write(), take())
        assert loaded == acknowledged == await seqs(store, claim.session_id)

    await asyncio.gather(*(race(claim, n) for n, claim in enumerate(claims)))


@pytest.mark.parametrize("bad", [rows(2, 2), rows(2, data="\ud800"), rows(2, 2**70)])
async def test_a_bad_append_fails_alone(store, bad):
    claims = [await claimed(store, name) for name in "abcde"]
    await store.claim("p", "d", "second", NOW, over="first")
    appends = [store.append(c, Change(bad if c.session_id == "b" else rows(2))) for c in claims]
    a, b, c, d, e = await asyncio.gather(*appends, return_exceptions=True)
    assert a is c is e is None and isinstance(d, Fenced)
    assert isinstance(b, Unavailable) and not isinstance(b, Fenced)
    assert [await seqs(store, name) for name in "abcde"] == [[1, 2], [1], [1, 2], [1], [1, 2]]


async def test_renewal_extends_leases_and_reports_the_lost_and_the_lapsed(store):
    names = ["kept", "taken", "deleted", "released", "dropped"]
    kept, taken, deleted, released, _ = [await claimed(store, name) for name in names]
    await claimed(store, "over", status="stopped")
    await create(store, "unowned")
    await store.claim("p", "taken", "second", LATER)
    await store.delete("p", "deleted")
    await store.release(released)

    renewal = await store.renew("first", "n", [kept, taken, deleted, released], LATER)
    assert renewal.lost == [taken, deleted]
    assert sorted(renewal.lapsed) == [("p", "dropped"), ("p", "released")]
    assert await store.claim("p", "kept", "second", LATER + LEASE_MS - 1) == Held("first")
    assert await store.owner("p", "over") is await store.owner("p", "released") is None


async def test_a_nodes_living_workers_are_listed_latest_first(store):
    for worker, node, at_ms in [("a", "n", 0), ("b", "n", 1), ("c", "m", 2), ("a", "n", 3)]:
        assert await store.renew(worker, node, [], NOW + at_ms) == Renewal([], [])
    await store.check()
    assert await store.workers("n", NOW + 3) == ["a", "b"]
    assert await store.workers("n", NOW + LEASE_MS + 2) == ["a"]
    await store.renew("c", "m", [], NOW + 5 * LEASE_MS)
    assert await store.workers("n", NOW) == []


async def test_listing_filters_and_pages(store):
    await create(store, "a", name="x", labels={"team": "red", "tier": "1"})
    await create(store, "b", channel="c", labels={"team": "red"}, status="stopped")
    claim = await claimed(store, "c", name="x", labels={"team": "blue", "tier": "1", "old": "1"})
    now = summary("c", name="x", labels={"team": "red", "tier": "1"}, status="paused")
    now = now.model_copy(update={"started_at_ms": NOW + 1, "stopped_at_ms": NOW + 2})
    await store.append(claim, Change(rows(2), summary=now))
    await store.append(claim, Change(rows(3)))

    assert (await store.find("p", SessionFilter(limit=1))).sessions == [now]
    assert await found(store, name="x") == ["c", "a"]
    assert await found(store, channel="c") == ["b"]
    assert await found(store, status=["paused", "stopped"]) == ["c", "b"]
    assert await found(store, labels={"team": "red", "tier": "1"}) == ["c", "a"]
    assert await found(store, labels={"tier": "1"}, status=["running"]) == ["a"]
    assert await found(store, labels={"team": "blue"}) == []
    assert await found(store, labels={"old": "1"}) == []
    for labels in ({}, {"team": "red"}):
        page = await store.find("p", SessionFilter(labels=labels, limit=2))
        rest = await store.find("p", SessionFilter(labels=labels, cursor=page.next_cursor))
        assert [s.id for s in page.sessions + rest.sessions] == ["c", "b", "a"]
        assert rest.next_cursor is None


async def test_any_text_comes_back_as_it_was(store):
    longest = "".join(chr(0x10000 + n * 4001) for n in range(256))
    texts = ["a\0b", "a\x010b", "a\1b", "ab", "'\"\\{,}%$1", "NULL", longest]
    for n, text in enumerate(texts):
        claim = await claimed(store, f"s{n}", name=text, channel=text)
        labelled = summary(f"s{n}", name=text, channel=text, labels={text: text[::-1]})
        await store.append(claim, Change(rows(2, data=text), {text: b""}, labelled))
        wanted = SessionFilter(name=text, channel=text, labels=labelled.labels)
        assert (await store.find("p", wanted)).sessions == [labelled]
        assert await store.load("p", f"s{n}") == Stored(
            None, rows(1) + rows(2, data=text), {text: b""}
        )


async def test_a_closed_store_is_unavailable(store):
    claim = await claimed(store, "s")
    await store.close()
    with pytest.raises(Unavailable):
        await store.load("p", "s")
    with pytest.raises(Unavailable):
        await store.append(claim, Change(rows(2)))
