"""Finding the newest traces with TraceQL.

Tempo returns the first matches that it finds. Those are spread over the whole range, so in a short range they would
look like heavier traffic than in a long one. We ask for more ids than we need, and narrow the range until all fit.

From version 3 it also withholds the latest traces, and answers for a range among them with those of an earlier one.
"""

import re
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from urllib.parse import urlencode

import msgspec

from connectors.core.http.client import HttpClient
from connectors.core.http.replies import NOT_SERVED, decoded, unexpected_reply
from connectors.core.parsing.span_tags import ERROR_EVENTS
from connectors.core.parsing.tracing import PLACE_KEYS, Attributes, sort_out
from connectors.core.telemetry import otlp
from connectors.core.telemetry.queries import TraceQuery, Window
from connectors.core.telemetry.survey import MAX_SURVEYED
from connectors.core.telemetry.tables import SECOND
from connectors.prometheus.promql import quoted

_IDS = 400
_MAX_NARROWINGS = 6
_CUTOFF_SECONDS = 30  # The default of `query_end_cutoff`.
_DEFAULT_RANGE_SECONDS = 15 * 60  # What a range that begins after the cutoff becomes.
_ANY_TRACE = '{ resource.service.name != "" }'
_LOWER_LIMIT = re.compile(rb"exceeds max limit ([1-9]\d*)")
# Tempo heeds the hint from 2.8 on, and cannot parse it before 2.4.
_REFINEMENTS = f" | select({', '.join(f'resource.{key}' for key in PLACE_KEYS)}) with (most_recent=true)"


class _MatchedSpan(otlp.Message):
    attributes: list[otlp.KeyValue] | None = None


class _SpanSet(otlp.Message):
    spans: tuple[_MatchedSpan, ...] = ()


class TraceHit(otlp.Message):
    trace_id: str = msgspec.field(name="traceID")
    start_time_unix_nano: int = 0
    duration_ms: int = 0
    root_service_name: str = ""
    span_sets: tuple[_SpanSet, ...] = ()


class _TraceHits(otlp.Message):
    traces: list[TraceHit] | None = None
    metrics: dict[str, object] | None = None


class _TagValue(otlp.Message):
    value: str = ""


class _TagValues(otlp.Message):
    tag_values: list[_TagValue] | None = None
    metrics: dict[str, object] | None = None


@dataclass(frozen=True)
class FoundTraces:
    expression: str
    hits: list[TraceHit]  # Newest first.
    more: bool
    problem: str | None = None
    withheld: bool = False  # Some or all of the range.


def seconds(window: Window) -> tuple[int, int]:
    """Not rounded up: the newest traces of a busy service would then all lie past the window."""
    start, end = int(window.start.timestamp()), int(window.end.timestamp())
    return start, max(end, start + 1)


def traceql(query: TraceQuery, scope: Mapping[str, str]) -> str:
    wanted = {"service.name": query.service.name, **scope}
    conditions = [f'resource.{key} = "{quoted(value)}"' for key, value in wanted.items()]
    if query.failing:
        conditions.append("status = error")
    if query.error_events:  # From Tempo 2.6.
        conditions.append(f'event:name =~ "^({"|".join(ERROR_EVENTS)})$"')
    if query.slower_than_seconds:
        conditions.append(f"duration >= {round(query.slower_than_seconds * 1e6)}us")
    return f"{{ {' && '.join(conditions)} }}"


