"""Messages that wait longer for their consumer. No span holds that time: it lies between two."""

from collections.abc import Iterator

import numpy as np

from connectors.core.telemetry.tables import SECOND, SpanKind
from investigator.analysis.detect.latency import slowdowns
from investigator.analysis.detect.spans import NONE
from investigator.analysis.detect.view import TelemetryView
from investigator.domain.finding import Finding, FindingType

_LEAST_SECONDS = 2  # The wait is read off two clocks, and consumers poll.


def detect_backlog(view: TelemetryView) -> Iterator[Finding]:
    spans = view.spans
    consumed = (spans.kind == SpanKind.CONSUMER) & (spans.parent != NONE)
    if not consumed.any():
        return
    waited = np.maximum(spans.time - spans.time[spans.parent], 0) / SECOND
    for service, slowdown in slowdowns(view, consumed, spans.service, waited):
        if slowdown.added >= _LEAST_SECONDS:
            summary = f"Messages for {service} wait in their queue for {slowdown}"
            yield slowdown.finding(FindingType.BACKLOG, service, summary)
