"""A file with one JSON object on each line."""

import re
from collections.abc import Callable, Iterator
from typing import TypeVar

import msgspec

from connectors.core.errors import InputError
from connectors.core.text import repair_json
from connectors.recording.files import RecordingFile

Record = TypeVar("Record")

_PADDING = " \t\n\0"  # A crash can leave a file padded with NULs.
_TITLE = re.compile(r'[^\[\]{}"]+')


def read_records(file: RecordingFile, parse: Callable[[str], Record]) -> Iterator[tuple[int, Record]]:
    """Each record with its line. `parse` raises ValueError with the cause. A title may come first."""
    lines = file.lines()
    started, title = False, None
    for number, line in lines:
        if not line or line.isspace():
            continue
        try:
            record = parse(line)
        except (ValueError, RecursionError) as error:
            fix = "; to turn an array into lines, use jq -c '.[]'" if line.startswith("[") else ""
            problem = InputError.at(file, number, f"{error}{fix}")
            if not started and _TITLE.fullmatch(line):
                title = title or problem
                continue
            notes = len(file.notes)
            if not _stops_early(line) or any(rest.strip(_PADDING) for _, rest in lines):
                raise problem from None
            if len(file.notes) == notes:  # A compressed stream notes its own cut.
                file.note_cut(number)
            return
        started = True
        yield number, record
    if title and not started:
        raise title


def _stops_early(line: str) -> bool:
    start = line.strip(_PADDING).rstrip("+-.eE")  # Half a number counts as malformed, not as truncated.
    try:
        msgspec.json.decode(repair_json(start.encode()), type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError) as error:
        return start.startswith("{") and "truncated" in str(error)
    return False
