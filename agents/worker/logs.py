"""A worker's logs: one JSON object a line, on standard error."""

import logging
from datetime import UTC, datetime

import orjson

from unskew.schemas.settings import Settings

STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class JsonLines(logging.Formatter):
    """What a call passes as `extra` becomes fields of the line."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in STANDARD},
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return orjson.dumps(line, default=str, option=orjson.OPT_NON_STR_KEYS).decode()


def log_as_json(settings: Settings) -> None:
    """The libraries narrate at the level `info`, so below `warning` they are heard only when debugging."""
    level = logging.getLevelNamesMapping()[settings.monitor.log_level.upper()]
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    libraries = logging.INFO if level == logging.DEBUG else max(level, logging.WARNING)
    logging.basicConfig(level=libraries, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("unskew").setLevel(level)
