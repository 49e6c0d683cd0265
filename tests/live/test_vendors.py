"""The checks of `stayline doctor --live`, for every hosted adapter with its default options.

`pytest -m live` runs them against each vendor whose key is set. Otherwise they meet the stand-ins.
"""

import os

import pytest

from stayline.config.settings import Config
from stayline.providers._registry.vendors import built_in
from stayline.testing._live import check_providers, table
from tests.live.stand_ins import stand_in

pytestmark = pytest.mark.slow

HOSTED = [
    (name, role)
    for name, vendor in built_in().items()
    for role, served in vendor.stages.items()
    if vendor.base_url and served.adapter
]
# Read now, as every test runs with the keys taken out of its environment.
KEYS = {name: os.getenv(vendor.key_variable) for name, vendor in built_in().items()}
KEY = "sk-test-0123456789abcdef"


async def checked(vendor, role, **settings):
    """The vendor's row. A recogniser or a model gets its speech from espeak-ng."""
    agent = {role: vendor}
    config = Config.model_validate({"vendors": {vendor: settings}, "agents": {"default": agent}})
    (row,) = await check_providers(config, only=role)
    return row


@pytest.mark.live
@pytest.mark.timeout(300)
@pytest.mark.parametrize(("vendor", "role"), HOSTED)
async def test_the_vendor(vendor, role):
    if not KEYS[vendor]:
        pytest.skip(f"needs {built_in()[vendor].key_variable}")
    row = await checked(vendor, role, api_key=KEYS[vendor])
    print(table([row]))
    assert row.verdict == "ok"


@pytest.mark.parametrize(("vendor", "role"), HOSTED)
async def test_its_stand_in(vendor, role):
    with stand_in(vendor, role, KEY) as server:
        row = await checked(vendor, role, api_key=KEY, base_url=server.base_url)
    assert row.verdict == "ok" and row.first_output_ms is not None, table([row])


@pytest.mark.parametrize(("vendor", "role"), HOSTED)
async def test_a_wrong_key_fails_with_the_fix(vendor, role):
    with stand_in(vendor, role, "another") as server:
        row = await checked(vendor, role, api_key=KEY, base_url=server.base_url)
    print(table([row]))
    assert "key" in row.failure.lower() and KEY not in table([row])
