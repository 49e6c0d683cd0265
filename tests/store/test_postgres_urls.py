"""URLs as hosting services give them, on a real server: with TLS, and through PgBouncer."""

import asyncio

import asyncpg
import pytest

from stayline.config.settings import StoreSettings
from stayline.protocol.errors import StaylineError, Unavailable
from stayline.store.postgres import examine, open_store
from stayline.store.postgres.store import PostgresStore
from stayline.store.postgres.url import _system_context
from tests.postgres import PASSWORD

ENCRYPTED = """
    SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
    WHERE application_name = 'managed'
"""


@pytest.fixture(autouse=True)
def _no_certificates_at_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    _system_context.cache_clear()


@pytest.fixture
def certificate(postgres, url):
    with postgres.with_tls() as path:
        yield path


async def use(url, then=lambda: None):
    store = await open_store(url, StoreSettings())
    try:
        await asyncio.gather(*(store.notes("key") for _ in range(20)))
        return then()
    finally:
        await store.close()


@pytest.mark.parametrize(
    ("options", "warned"),
    [
        ("sslmode=require&channel_binding=require", "channel_binding"),
        ("channel_binding=require", "channel_binding"),
        ("sslmode=require&supa=base-pooler.x&pgbouncer=true", "pgbouncer, supa"),
        ("ssl=true&connect_timeout=10&keepalives=1&keepalives_idle=30", "keepalives, keepalives_"),
        ("sslrootcert=system", None),
        ("sslmode=verify-full&gssencmode=disable&channel_binding=prefer&sslsni=1", None),
        ("sslmode=verify-ca&sslrootcert={certificate}&options=-c%20work_mem%3D8MB", None),
    ],
)
async def test_a_managed_url_works(
    postgres, url, certificate, options, warned, monkeypatch, caplog
):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    options = options.format(certificate=certificate)
    managed = f"{url.replace('127.0.0.1', 'localhost')}?application_name=managed&{options}"
    assert await use(managed, lambda: postgres.sql(ENCRYPTED)) == "t"
    assert warned in caplog.text if warned else not caplog.text


@pytest.mark.parametrize(
    ("host", "trusted", "options"),
    [
        ("localhost", False, "sslrootcert=system"),
        ("localhost", False, "sslmode=verify-full"),
        ("127.0.0.1", True, "sslrootcert=system"),
    ],
)
async def test_a_certificate_is_checked(url, certificate, host, trusted, options, monkeypatch):
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with pytest.raises(Unavailable, match=r"not trusted.*sslrootcert=FILE"):
        await examine(f"{url.replace('127.0.0.1', host)}?{options}")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("channel_binding=require", "channel_binding"),  # This server has no TLS.
        ("channel_binding=require&sslmode=disable", "channel_binding"),
        ("channel_binding=requird", "channel_binding"),
        ("gssencmode=require", "gssencmode"),
        ("require_auth=scram-sha-256", "require_auth"),
        ("sslaccept=strict", "sslaccept"),
        ("hostaddr=127.0.0.1", "hostaddr"),
        ("sslmode=require&sslrootcert=system", "needs sslmode=verify-full"),
        ("sslmode=verify-ca", "sslrootcert=FILE"),
        ("sslrootcert=system&ssl_min_protocol_version=TLSv1.3", "ssl_min_protocol_version"),
        ("sslmode=verify-full&sslrootcert=absent.pem", "sslrootcert names, absent.pem"),
        ("connect_timeout=soon", "connect_timeout"),
        ("colour=blue", '"colour". Remove'),
    ],
)
async def test_what_cannot_be_honoured_is_refused_by_name(url, options, named):
    with pytest.raises(StaylineError, match=named) as caught:
        await examine(f"{url}?{options}")
    assert PASSWORD not in str(caught.value)


async def test_a_demand_in_the_environment_counts_too(url, monkeypatch):
    monkeypatch.setenv("PGGSSENCMODE", "require")
    with pytest.raises(StaylineError, match="gssencmode"):
        await examine(url)


async def test_a_pooler_in_session_mode_works(postgres, url):
    with postgres.pooler(url, pool_mode="session") as pooled:
        await use(pooled)
        assert "schema version" in await examine(pooled)


@pytest.mark.parametrize("mode", ["transaction", "statement"])
@pytest.mark.parametrize(("size", "in_turn"), [(1, 0), (2, 1), (4, 0), (4, 1)])
async def test_a_pooler_that_shares_connections_is_refused_and_left_clean(
    postgres, url, mode, size, in_turn
):
    settings = {"pool_mode": mode, "default_pool_size": size, "server_round_robin": in_turn}
    with postgres.pooler(url, **settings) as pooled:
        others = [await asyncpg.connect(pooled, statement_cache_size=0) for _ in range(size)]
        traces = "SELECT current_setting('enable_seqscan'), pg_sleep(0.05)"  # It fills the pool.
        await asyncio.gather(*(other.fetchval(traces) for other in others))
        for attempt in (examine, use):
            with pytest.raises(Unavailable, match=r"transaction.*pool_mode = session"):
                await attempt(pooled)
        assert await asyncio.gather(*(other.fetchval(traces) for other in others)) == ["on"] * size
        for other in others:
            other.terminate()


async def test_a_pooler_that_changes_its_mode_later_is_named(postgres, url):
    await use(url)
    with postgres.pooler(url, pool_mode="transaction", server_round_robin=1) as pooled:
        store = PostgresStore(pooled, StoreSettings())
        asked = (store.status(f"s{n}") for n in range(100))
        errors = await asyncio.gather(*asked, return_exceptions=True)
        await store.close()
    assert any("pool_mode = session" in str(error) for error in errors)
