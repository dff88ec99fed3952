"""The connector for logs in Elasticsearch and OpenSearch."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import polars as pl

from connectors.core.errors import SourceError
from connectors.core.http.store import HttpStore
from connectors.core.parsing.logs.filter import lines_for
from connectors.core.parsing.logs.owners import AskedNames
from connectors.core.parsing.otlp_tables import logs_table
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import LogQuery, QueryResult, Window
from connectors.core.telemetry.survey import CoverageGap, SourceSurvey
from connectors.core.telemetry.tables import Severity
from connectors.search import log_survey
from connectors.search.clauses import EVERYTHING, NOTHING, all_of, any_of, newest_first, none_of
from connectors.search.clients import EXPENSIVE_QUERIES, SearchError
from connectors.search.documents import Json
from connectors.search.indices import MAX_RESULT_WINDOW, Indices, SearchLog, answered
from connectors.search.layouts import LogLayout, combined
from connectors.search.lines import LogDocument, as_written
from connectors.search.links import SearchLinks
from connectors.search.log_query import LogClauses, within_one_search
from connectors.search.service_list import SAMPLE, list_services
from connectors.search.settings import SearchSettings

_WIDER = 10  # How many times the limit is fetched when most matches prove to be something else.
_MAX_SURROUNDING_LINES = 5000
_SURVEYED_LINES = 500
_ERROR = pl.col("severity") >= Severity.ERROR
_REFUSES_PATTERNS = f"refuses patterns ({EXPENSIVE_QUERIES} is false)"

Answer = TypeVar("Answer")


class LogSearch(HttpStore[SearchSettings, LogQuery]):
    def __init__(self, settings: SearchSettings, layouts: Sequence[LogLayout]) -> None:
        super().__init__(settings, "elasticsearch")
        self._layouts = layouts
        self._layout = combined(layouts)
        # As a wildcard, a name that is missing does not fail the search.
        usual = [name if "*" in name else f"{name}*" for name in self._layout.indices] or ["logs-*"]
        self._indices = Indices(self._client, settings.index, usual, self._layout.searched)
        self._links = SearchLinks(settings, self._indices, settings.data_view)
        self._asked = AskedNames()
        self._cheap = False

    def _fetch(self, query: LogQuery) -> QueryResult:
        self._asked.note(query.services)
        return answered(query, partial(self._as_allowed, partial(self._lines, query)))

    def _survey(self, window: Window) -> SourceSurvey:
        return self._as_allowed(partial(self._sample, window), SearchLog())

    def _as_allowed(self, ask: Callable[[LogClauses, SearchLog], Answer], log: SearchLog) -> Answer:
        """Once the server has refused a search for its cost, all are made of cheap clauses."""
        fields = self._indices.fields()
        if not self._cheap:
            try:
                answer = ask(LogClauses(self._layout, fields), log)
                if not log.too_expensive:
                    return answer
            except SearchError as refusal:
                if not refusal.too_expensive:
                    raise
            self._cheap, log.text, log.problems = True, None, []
        return ask(LogClauses(self._layout, replace(fields, cheap=True)), log)

    def _lines(self, query: LogQuery, clauses: LogClauses, log: SearchLog) -> QueryResult:
        wanted = clauses.of(query)
        lines, table, capped = self._matches(query, clauses, wanted, log)
        if capped and table.is_empty():
            log.problems.append(f"only the newest {len(lines):,} lines that might match were searched")
        if clauses.fields.cheap and (missed := self._missed(query, clauses)):
            log.problems.append(f"{_REFUSES_PATTERNS}, so the search may have missed {' and '.join(missed)}")
        if lines and not any(line.has_message for line in lines) and table["attributes"].is_null().all():
            log.problems.append(f"no layout knows the field that holds the text of the lines in {self._indices}")

        # A stack trace that was shipped a line at a time matches only in its first or last line.
        moments = set(table.head(query.limit).filter(_ERROR)["time"])
        errors = [line for line in lines if line.time in moments and not line.has_level]
        if errors and (query.errors_only or query.trace_ids):
            followed = within_one_search(errors)
            near = partial(clauses.around, errors=followed, window=query.window)
            around = self._newest(clauses, near, query.window, _MAX_SURROUNDING_LINES, log)
            capped |= len(around) >= _MAX_SURROUNDING_LINES or len(followed) < len(errors)
            table = self._table(query, list({line.key: line for line in (*around, *lines)}.values()))
        time = next(filter(clauses.fields.has, self._layout.time), self._layout.time[0])
        link = self._links.to(wanted, time, query.window)
        capped |= len(table) > query.limit
        return QueryResult(table.head(query.limit), log.text or str(query), link, capped, log.problem)

    def _matches(
        self, query: LogQuery, clauses: LogClauses, wanted: Json, log: SearchLog
    ) -> tuple[list[LogDocument], pl.DataFrame, bool]:
        """The lines that the server matched, those of them that were asked for, and whether it may have more."""
        size = min(query.limit, MAX_RESULT_WINDOW)
        enough = size if query.picked or query.trace_ids or clauses.fields.cheap else 1
        while True:
            lines = self._newest(clauses, lambda _: wanted, query.window, size, log)
            table = self._table(query, lines)
            if len(table) >= enough or len(lines) < size or size == MAX_RESULT_WINDOW:
                return lines, table, len(lines) >= size
            size, enough = min(size * _WIDER, MAX_RESULT_WINDOW), 1

    def _missed(self, query: LogQuery, clauses: LogClauses) -> list[str]:
        during = any_of(*(clauses.during(time, query.window) for time in self._layout.time))
        spots = clauses.blind_spots(query)
        return [what for what, among in spots if among != NOTHING and self._indices.has_any(all_of(during, among))]

    def _newest(
        self,
        clauses: LogClauses,
        wanted: Callable[[str], Json],
        window: Window,
        size: int,
        log: SearchLog,
        source: Sequence[str] = (),
    ) -> list[LogDocument]:
        """`wanted` gives the clause for a field of time. A search can sort by only one, so each has its own."""
        searches = {time: all_of(clauses.during(time, window), wanted(time)) for time in self._layout.time}
        if all(search == NOTHING for search in searches.values()) and self._indices.has_any(EVERYTHING):
            raise SourceError(f"holds lines in {self._indices} that no layout fits; add one for their fields")
        lines: list[LogDocument] = []
        for time, clause in searches.items():
            if clause != NOTHING:
                body = {"query": clause, "sort": newest_first(time), "size": size}
                page = self._indices.search(body | {"_source": list(source or self._layout.read)}, log)
                lines += LogDocument.all_of(page.hits, self._layout)
        return sorted(lines, key=lambda line: -line.time)[:size]

    def _table(self, query: LogQuery, lines: Sequence[LogDocument]) -> pl.DataFrame:
        """Newest first."""
        names = {service.name for service in query.services}
        table = logs_table(
            line.to_otlp(line.service(self._asked.choose(line.names, names))) for line in as_written(lines)
        )
        return lines_for(query, table).reverse().sort("time", descending=True, nulls_last=True, maintain_order=True)

    def _sample(self, window: Window, clauses: LogClauses, log: SearchLog) -> SourceSurvey:
        query = LogQuery(window=window, limit=_SURVEYED_LINES)
        lines = self._newest(clauses, lambda _: clauses.of(query), window, query.limit, log)
        named = clauses.fields.present(self._layout.naming)

        def sample(known: Sequence[Identity]) -> list[Identity]:
            others = all_of(named, none_of(clauses.services(known))) if known else named
            found = self._newest(clauses, lambda _: others, window, SAMPLE, log, self._layout.origin)
            return [line.service() for line in found]

        services, gaps = list_services(sample) if named != NOTHING else ((), [])
        gaps += log_survey.gaps(lines, self._table(query, lines), str(self._indices))
        gaps += [*self._indices.gaps("index"), *self._links.gaps("data_view")]
        if clauses.fields.cheap:
            gaps.append(
                CoverageGap(_REFUSES_PATTERNS, "allow them, or give each line a service.name and a level as fields")
            )
        gaps += log.gaps
        return SourceSurvey(log_survey.found(lines, self._layouts, str(self._indices)), services, tuple(gaps))
