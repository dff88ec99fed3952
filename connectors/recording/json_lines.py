"""A file of JSON records: one on each line, or indented, or joined end to end."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import TypeVar

import msgspec

from connectors.core.config.documents import json_problem
from connectors.core.errors import InputError
from connectors.core.text import BYTE_ORDER_MARK, repair_json
from connectors.recording.files import RecordingFile

Record = TypeVar("Record")

_PADDING = " \t\n\0"  # A crash can leave a file padded with NULs.
_TITLE = re.compile(r'[^\[\]{}"]+')
_NEXT_DOCUMENT = re.compile(f"[^{_PADDING}{BYTE_ORDER_MARK}]")


def read_records(file: RecordingFile, parse: Callable[[str], Record]) -> Iterator[tuple[int, Record]]:
    """Each record with its line. `parse` raises ValueError with the cause. A title may come first."""
    return _records(file, file.lines(), parse)


def read_documents(file: RecordingFile, parse: Callable[[str], Record]) -> Iterator[tuple[int, Record]]:
    """The same, where a record may also take many lines, or share one."""
    return _records(file, _documents(file), parse)


def _documents(file: RecordingFile) -> Iterator[tuple[int, str]]:
    """The first record shows the layout. Lines are streamed, and any other layout is held in memory."""
    lines = file.lines()
    for number, line in lines:
        if not line.strip() or _TITLE.fullmatch(line):
            yield number, line
        elif _is_whole(line) or not line.lstrip().startswith(("{", "[")):
            yield from chain([(number, line)], lines)
        else:
            yield from _split(file, number, "".join(chain([line], (rest for _, rest in lines))))


def _split(file: RecordingFile, first_line: int, text: str) -> Iterator[tuple[int, str]]:
    scanner = json.JSONDecoder(object_pairs_hook=len, parse_int=len)  # Only the ends are wanted, so nothing is kept.
    line, start, end = first_line, 0, 0
    while found := _NEXT_DOCUMENT.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            end = scanner.raw_decode(text, start)[1]
        except RecursionError:
            raise InputError.at(file, line, "not valid JSON: it is nested too deeply") from None
        except json.JSONDecodeError as error:
            if not _stops_early(text[start:], ("{", "[")):
                raise InputError.at(file, first_line + error.lineno - 1, json_problem(error)) from None
            file.note_cut(line)
            return
        yield line, text[start:end]


def _records(
    file: RecordingFile, lines: Iterator[tuple[int, str]], parse: Callable[[str], Record]
) -> Iterator[tuple[int, Record]]:
    started, title = False, None
    for number, line in lines:
        if not line or line.isspace():
            continue
        try:
            record = parse(line)
        except (ValueError, RecursionError) as error:
            problem = InputError.at(file, number, str(error))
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


def _is_whole(line: str) -> bool:
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _stops_early(line: str, openers: tuple[str, ...] = ("{",)) -> bool:
    start = line.strip(_PADDING).rstrip("+-.eE")  # Half a number counts as malformed, not as truncated.
    try:
        msgspec.json.decode(repair_json(start.encode()), type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError) as error:
        return start.startswith(openers) and "truncated" in str(error)
    return False
