"""Messages that wait longer for their consumer. No span holds that time: it lies between two."""

from collections.abc import Iterator

import numpy as np

from connectors.core.telemetry.tables import SECOND, SpanKind
from investigator.analysis.detect.samples import samples_by_key
from investigator.analysis.detect.slowdown import find_slowdown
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
    for samples in samples_by_key(spans, consumed, spans.service, waited):
        if (slowdown := find_slowdown(samples, view.clock)) and slowdown.added >= _LEAST_SECONDS:
            service = view.service_index[samples.key]
            yield slowdown.finding(
                FindingType.BACKLOG, service, f"Messages for {service} wait in their queue for {slowdown}"
            )
