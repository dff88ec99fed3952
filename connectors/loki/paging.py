"""Reading back in time until enough lines are found. Loki has no cursor, so pages overlap by one instant."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from connectors.core.errors import SourceError
from connectors.core.http.settings import HttpSettings
from connectors.core.telemetry.deadline_splitter import TimeSlice
from connectors.core.telemetry.queries import LogQuery
from connectors.core.telemetry.tables import LOGS
from connectors.loki.api import LokiApi, LokiEntry, bounds

MAX_LINES = 20_000  # No page is asked for once this many have been read.
_GROWTH = 4
TOO_SLOW = "was too slow to be asked for all the lines in time"


@dataclass
class Cursor:
    expression: str
    end: int  # All that matches from this time on has been read.
    page_size: int
    lines: int = 0
    exhausted: bool = False


class Pager:
    """One query's reading, under one cap on lines, bytes and time, however many expressions it takes."""

    def __init__(self, api: LokiApi, settings: HttpSettings, query: LogQuery, logql: Sequence[str], budget: TimeSlice):
        self._api, self._settings, self._limit = api, settings, min(query.limit, MAX_LINES)
        self._start, end = bounds(query.window)
        self.cursors = [Cursor(expression, end, self._limit) for expression in logql]
        self._entries: dict[tuple[int, str, frozenset[tuple[str, str]]], LokiEntry] = {}
        self._problems: list[str] = []
        self._bytes = 0
        self._budget = budget

    def read(self, matches: Callable[[list[LokiEntry]], pl.DataFrame]) -> tuple[pl.DataFrame, bool, str | None]:
        """The lines, whether there may be more, and any problem. Raises SourceError if none could be read.

        `matches` gives the entries that were asked for, newest first.
        """
        table, behind = LOGS.to_frame(), self.cursors
        while behind:
            failure = self._advance_all(behind)
            table = matches(list(self._entries.values()))
            behind = [cursor for cursor in behind if not cursor.exhausted and not self._is_past_enough(cursor, table)]
            if failure and table.is_empty():
                raise failure
            if behind and (reason := str(failure or "") or self._stop_reason()):
                self._problems.append(reason)
                break
        capped = len(table) >= self._limit or not all(cursor.exhausted for cursor in self.cursors)
        return table.head(self._limit), capped, "; ".join(dict.fromkeys(self._problems)) or None

    def _is_past_enough(self, cursor: Cursor, table: pl.DataFrame) -> bool:
        return cursor.lines > 0 and (table["time"] >= cursor.end - 1).sum() >= self._limit

    def _advance_all(self, cursors: Sequence[Cursor]) -> SourceError | None:
        for cursor in cursors:
            if self._is_full() or time.monotonic() >= self._budget.last:
                break
            try:
                self._advance(cursor)
            except SourceError as error:
                return error
        return None

    def _advance(self, cursor: Cursor) -> None:
        page = self._api.lines(cursor.expression, self._start, cursor.end, cursor.page_size)
        self._bytes += page.size
        self._problems += page.warnings
        for line in page.lines:
            self._entries.setdefault((line.time, line.text, frozenset(line.labels.items())), line)
        times = [line.time for line in page.lines]
        cursor.lines += len(times)
        cursor.exhausted = len(times) < page.limit
        if not cursor.exhausted:
            stuck = min(times) + 1 >= cursor.end and page.limit < cursor.page_size
            if stuck:
                self._problems.append(f"more than {page.limit:,} lines share one time, and the rest were skipped")
            cursor.end = cursor.end - 1 if stuck else min(cursor.end, min(times) + 1)
            cursor.exhausted = cursor.end <= self._start
            cursor.page_size *= _GROWTH

    def _is_full(self) -> bool:
        return len(self._entries) >= MAX_LINES or self._bytes >= self._settings.max_reply_bytes

    def _stop_reason(self) -> str | None:
        any_unread = any(not cursor.lines and not cursor.exhausted for cursor in self.cursors)
        if any_unread and time.monotonic() >= self._budget.last:
            return TOO_SLOW
        if not self._is_full() and time.monotonic() < self._budget.fair:
            return None
        cause = " (max_reply_megabytes)" if self._bytes >= self._settings.max_reply_bytes else ""
        return f"only the newest {len(self._entries):,} lines were searched{cause}"
