"""Messages that no consumer takes up. A hung consumer raises no error, and leaves no span that could be slow."""

from collections.abc import Iterator

import numpy as np

from connectors.core.telemetry.tables import SECOND, SpanKind
from investigator.analysis.detect import thresholds
from investigator.analysis.detect.change_points import find_change_point
from investigator.analysis.detect.errors import failure_strength, share_in_words
from investigator.analysis.detect.samples import samples_by_key
from investigator.analysis.detect.spans import Spans
from investigator.analysis.detect.view import TelemetryView
from investigator.domain.finding import Finding, FindingType

_EXPORT_SECONDS = 15  # An SDK sends its spans every five seconds, and a collector and the store add to that.


def detect_unconsumed(view: TelemetryView) -> Iterator[Finding]:
    spans = view.spans
    received = np.flatnonzero(spans.remote & np.isin(spans.kind, (SpanKind.CONSUMER, SpanKind.UNSPECIFIED)))
    sent_by = spans.operation[spans.parent[received]]
    for operation, example in zip(*np.unique(sent_by, return_index=True), strict=True):
        if not _is_message(spans, int(received[example])):
            continue
        consumed = received[sent_by == operation]
        if len(np.unique(spans.service[consumed])) > 1:
            continue  # Nothing says whose a message without a consumer's span would have been.
        sent, missing = (spans.operation == operation) & ~spans.failed, np.ones(len(spans))
        missing[spans.parent[consumed]] = 0
        # A span is sent when it ends, so the newest messages always lack theirs.
        took = (spans.time[consumed] - spans.time[spans.parent[consumed]]) / SECOND + spans.seconds[consumed]
        due = spans.time.max() - (2 * np.quantile(took, 0.9) + _EXPORT_SECONDS) * SECOND
        for samples in samples_by_key(spans, sent, spans.operation, missing):
            change_point = find_change_point(samples.times, samples.total > 0, view.clock)
            if not change_point or (strength := failure_strength(change_point)) <= thresholds.MIN_STRENGTH:
                continue
            if np.count_nonzero(spans.time[samples.row[change_point.bad_samples]] < due) >= thresholds.FEW_FAILURES:
                producer, consumer = view.service_of(samples.row[0]), view.service_of(consumed[0])
                message = f"{producer}'s {spans.label(samples.row[0])}"
                summary = f"{consumer} is not seen to take up {message} in {share_in_words(change_point)}"
                yield samples.finding(FindingType.BACKLOG, consumer, strength, summary, change_point, operation=None)


def _is_message(spans: Spans, row: int) -> bool:
    """A span's kind is lost on some ways to a store, and its attributes are not."""
    return spans.kind[row] == SpanKind.CONSUMER or '"messaging.' in (spans.value("attributes", row) or "")
