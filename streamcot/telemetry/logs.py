"""Logs on standard error: JSON lines for collectors, or plain lines for a person at a terminal.

Whatever a call passes as `extra` becomes fields of its JSON line.
"""

import logging
import sys
from datetime import UTC, datetime

import msgspec

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        line |= {key: value for key, value in vars(record).items() if key not in _STANDARD}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return msgspec.json.encode(line, enc_hook=str).decode()


def start_logging(structured: bool, level: str = "info") -> None:
    """Log streamcot at `level`, and libraries from warnings up: Kafka clients print their credentials below that."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonLines() if structured else logging.Formatter("%(levelname)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("streamcot", "streamcot_connectors"):
        logging.getLogger(package).setLevel(level.upper())
