"""What can be asked of a workspace. The routes, the tools and the SDK all come from this table."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Any

from stayline.protocol.operations.base import Operation, registered


@cache
def operations() -> dict[str, type[Operation[Any]]]:
    """Every operation by name, such as `fs.read`. Each module here is one service's."""
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return dict(sorted(registered.items()))
