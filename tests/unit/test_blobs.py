"""One suite for both blob stores."""

import asyncio
import os
import subprocess
import sys

import pytest

from stayline import Unavailable
from stayline.config.settings import BlobSettings
from stayline.store.blobs import open_blobs
from tests.seaweed import KEYS, seaweed


@pytest.fixture(params=["disk", "s3"])
def blobs(request, tmp_path):
    return open_blobs(seaweed().settings() if request.param == "s3" else BlobSettings(), tmp_path)


async def stream(data, then=None):
    for at in range(0, len(data), 300_000):
        yield data[at : at + 300_000]
    if then:
        raise then


@pytest.mark.parametrize("size", [0, 5, 2**20, 17 * 2**20])
async def test_what_is_put_comes_back(blobs, size):
    await blobs.put("a/b", stream(data := os.urandom(size)))
    found = await blobs.get("a/b")
    assert found.size == size
    assert b"".join([chunk async for chunk in found.chunks]) == data


@pytest.mark.parametrize("size", [5, 9 * 2**20])
async def test_a_put_that_breaks_off_leaves_the_old_blob(blobs, size, tmp_path):
    await blobs.put("a/b", stream(b"old"))
    with pytest.raises(ConnectionResetError, match="the sender's own"):
        await blobs.put("a/b", stream(bytes(size), ConnectionResetError("the sender's own")))
    assert (await blobs.read("a/b"))[0] == b"old"
    assert not list(tmp_path.glob("blobs/.drafts/*"))


async def test_listing_and_deleting(blobs):
    for key in ("a/2", "a/1", "a/x@y/3", "ab/4"):
        await blobs.put(key, stream(b"."))
    assert await blobs.list("a") == ["a/1", "a/2", "a/x@y/3"]
    await blobs.delete(["a/1", "a/x@y/3", "a/never"])
    assert await blobs.list("a") == ["a/2"]
    assert await blobs.list("nothing") == []
    assert await blobs.get("a/1") is None and await blobs.read("a/1") is None


async def test_a_swap_needs_the_current_version(blobs):
    assert await blobs.swap("a/m", b"one", None)
    assert not await blobs.swap("a/m", b"two", None)
    _, first = await blobs.read("a/m")
    assert await blobs.swap("a/m", b"two", first)
    assert not await blobs.swap("a/m", b"three", first)
    data, second = await blobs.read("a/m")
    assert data == b"two"
    await blobs.delete(["a/m"])
    assert not await blobs.swap("a/m", b"back", second)
    assert await blobs.read("a/m") is None


async def test_one_of_two_racing_swaps_wins(blobs):
    await blobs.swap("a/m", b"old", None)
    _, version = await blobs.read("a/m")
    won = await asyncio.gather(blobs.swap("a/m", b"0", version), blobs.swap("a/m", b"1", version))
    assert won.count(True) == 1 and int((await blobs.read("a/m"))[0]) == won.index(True)


COUNT = """
import asyncio, pathlib, sys
from stayline.store.blobs_disk import DiskBlobs

async def count(blobs, left=40):
    while left:
        data, version = await blobs.read("a/n")
        left -= await blobs.swap("a/n", b"%d" % (int(data) + 1), version)

print(flush=True), input()
asyncio.run(count(DiskBlobs(pathlib.Path(sys.argv[1]))))
"""


def test_processes_that_share_a_folder_lose_no_swap(tmp_path):
    blobs = open_blobs(BlobSettings(), tmp_path)
    asyncio.run(blobs.swap("a/n", b"0", None))
    command, pipe = [sys.executable, "-c", COUNT, tmp_path / "blobs"], subprocess.PIPE
    writers = [subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) for _ in range(2)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
    for writer in writers:
        writer.communicate()
    assert asyncio.run(blobs.read("a/n"))[0] == b"80"


async def test_a_refusal_names_its_cause_and_no_secret(tmp_path):
    blobs = open_blobs(seaweed().settings(secret_access_key="not-the-secret"), tmp_path)
    with pytest.raises(Unavailable, match="SignatureDoesNotMatch") as refused:
        await blobs.read("a/b")
    assert "not-the-secret" not in str(refused.value)


async def test_keys_may_come_from_the_environment(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = seaweed().settings(access_key_id=None, secret_access_key=None)
    with pytest.raises(Unavailable, match="needs both access_key_id and secret_access_key"):
        open_blobs(settings, tmp_path)
    for name, value in KEYS.items():
        monkeypatch.setenv(f"AWS_{name.upper()}", value)
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", seaweed().endpoint)
    assert await open_blobs(settings, tmp_path).swap("a/b", b".", None)


def test_without_the_extra_the_error_names_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore", None)
    monkeypatch.delitem(sys.modules, "stayline.store.blobs_s3", raising=False)
    with pytest.raises(Unavailable, match=r"stayline\[s3\]"):
        open_blobs(BlobSettings(url="s3://bucket"), tmp_path)