class TempoSearch:
    """Everything here raises SourceError."""

    def __init__(self, client: HttpClient) -> None:
        self._client = client
        self._refinements = _REFINEMENTS
        self._limit = _IDS
        self._withholds: bool | None = None
        self._first_asked = 0.0
        self._lock = threading.Lock()

    def newest(self, query: TraceQuery, count: int, until: float) -> FoundTraces:
        cutoff = self._cutoff(query.window)
        if cutoff is None:
            return self._without_namesakes(query, count, until)
        if int(query.window.start.timestamp()) >= cutoff:
            return FoundTraces(traceql(query, {}), [], True, withheld=True)
        shown = Window(start=query.window.start, end=datetime.fromtimestamp(cutoff, UTC))
        found = self._without_namesakes(query.model_copy(update={"window": shown}), count, until)
        # A picked sample can only show that something is there, so it loses nothing by being incomplete.
        return replace(found, more=True, withheld=found.withheld or not query.picked)

    def _cutoff(self, window: Window) -> int | None:
        """The second from which this window is withheld, if any of it is.

        It is the same for all of an investigation's queries, or the first service asked for would seem to fall silent.
        """
        with self._lock:
            if window.end.timestamp() > self._first_asked:
                self._first_asked = time.time()
            cutoff = int(self._first_asked) - _CUTOFF_SECONDS
            if seconds(window)[1] <= cutoff:
                return None
            if self._withholds is None:
                now = int(time.time())
                self._withholds = self._search(_ANY_TRACE, now - 1, now, limit=1) is None
            return cutoff if self._withholds else None

    def _without_namesakes(self, query: TraceQuery, count: int, until: float) -> FoundTraces:
        """Drops a same-named service's traces only if ours has some: sources may name a namespace differently."""
        found = self._newest(query, {}, count, until)
        ids, scope = sort_out(query.service, _resources(found.hits))
        if not scope:
            return found
        own = [hit for hit in found.hits if hit.trace_id in ids]
        if found.more and (scoped := self._newest(query, scope, count, until)).hits:
            return replace(scoped, hits=_newest_first([*own, *scoped.hits]))
        return replace(found, hits=own or found.hits)

    def services(self, window: Window) -> list[str] | None:
        """None where a proxy serves only queries."""
        start, end = seconds(window)
        parameters = urlencode({"start": start, "end": end, "limit": MAX_SURVEYED + 1})
        target = f"/api/v2/search/tag/resource.service.name/values?{parameters}"
        reply = self._client.get_with_retries(target)
        if reply.status in NOT_SERVED:
            return None
        values = decoded(reply, _TagValues, "Tempo")
        if values.tag_values is None and values.metrics is None and reply.body.strip() != b"{}":
            raise unexpected_reply("Tempo")
        return [tag.value for tag in values.tag_values or ()]

    def sampled_services(self, window: Window) -> list[str]:
        hits = self._search(_ANY_TRACE, *seconds(window)) or []
        names = [str(resource.get("service.name", "")) for _, resource in _resources(hits)]
        # The root's name is a placeholder in angle brackets until its span has arrived.
        return [name for name in (*names, *(hit.root_service_name for hit in hits)) if name and name[0] != "<"]

    def _newest(self, query: TraceQuery, scope: Mapping[str, str], count: int, until: float) -> FoundTraces:
        expression, (start, end) = traceql(query, scope), seconds(query.window)
        if (latest := self._search(expression, start, end)) is None:
            return FoundTraces(expression, [], True, withheld=True)
        hits = latest
        more = len(hits) >= self._limit
        count = min(count, max(self._limit // 2, 1))  # Under a server's low limit, the range would hardly narrow.
        for narrowings in range(_MAX_NARROWINGS + 1):
            if len(latest) < self._limit or end - start == 1:
                break
            # The newest of all are no older than the newest that we have seen.
            later = min(hits[:count][-1].start_time_unix_nano // SECOND, end - 1)
            if later == start == hits[0].start_time_unix_nano // SECOND:  # A burst, which no range can split.
                break
            if later <= start or narrowings == _MAX_NARROWINGS or time.monotonic() > until:
                if query.picked:  # It never yields a rate, so any sample will do.
                    return FoundTraces(expression, hits, more)
                # Their spacing would pass for the rate of requests. One trace has none.
                return FoundTraces(
                    expression, hits[:1], more, "too many traces matched to be sure of having the newest"
                )
            start = later
            latest = self._search(expression, start, end) or []
            # Of the earlier ones we have only some.
            hits = _newest_first([*(hit for hit in hits if hit.start_time_unix_nano >= start * SECOND), *latest])
        return FoundTraces(expression, hits, more)

    def _search(self, expression: str, start: int, end: int, limit: int | None = None) -> list[TraceHit] | None:
        """None if the whole range is withheld."""
        limit, refinements = limit or self._limit, self._refinements
        while True:
            parameters = urlencode({"q": expression + refinements, "start": start, "end": end, "limit": limit})
            reply = self._client.get_with_retries(f"/api/search?{parameters}")
            if reply.status == 400 and (lower := _LOWER_LIMIT.search(reply.body)) and int(lower[1]) < limit:
                self._limit = limit = int(lower[1])
            elif reply.status == 400 and refinements and b"parse error" in reply.body:
                refinements = ""
            else:
                break
        if not refinements and b"parse error" not in reply.body:  # Otherwise it was the expression that it refused.
            self._refinements = ""
        if reply.status == 400 and b"start must be before end" in reply.body:  # The cutoff fell on the start.
            return None
        found = decoded(reply, _TraceHits, "Tempo")
        if found.traces is None and found.metrics is None:
            raise unexpected_reply("Tempo")
        for hit in found.traces or ():
            if not re.fullmatch(r"[0-9a-fA-F]{1,32}", hit.trace_id):  # It will be part of a path.
                raise unexpected_reply("Tempo")
            hit.trace_id = hit.trace_id.lower().rjust(32, "0")
        hits = _newest_first(found.traces or [])
        is_recent = start > time.time() - _DEFAULT_RANGE_SECONDS
        return None if is_recent and any(_ended_before(hit, start) for hit in hits) else hits


def _ended_before(hit: TraceHit, second: int) -> bool:
    """With a second to spare, since Tempo compares whole ones."""
    return hit.start_time_unix_nano / SECOND + hit.duration_ms / 1000 < second - 1


def _resources(hits: list[TraceHit]) -> Iterator[tuple[str, Attributes]]:
    for hit in hits:
        for span in [span for spans in hit.span_sets for span in spans.spans] or [_MatchedSpan()]:
            yield hit.trace_id, otlp.to_dict(span.attributes)


def _newest_first(hits: list[TraceHit]) -> list[TraceHit]:
    distinct = {hit.trace_id: hit for hit in hits}
    return sorted(distinct.values(), key=lambda hit: (hit.start_time_unix_nano, hit.trace_id), reverse=True)
