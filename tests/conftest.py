import gc
import os
import signal

import pytest
from hypothesis import settings

from tests.sandboxes import end_sandboxes
from tests.servers import clean_environment

SLOW = {"agentbay", "browser", "deploy", "ops", "phone", "survival", "workspace", "e2e"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Wherever a test, or a program that it starts, would use the default language model.
os.environ["STAYLINE_LOCAL_LLM"] = "ibm-granite/granite-4.0-350m"

# A shell's background job ignores Ctrl-C, and so would every program that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("models") or item.path.parent.name in ("devices", "realtime"):
            item.add_marker(pytest.mark.alone)
        if item.get_closest_marker("alone") or {item.path.parent.name, item.path.name} & SLOW:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """No test can reach a vendor with the developer's keys, or touch the developer's sessions."""
    for name in os.environ.keys() - clean_environment().keys():
        monkeypatch.delenv(name)
    monkeypatch.setenv("STAYLINE_DATA", str(tmp_path / "default-data"))


@pytest.fixture(autouse=True, scope="module")
def _no_garbage_from_other_files():
    """Google's client, when it is collected, starts tasks on whichever loop is running."""
    gc.collect()


@pytest.fixture(scope="session")
def _steady_cache(tmp_path_factory):
    from tests.models.steady import mirror_cache  # It needs the `local` extra.

    return mirror_cache(tmp_path_factory.mktemp("models"))


@pytest.fixture(autouse=True)
def _steady_models(request, monkeypatch):
    """A test marked `models`, and any process that it starts, gets a voice that never varies."""
    if request.node.get_closest_marker("models"):
        monkeypatch.setenv("STAYLINE_MODELS", str(request.getfixturevalue("_steady_cache")))


@pytest.fixture(autouse=True, scope="session")
def _no_sandbox_is_left(tmp_path_factory):
    yield
    end_sandboxes(tmp_path_factory.getbasetemp())
