"""Names for the user's own provider objects and classes, so that a spec can refer to them.

Names follow the order in which the objects are first used, so an app that is loaded again gives
the same ones, and its stored sessions resume.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

PREFIX = f"{__name__}:"  # Stored sessions hold these names, so this module cannot move.
_objects: WeakValueDictionary[str, Any] = WeakValueDictionary()
_made: Counter[str] = Counter()


def name_for(provider: object) -> str:
    name = next((name for name, known in list(_objects.items()) if known is provider), None)
    if name is None:
        kind = (provider if isinstance(provider, type) else type(provider)).__name__
        _made[kind] += 1
        _objects[name := f"{kind}_{_made[kind]}"] = provider
    return PREFIX + name


def __getattr__(name: str) -> Callable[[], object]:
    """What makes the provider for a session: its class, or a function that gives the one object."""
    if (provider := _objects.get(name)) is None:
        raise AttributeError("this process has no such provider object. Give the agent again")
    return provider if isinstance(provider, type) else lambda: provider
