"""Stayline's log. It goes through `logging`, so a program that embeds us decides where it ends."""

import logging
from typing import Any

import structlog
from structlog.typing import EventDict


def _render(_logger: Any, _method: str, entry: EventDict) -> dict[str, Any]:
    message, exc_info = entry.pop("event"), entry.pop("exc_info", None)
    fields = "".join(f" {name}={value}" for name, value in entry.items())
    return {"msg": f"{message}{fields}", "exc_info": exc_info}


log: structlog.stdlib.BoundLogger = structlog.wrap_logger(
    logging.getLogger("stayline"), [_render], structlog.stdlib.BoundLogger
)
