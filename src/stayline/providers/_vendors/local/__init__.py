"""Models that run on this machine. Their runtimes are imported only when a model is used."""

from importlib import import_module
from typing import Any

_ADAPTERS = {"LocalListen": "listen", "LocalThink": "think", "LocalSpeak": "speak"}


def __getattr__(name: str) -> Any:
    """An adapter is imported on first use, so that reading the manifest loads none."""
    if name not in _ADAPTERS:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_ADAPTERS[name]}"), name)
