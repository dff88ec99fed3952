"""The service's log, as text or as one JSON object a line. Either is masked."""

import json
import logging
from datetime import UTC, datetime

from connectors.core.masking import Masker

_FIELDS = ("incident", "look", "verdict", "seconds", "trace_id")  # Given as `extra`.
_WITH_OWN_HANDLERS = ("dbos", "uvicorn", "uvicorn.access")


class _Text(logging.Formatter):
    def __init__(self, masker: Masker) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        self._masker = masker

    def format(self, record: logging.LogRecord) -> str:
        return self._masker.text(super().format(record))


class _Json(_Text):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": self._masker.text(record.getMessage()),
            **{name: value for name in _FIELDS if (value := getattr(record, name, None)) is not None},
        }
        if record.exc_info:
            line["exception"] = self._masker.text(self.formatException(record.exc_info))
        return json.dumps(line)


def start_logging(as_json: bool, masker: Masker) -> None:
    """Libraries' lines and Python's warnings take the same form."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json(masker) if as_json else _Text(masker))
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("investigator").setLevel(logging.INFO)
    for name in _WITH_OWN_HANDLERS:
        logging.getLogger(name).handlers = [handler]
        logging.getLogger(name).propagate = False
