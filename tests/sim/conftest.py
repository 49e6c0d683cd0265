import pytest


@pytest.fixture
def plant(monkeypatch):
    """Swaps in a bug. One that is a function is given the real one first."""

    def plant(owner, name, bug):
        real = getattr(owner, name)
        planted = (lambda *args, **options: bug(real, *args, **options)) if callable(bug) else bug
        monkeypatch.setattr(owner, name, planted)

    return plant
