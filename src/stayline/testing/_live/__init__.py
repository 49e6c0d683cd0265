"""Tries each configured provider once, for real: `stayline doctor --live`, and `tests/live`."""

from stayline.testing._live.checks import check_providers
from stayline.testing._live.report import Row, table

__all__ = ["Row", "check_providers", "table"]
