"""The server's log: one JSON object a line, or plain lines on a terminal."""

import json
import logging
import re
import sys
from datetime import UTC, datetime

from placement.model.phrases import one_line

_PASSWORD_IN_URL = re.compile(r"(?<=://)([^/\s:@]*):[^/\s]*@")
# They log every request, with its address and query.
_TALKATIVE = ("alembic", "kazoo", "numba", "uvicorn")


def without_passwords(text: str) -> str:
    return _PASSWORD_IN_URL.sub(r"\1:***@", text)


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self.fields(record))

    def fields(self, record: logging.LogRecord) -> dict[str, str]:
        time = datetime.fromtimestamp(record.created, UTC)
        fields = {
            "time": time.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "source": record.name,
            "message": record.getMessage(),
            "user": getattr(record, "user", None),
            "job": getattr(record, "job", None),
            "traceback": self.formatException(record.exc_info) if record.exc_info else None,
        }
        return {name: without_passwords(text) for name, text in fields.items() if text}


class PlainLines(JsonLines):
    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record)
        job = f" (job {fields['job']})" if "job" in fields else ""
        line = f"{self.formatTime(record, '%H:%M:%S')} {fields['level']:7} {fields['message']}{job}"
        return "\n".join(map(one_line, (line, *fields.get("traceback", "").splitlines())))


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(PlainLines() if sys.stderr.isatty() else JsonLines())
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _TALKATIVE:
        logging.getLogger(name).setLevel(logging.WARNING)
