"""A real server whose database fails under a call."""

import asyncio
import os
import subprocess
from contextlib import suppress

import pytest

from stayline.testing import SimulatedCaller
from tests.commands import stayline
from tests.postgres import PASSWORD
from tests.servers import KEY, SCRIPTED, Server, clean_environment

SECRET = "a-secret-for-the-tests"


class Caller(SimulatedCaller):
    """Counts the replies that it hears, since no event tells of them while nothing is stored."""

    replies = 0

    def _receive_audio(self, chunk):
        self.replies += chunk.offset_ms == 0
        super()._receive_audio(chunk)


async def answered(caller, text):
    await caller.type(text)
    assert (await caller.next("turn.ended")).outcome == "ok"


async def readiness(server):
    return (await asyncio.to_thread(server.api.get, f"{server.url}/readyz")).status_code


def asked(server, session_id):
    return [content for role, content in server.history(session_id) if role == "user"]


async def test_a_short_outage_loses_nothing_and_a_long_one_is_apologised_for(
    tmp_path, postgres, url
):
    with Server(tmp_path, SCRIPTED, "--database", url, STAYLINE_SECRET=SECRET) as server:
        session_id = server.create()
        async with Caller(server.url, session_id, KEY) as caller:
            await answered(caller, "Before.")

            with postgres.frozen():
                during = asyncio.create_task(answered(caller, "During."))
                await caller.until(lambda: caller.replies == 2)
                assert not during.done()
            await during
            assert not caller.seen("error")

            postgres.stop()
            assert await readiness(server) == 503
            assert server.api.get(f"{server.url}/healthz").status_code == 200
            assert server.api.post("sessions", json={}).status_code == 503
            typing = asyncio.create_task(caller.type("Too long."))
            await caller.until(lambda: caller.replies == 4)  # The answer, then the apology.
            postgres.start()
            await typing
            assert (await caller.next("error")).code == "store_failed"

        assert await readiness(server) == 200
        assert asked(server, session_id) == ["Before.", "During.", "Too long."]
        assert "sorry" in server.history(session_id)[-1][1].lower()
        async with Caller(server.url, server.create(), KEY) as caller:
            await answered(caller, "After.")
    assert PASSWORD not in server.log + server.printed and "Traceback" not in server.log


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "data").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs to mount a file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


async def test_a_call_goes_on_once_a_full_disk_has_room(tmp_path, small_disk):
    with Server(tmp_path) as server:
        session_id = server.create()
        async with Caller(server.url, session_id, KEY) as caller:
            await answered(caller, "Before.")
            for _ in range(300):  # Until these sessions have used up the journal's reserve.
                with suppress(OSError), (small_disk / "ballast").open("ab", buffering=0) as file:
                    file.write(bytes(4 * 2**20))
                if server.api.post("sessions?start=false", json={}).is_error:
                    break
            during = asyncio.create_task(answered(caller, "During."))
            await caller.until(lambda: caller.replies == 2)
            assert await readiness(server) == 503 and not during.done()
            (small_disk / "ballast").unlink()
            await during
            assert await readiness(server) == 200
        assert asked(server, session_id) == ["Before.", "During."]


def test_doctor_checks_the_database(tmp_path, postgres, url):
    (tmp_path / "stayline.toml").write_text(f"{SCRIPTED}[workspace]\nenabled = false\n")
    command = ["doctor", "--data", tmp_path / "data", "--port", 0, "--database"]
    environment = clean_environment(STAYLINE_SECRET=SECRET, STAYLINE_API_KEY=KEY)
    done = stayline(*command, url, cwd=tmp_path, env=environment)
    assert "ok    database: PostgreSQL" in done.stdout
    assert postgres.sql(r"\dn stayline", url=url) == ""
    assert not (tmp_path / "data" / "stayline.db").exists()

    done = stayline(*command, f"{url}?keepalives=1", cwd=tmp_path, env=environment)
    assert "warn  database: " in done.stdout and "keepalives" in done.stdout
    with postgres.pooler(url, pool_mode="transaction") as pooled:
        done = stayline(*command, pooled, cwd=tmp_path, env=environment, succeeds=False)
    assert "FAIL  database: " in done.stdout and "pool_mode = session" in done.stdout

    done = stayline(*command, f"{url}_absent", cwd=tmp_path, env=environment, succeeds=False)
    assert "FAIL  database: " in done.stdout and PASSWORD not in done.stdout
