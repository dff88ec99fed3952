"""Messages that no consumer takes up. A hung consumer raises no error, and leaves no span that could be slow."""

from collections.abc import Iterator, Sequence

import numpy as np

from connectors.core.telemetry.tables import SECOND
from investigator.analysis.detect import thresholds
from investigator.analysis.detect.errors import failure_strength, share_in_words
from investigator.analysis.detect.view import TelemetryView
from investigator.domain.finding import Finding, FindingType

_EXPORT_SECONDS = 15  # An SDK sends its spans every five seconds, and a collector and the store add to that.


def detect_unconsumed(view: TelemetryView, findings: Sequence[Finding]) -> Iterator[Finding]:
    """Where no queue's length has shown the stall already."""
    spans = view.spans
    stalled = {finding.subject for finding in findings if finding.check == FindingType.STALLED_CONSUMER}
    for untaken in view.untaken:
        consumer, sendings, change_point = untaken.consumer, untaken.sendings, untaken.change_point
        if consumer in stalled or (strength := failure_strength(change_point)) <= thresholds.MIN_STRENGTH:
            continue
        # A span is sent when it ends, so the newest messages always lack theirs.
        due = spans.time.max() - (2 * np.quantile(untaken.took, 0.9) + _EXPORT_SECONDS) * SECOND
        if np.count_nonzero(untaken.sent_at < due) >= thresholds.FEW_FAILURES:
            message = f"{view.service_of(sendings.row[0])}'s {spans.label(sendings.row[0])}"
            summary = f"{consumer} is not seen to take up {message} in {share_in_words(change_point)}"
            more = {"operation": None, "variant": "untaken"}
            yield sendings.finding(FindingType.BACKLOG, consumer, strength, summary, change_point, **more)
