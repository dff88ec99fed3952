"""Whole traces by their ids. Each is a request of its own, which Tempo spreads over all its blocks."""

import threading
import time
from collections import OrderedDict, deque
from collections.abc import Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from urllib.parse import urlencode

from connectors.core.errors import SourceError
from connectors.core.http.client import HttpClient
from connectors.core.http.interceptor import HttpResponse
from connectors.core.http.replies import NOT_SERVED, decoded, unexpected_reply
from connectors.core.parsing.tracing import spans_of, spell_ids_in_hex
from connectors.core.telemetry import otlp
from connectors.core.telemetry.deadline_splitter import TimeSlice
from connectors.core.telemetry.tables import SECOND
from connectors.tempo.replies import TraceReply
from connectors.tempo.search import TraceHit

CONCURRENCY = 16  # For all queries together.
_FOR_ONE_QUERY = 4  # So that the first query does not keep the others waiting.
USABLE = 12  # With 8, the lab's faults begin to be misnamed. A query waits for this many past its fair time.
_MARGIN_SECONDS = 3600  # A range spares Tempo the other blocks, and a narrow one would lose late spans.


@dataclass(frozen=True)
class Trace:
    groups: list[otlp.ResourceSpans]
    size: int
    partial: bool


class Traces:
    def __init__(self, client: HttpClient) -> None:
        self._client = client
        self._has_v2 = True
        self._slots = threading.Semaphore(CONCURRENCY)
        self._lock = threading.Lock()
        # By id and duration, so that a trace which has grown since is fetched again.
        self._cache: OrderedDict[tuple[str, int], Future[Trace]] = OrderedDict()
        self._cached_bytes = 0

    def fetch(self, hits: Sequence[TraceHit], budget: TimeSlice) -> tuple[list[Trace], str | None]:
        """Those that came in time, and any problem. Raises SourceError if all that ended failed.

        Running out of time is no problem while the sample is usable: it is only a smaller one of the newest.
        """
        batch = _Batch(hits, self._client.settings.max_reply_bytes)
        # Not a pool's threads, which the interpreter would wait for at exit.
        for _ in range(min(_FOR_ONE_QUERY, len(hits))):
            threading.Thread(target=self._work, args=(batch,), name="tempo", daemon=True).start()
        wait(batch.futures[:USABLE], max(0, budget.last - time.monotonic()))
        wait(batch.futures, max(0, budget.fair - time.monotonic()))
        ended = [future for future in batch.futures if future.done()]
        batch.stop(SourceError("the rest did not come in time"))
        traces = [future.result() for future in ended if not future.exception()]
        errors = [error for future in ended if (error := future.exception())]
        if errors and not traces:
            raise errors[0]
        problems = []
        if errors or len(traces) < min(len(hits), USABLE):
            problems.append(f"gave {len(traces)} of {len(hits)} traces: {errors[0] if errors else batch.stopped}")
        if cut := sum(trace.partial for trace in traces):
            problems.append(f"cut {cut} of the traces short, as over its size limit")
        return traces, "; ".join(problems) or None

    def _work(self, batch: "_Batch") -> None:
        while True:
            with self._slots:
                if (job := batch.take()) is None:
                    return
                hit, future = job
                try:
                    trace = self._cached(hit)
                    batch.count(trace)
                    future.set_result(trace)
                except Exception as error:
                    future.set_exception(error)
                    if isinstance(error, SourceError) and (error.down or error.retry):
                        batch.stop(error)

    def _cached(self, hit: TraceHit) -> Trace:
        key, own = (hit.trace_id, hit.duration_ms), Future[Trace]()
        with self._lock:
            future = self._cache.setdefault(key, own)
        if future is own:
            try:
                own.set_result(self._get(hit))
            except Exception as error:
                with self._lock:
                    del self._cache[key]
                own.set_exception(error)
            else:
                self._evict(own.result().size)
        return future.result()

    def _evict(self, size: int) -> None:
        with self._lock:
            self._cached_bytes += size
            for key in [key for key, future in self._cache.items() if future.done()]:
                if self._cached_bytes <= self._client.settings.max_reply_bytes:
                    break
                self._cached_bytes -= self._cache.pop(key).result().size

    def _get(self, hit: TraceHit) -> Trace:
        reply = self._request(hit)
        if reply.status == 404:
            raise SourceError("found a trace that it then could not give (HTTP 404)")
        body = decoded(reply, TraceReply, "Tempo")
        if not (spans := spans_of(body.groups)):
            raise SourceError("found a trace that it then gave with no spans")
        try:
            spell_ids_in_hex(spans)
        except ValueError:
            raise unexpected_reply("Tempo") from None
        return Trace(body.groups, len(reply.body), body.is_partial)

    def _request(self, hit: TraceHit) -> HttpResponse:
        start = hit.start_time_unix_nano // SECOND
        within = {"start": start - _MARGIN_SECONDS, "end": start + hit.duration_ms // 1000 + _MARGIN_SECONDS}
        target = f"traces/{hit.trace_id}?{urlencode(within if start > _MARGIN_SECONDS else {})}"
        if self._has_v2:  # A server may be set to fold like spans into one, which would falsify their durations.
            reply = self._client.get_with_retries(f"/api/v2/{target}&span_pruning=false")
            if reply.status not in NOT_SERVED:
                return reply
        reply = self._client.get_with_retries(f"/api/{target}")
        if reply.status == 200:
            self._has_v2 = False
        return reply


class _Batch:
    """The traces of one query."""

    def __init__(self, hits: Sequence[TraceHit], max_bytes: int) -> None:
        self.futures = [Future[Trace]() for _ in hits]
        self.stopped: SourceError | None = None
        self._waiting = deque(zip(hits, self.futures, strict=True))
        self._bytes_left = max_bytes
        self._lock = threading.Lock()

    def take(self) -> tuple[TraceHit, Future[Trace]] | None:
        with self._lock:
            return self._waiting.popleft() if self._waiting else None

    def count(self, trace: Trace) -> None:
        with self._lock:
            self._bytes_left -= trace.size
        if self._bytes_left < 0:
            self.stop(SourceError("the rest would be over the limit for one query (max_reply_megabytes)"))

    def stop(self, reason: SourceError) -> None:
        with self._lock:
            self.stopped = self.stopped or reason
            while self._waiting:
                self._waiting.pop()[1].set_exception(reason)
