"""What it takes to write a provider, or to add a vendor as a plug-in."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stayline.providers._public import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        """Imported on first use, so that the SDK can read vendors' options without numpy."""
        if name == "__all__" or not name.startswith("_"):
            public = import_module("stayline.providers._public")
            if name == "__all__" or name in public.__all__:
                return getattr(public, name)
        raise AttributeError(f"module 'stayline.providers' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __getattr__("__all__")
