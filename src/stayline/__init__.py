"""Live voice agents whose conversations outlive every connection and process."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stayline.sdk._public import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        """The SDK is imported on first use, so that `import stayline` costs next to nothing."""
        if name == "__version__":
            return import_module("importlib.metadata").version("stayline")
        if name == "__all__" or not name.startswith("_"):
            public = import_module("stayline.sdk._public")
            if name == "__all__" or name in public.__all__:
                return getattr(public, name)
        raise AttributeError(f"module 'stayline' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __getattr__("__all__")
