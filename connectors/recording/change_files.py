"""Reading and writing changes.jsonl."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from connectors.core.config.documents import json_problem
from connectors.core.config.spelling import respelled
from connectors.core.errors import InputError, field_path, first_problem
from connectors.core.telemetry.changes import Change
from connectors.core.text import load_json
from connectors.recording.files import RecordingFile
from connectors.recording.json_lines import read_records
from connectors.recording.times import read_times


def read_changes(file: RecordingFile, near: datetime | None = None) -> Iterator[Change]:
    records = list(read_records(file, _fields))
    lines: dict[str, int] = {}
    for number, fields in records:
        lines.setdefault(str(fields.get("time") or ""), number)
    times = read_times(file, lines, near)
    for number, fields in records:
        try:
            yield Change.model_validate(fields | {"time": times[str(fields["time"])]})
        except ValidationError as error:
            location, cause = first_problem(error)
            raise InputError.at(file, number, f"{field_path(location)}: {cause}") from None


def changes_jsonl(changes: Iterable[Change]) -> bytes:
    return "".join(change.model_dump_json(exclude_defaults=True) + "\n" for change in changes).encode()


def _fields(line: str) -> dict[str, Any]:
    """Keeps a number as it was written, so that version 1.10 is not 1.1."""
    if line.startswith("["):
        raise ValueError(
            "expected a JSON object, one change on each line; to turn an array into lines, use jq -c '.[]'"
        )
    try:
        fields = load_json(line, parse_float=str, parse_int=str)
    except json.JSONDecodeError as error:
        raise ValueError(f"expected one change on each line: {json_problem(error)}") from None
    if not isinstance(fields, dict):
        raise ValueError("expected a JSON object, one change on each line")
    return dict(respelled(fields, Change))
