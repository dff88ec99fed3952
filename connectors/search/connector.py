"""The connector for logs in Elasticsearch and OpenSearch."""

from collections.abc import Callable, Sequence
from functools import partial

import polars as pl

from connectors.core.errors import SourceError
from connectors.core.identity import Identity
from connectors.core.log_text.reading import holds_any
from connectors.core.otlp_tables import logs_table
from connectors.core.queries import LogQuery, Result, Window
from connectors.core.survey import Hole, Survey
from connectors.core.tables import Severity, of_services
from connectors.search import log_survey
from connectors.search.census import SAMPLE, census
from connectors.search.clauses import EVERYTHING, NOTHING, all_of, newest_first, none_of
from connectors.search.documents import Json
from connectors.search.indices import MAX_RESULT_WINDOW, Indices, Trail
from connectors.search.layouts import LogLayout, combined
from connectors.search.lines import Line, as_written
from connectors.search.links import Links
from connectors.search.log_query import LogClauses, within_one_search
from connectors.search.settings import SearchSettings

_WIDER = 10  # How many times the limit is fetched when most matches prove to be something else.
_MAX_SURROUNDING_LINES = 5000
_SURVEYED_LINES = 500
_ERROR = pl.col("severity") >= Severity.ERROR


class LogSearch:
    def __init__(self, settings: SearchSettings, layouts: Sequence[LogLayout]) -> None:
        self._settings = settings
        self._layouts = layouts
        self._layout = combined(layouts)
        # As a wildcard, a name that is missing does not fail the search.
        usual = [name if "*" in name else f"{name}*" for name in self._layout.indices] or ["logs-*"]
        self._indices = Indices(settings, settings.index, usual, self._layout.searched)
        self._links = Links(settings, self._indices, settings.data_view)
        self._asked_for: frozenset[str] = frozenset()

    def fetch(self, query: LogQuery) -> Result:
        trail = Trail()
        self._asked_for |= {service.name for service in query.services}
        try:
            result = self._fetch(query, trail)
        except SourceError as error:
            result = Result.failure(query, error, trail.text)
        return result.without_credentials(self._settings)

    def survey(self, window: Window) -> Survey:
        try:
            return self._survey(window)
        except SourceError as error:
            raise SourceError(self._settings.without_credentials(str(error)), down=error.down) from None

    def close(self) -> None:
        self._indices.close()

    def _fetch(self, query: LogQuery, trail: Trail) -> Result:
        clauses = LogClauses(self._layout, self._indices.fields())
        wanted, size = clauses.of(query), min(query.limit, MAX_RESULT_WINDOW)
        lines = self._newest(clauses, lambda _: wanted, query.window, size, trail)
        table = self._table(query, lines)
        if len(table) < size == len(lines) < MAX_RESULT_WINDOW and (query.picked or query.trace_ids):
            size = min(size * _WIDER, MAX_RESULT_WINDOW)
            lines = self._newest(clauses, lambda _: wanted, query.window, size, trail)
            table = self._table(query, lines)
        capped = len(lines) >= size
        if lines and not any(line.has_message for line in lines) and table["attributes"].is_null().all():
            trail.problems.append(f"no layout knows the field that holds the text of the lines in {self._indices}")

        # A stack trace that was shipped a line at a time matches only in its first or last line.
        moments = set(table.head(query.limit).filter(_ERROR)["time"])
        errors = [line for line in lines if line.time in moments and not line.has_level]
        if errors and (query.errors_only or query.trace_ids):
            followed = within_one_search(errors)
            near = partial(clauses.around, errors=followed, window=query.window)
            around = self._newest(clauses, near, query.window, _MAX_SURROUNDING_LINES, trail)
            capped |= len(around) >= _MAX_SURROUNDING_LINES or len(followed) < len(errors)
            table = self._table(query, list({line.key: line for line in (*around, *lines)}.values()))
        time = next(filter(clauses.fields.has, self._layout.time), self._layout.time[0])
        link = self._links.to(wanted, time, query.window)
        capped |= len(table) > query.limit
        return Result(table.head(query.limit), trail.text or str(query), link, capped, trail.problem)

    def _newest(
        self,
        clauses: LogClauses,
        wanted: Callable[[str], Json],
        window: Window,
        size: int,
        trail: Trail,
        source: Sequence[str] = (),
    ) -> list[Line]:
        """`wanted` gives the clause for a field of time. A search can sort by only one, so each has its own."""
        searches = {time: all_of(clauses.during(time, window), wanted(time)) for time in self._layout.time}
        if all(each == NOTHING for each in searches.values()) and self._indices.has_any(EVERYTHING):
            raise SourceError(f"holds lines in {self._indices} that no layout fits; add one for their fields")
        lines: list[Line] = []
        for time, clause in searches.items():
            if clause != NOTHING:
                body = {"query": clause, "sort": newest_first(time), "size": size}
                page = self._indices.search(body | {"_source": list(source or self._layout.read)}, trail)
                lines += (Line.of(hit, self._layout) for hit in page.hits)
        return sorted(lines, key=lambda line: -line.time)[:size]

    def _table(self, query: LogQuery, lines: Sequence[Line]) -> pl.DataFrame:
        """Newest first. A service with several names goes by the one that it was asked for by, now or earlier."""
        names = frozenset(service.name for service in query.services)
        table = logs_table(line.to_otlp(line.service(names, self._asked_for)) for line in as_written(lines))
        kept = [of_services(query.services)]
        if query.errors_only:
            kept.append(_ERROR)
        if query.trace_ids:
            kept.append(pl.col("trace_id").is_in(query.trace_ids))
        if query.phrases:  # An analysed field matches words, whatever stands between them.
            kept.append(holds_any(query.phrases))
        return table.filter(kept).reverse().sort("time", descending=True, nulls_last=True, maintain_order=True)

    def _survey(self, window: Window) -> Survey:
        trail, query = Trail(), LogQuery(window=window, limit=_SURVEYED_LINES)
        clauses = LogClauses(self._layout, self._indices.fields())
        lines = self._newest(clauses, lambda _: clauses.of(query), window, query.limit, trail)
        named = clauses.fields.present(self._layout.naming)

        def sample(known: Sequence[Identity]) -> list[Identity]:
            others = all_of(named, none_of(clauses.services(known))) if known else named
            found = self._newest(clauses, lambda _: others, window, SAMPLE, trail, self._layout.origin)
            return [line.service() for line in found]

        services, holes = census(sample) if named != NOTHING else ((), [])
        holes += log_survey.holes(lines, self._table(query, lines), str(self._indices))
        holes += [*self._indices.holes("index"), *self._links.holes("data_view")]
        if trail.problem:
            holes.append(Hole(self._settings.without_credentials(trail.problem), "check the cluster's health"))
        return Survey(log_survey.found(lines, self._layouts, str(self._indices)), services, tuple(holes))
