"""Importing the native runtimes, which the `local` extra installs."""

import importlib
import importlib.util
from typing import Any

from stayline.config.extras import how_to_install
from stayline.protocol.errors import ProviderError
from stayline.providers._vendors.local import cores

_INSTALL = how_to_install("local")


def require(*modules: str) -> None:
    """Checks that the modules are installed, without the cost of importing them."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise ProviderError(f"Local models need {module}, which is not installed. {_INSTALL}")


def import_runtime(module: str) -> Any:
    cores.limit_spinning()
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise import_failure(module, str(error)) from error


def import_failure(module: str, reason: str) -> ProviderError:
    fix = "Install libgomp (Debian: libgomp1)." if "libgomp" in reason else _INSTALL
    return ProviderError(f"Cannot import {module} ({reason}). {fix}")
