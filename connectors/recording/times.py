"""Times as people, spreadsheets and dashboards write them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache

from connectors.core.errors import InputError
from connectors.core.telemetry.changes import parse_time
from connectors.core.text import excerpt
from connectors.recording.files import RecordingFile

ROUNDED = r"^\d([.,]\d{1,5})?E\+\d+$"
_EXAMPLE = "such as 2026-03-01T12:00:00Z"
_CLOCK = re.compile(
    r"(?<!\d)(?P<hour>\d\d?)(?P<rest>:\d\d(:\d\d([.,]\d+)?)?) ?(?P<half>[AP]M)? ?"
    r"((UTC|GMT)?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?( [A-Z]{3,5}\b| \(.*\))?|(?P<utc>Z|UTC|GMT)\b)?"
)
_FILLER = re.compile(r"\b(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*|\bAT\b|(?<=\d)T\b|[-/.,:@]")
_PLAIN_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")
# Swapping day and month moves a date by four weeks or more, so only one reading can be this near the alert.
_NEAR = timedelta(days=13)

# With the day first and with the month first. Most spellings read the same both ways.
Readings = tuple[datetime | None, datetime | None]


def read_times(
    file: RecordingFile, lines: Mapping[str, int | None], near: datetime | None = None
) -> dict[str, datetime]:
    """The time that each spelling means. `lines` has each one's first line, and `near` is when the alert fired."""
    readings: dict[str, Readings] = {}
    for text, line in lines.items():
        try:
            readings[text] = _readings(text)
        except ValueError as error:
            cause = f"time {excerpt(text, 60)!r} {error}" if text else "time is empty"
            raise InputError.at(file, line, cause) from None
    order = _order(file, readings, lines, near)
    times = {text: moment for text, both in readings.items() if (moment := both[order])}
    if zoneless := next((text for text, moment in times.items() if moment.tzinfo is None), None):
        fix = "if that is wrong, end each time with its offset, such as +02:00"
        file.note(lines[zoneless], f"time {zoneless[:60]!r} has no zone, so such times were taken as UTC; {fix}")
    return {text: _zoned(moment) for text, moment in times.items()}


def _order(
    file: RecordingFile, readings: Mapping[str, Readings], lines: Mapping[str, int | None], near: datetime | None
) -> int:
    """Which of the two readings holds for the whole file."""
    against = [next((text for text, both in readings.items() if both[order] is None), None) for order in (0, 1)]
    if against[0] and against[1]:
        cause = f"has the month first, but {against[1][:60]!r} has the day first; write the year first, {_EXAMPLE}"
        raise InputError.at(file, lines[against[0]], f"time {against[0][:60]!r} {cause}")
    if any(against):
        return against.index(None)
    unclear = {text: (a, b) for text, (a, b) in readings.items() if a and b and a != b}
    if not unclear:
        return 0
    text, both = next(iter(unclear.items()))
    fits = [near is not None and any(abs(_zoned(pair[n]) - near) < _NEAR for pair in unclear.values()) for n in (0, 1)]
    either = f"time {text[:60]!r} may be {both[0].day} {both[0]:%B} or {both[1].day} {both[1]:%B}"
    if fits.count(True) != 1:
        raise InputError.at(file, lines[text], f"{either}; write the year first, {_EXAMPLE}")
    order = fits.index(True)
    taken = f"the {('day', 'month')[order]} was taken to come first, which fits the alert's date"
    file.note(lines[text], f"{either}; {taken}; to be sure, write the year first")
    return order


def _readings(written: str) -> Readings:
    text = " ".join(written.upper().split())
    if re.match(ROUNDED, written):
        raise ValueError("was rounded by a spreadsheet; export it in full")
    day_first = month_first = None
    with suppress(ValueError):
        if clock := _CLOCK.search(text):
            day, of_day = f"{text[: clock.start()]} {text[clock.end() :]}", _time_of_day(clock)
            day_first, month_first = (datetime.combine(reading, of_day) if reading else None for reading in _dates(day))
        elif not re.fullmatch(r"\d{4}-[-W\d]+", text):  # A bare date would pass for midnight.
            day_first = month_first = parse_time(text.replace(",", "."))
    if not (moment := day_first or month_first):
        raise ValueError(f"is not a date and time that can be read; write it with Z or an offset, {_EXAMPLE}")
    if not 1970 <= moment.year <= 2261:
        raise ValueError("is not between 1970 and 2261")
    return day_first, month_first


def _time_of_day(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["half"] and hour <= 12:
        hour = hour % 12 + (12 if clock["half"] == "PM" else 0)
    offset = f"{clock['sign']}{clock['hours']:0>2}:{clock['minutes'] or '00'}" if clock["sign"] else ""
    return time.fromisoformat(f"{hour:02}{clock['rest']}{'Z' if clock['utc'] else offset}")


@lru_cache(maxsize=256)
def _dates(text: str) -> tuple[date | None, date | None]:
    words = " ".join(_FILLER.sub(" ", text).split())

    def first(formats: tuple[str, ...]) -> date | None:
        for form in formats:
            with suppress(ValueError):
                return datetime.strptime(words, form).replace(tzinfo=UTC).date()
        return None

    if plain := first(_PLAIN_DATES):
        return plain, plain
    if re.search(r"\b\d\d-\d\d-\d\d\b", text):  # The year may be at either end.
        return None, None
    return first(_DAY_FIRST), first(_DAY_FIRST if "." in text else _MONTH_FIRST)  # With dots, the day is first.


def _zoned(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
