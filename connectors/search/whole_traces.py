"""Fetching every span of some traces, within a cap. A trace comes whole or not at all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from connectors.core.errors import SourceError
from connectors.core.telemetry.queries import Window
from connectors.search.clauses import Fields, all_of, any_of
from connectors.search.documents import Json
from connectors.search.indices import MAX_RESULT_WINDOW, Indices, SearchLog
from connectors.search.span_layouts import SpanLayout

MAX_SPANS = 20_000
PAGE = 4000
_COUNTED_AT_ONCE = 100


@dataclass(frozen=True)
class WholeTraces:
    """Pages are made of traces, since a point in time needs more of the API than a proxy may serve."""

    indices: Indices
    fields: Fields
    layouts: Sequence[SpanLayout]
    window: Window
    log: SearchLog

    def fetch(self, trace_ids: Sequence[str]) -> tuple[list[Json], bool]:
        """The documents, and whether the last traces were left out for the cap."""
        documents = self._spans(trace_ids, PAGE) if trace_ids else []
        if len(documents) < PAGE:
            return documents, False
        pages: list[list[str]] = []
        room, left, capped = 0, MAX_SPANS, False
        for trace_id, count in self._sizes(trace_ids):
            if count >= MAX_RESULT_WINDOW:
                self.log.problems.append(f"traces of {MAX_RESULT_WINDOW:,} spans or more were left out")
                continue
            if capped := count > left:
                break
            if count > room or not pages:
                pages.append([])
                room = PAGE
            pages[-1].append(trace_id)
            room, left = room - count, left - count
        documents = []
        for page in pages:
            documents += (spans := self._spans(page, MAX_RESULT_WINDOW))
            if len(spans) >= MAX_RESULT_WINDOW:
                self.log.problems.append("traces grew while they were fetched, and lack spans")
        return documents, capped

    def _of(self, trace_ids: Sequence[str]) -> Json:
        fields = self.fields
        return any_of(
            *(
                all_of(fields.one_of([layout.trace_id], trace_ids), fields.within(layout.time, self.window))
                for layout in self.layouts
            )
        )

    def _spans(self, trace_ids: Sequence[str], size: int) -> list[Json]:
        source = sorted({name for layout in self.layouts for name in layout.read})
        body = {"query": self._of(trace_ids), "sort": ["_doc"], "size": size, "_source": source}
        return [hit.document for hit in self.indices.search(body, self.log).hits]

    def _sizes(self, trace_ids: Sequence[str]) -> Iterator[tuple[str, int]]:
        names = list(dict.fromkeys(layout.trace_id for layout in self.layouts))
        for start in range(0, len(trace_ids), _COUNTED_AT_ONCE):
            some = trace_ids[start : start + _COUNTED_AT_ONCE]
            counts = {"filters": {"filters": {trace_id: self.fields.one_of(names, [trace_id]) for trace_id in some}}}
            page = self.indices.search({"query": self._of(some), "size": 0, "aggs": {"spans": counts}}, self.log)
            try:
                yield from [(trace_id, page.aggregations["spans"].buckets[trace_id].doc_count) for trace_id in some]
            except KeyError:
                raise SourceError("did not count the spans of each trace") from None
