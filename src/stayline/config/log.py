"""Stayline's log. It goes through `logging`, so a program that embeds us decides where it ends."""

import json
import logging
from datetime import UTC, datetime
from typing import Any

import structlog
from structlog.typing import EventDict

from stayline.config.settings import LogSettings


def _render(_logger: Any, _method: str, entry: EventDict) -> dict[str, Any]:
    message, exc_info = entry.pop("event"), entry.pop("exc_info", None)
    fields = "".join(f" {name}={_on_one_line(value)}" for name, value in entry.items())
    extra = {"fields": {"message": message, **entry}}
    return {"msg": f"{message}{fields}", "exc_info": exc_info, "extra": extra}


def _on_one_line(value: object) -> str:
    return str(value) if str(value).isprintable() else repr(value)


log: structlog.stdlib.BoundLogger = structlog.wrap_logger(
    logging.getLogger("stayline"), [_render], structlog.stdlib.BoundLogger
)


class _AsJson(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {"time": time, "level": record.levelname.lower(), "pid": record.process}
        entry |= getattr(record, "fields", None) or {"message": record.getMessage()}
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def configure(settings: LogSettings) -> None:
    """For a server. Whatever an app logs, these libraries' URLs and headers stay out."""
    for library in ("httpx2", "httpcore2", "websockets"):
        logging.getLogger(library).setLevel(logging.WARNING)
    logging.getLogger("stayline").setLevel(settings.level.upper())
    if settings.format == "json":
        for handler in logging.getLogger().handlers:
            handler.setFormatter(_AsJson())
