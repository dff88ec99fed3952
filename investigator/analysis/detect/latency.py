"""Where requests spend more time than they used to: in a service, in its database, or at a third party."""

from collections.abc import Iterator

import numpy as np

from connectors.core.telemetry.tables import attribute
from investigator.analysis.detect.calls import store_of
from investigator.analysis.detect.samples import normal_finding, samples_by_key
from investigator.analysis.detect.self_time import self_seconds
from investigator.analysis.detect.slowdown import find_slowdown, steady
from investigator.analysis.detect.spans import NONE, numbered
from investigator.analysis.detect.view import TelemetryView
from investigator.domain.finding import Finding, FindingType


def detect_latency(view: TelemetryView) -> Iterator[Finding]:
    yield from _served(view)
    yield from _own_time(view)
    yield from _database_time(view)
    yield from _untraced_callees(view)


def _served(view: TelemetryView) -> Iterator[Finding]:
    spans = view.spans
    for samples in samples_by_key(spans, spans.entry, spans.operation, spans.seconds):
        if slowdown := find_slowdown(samples, view.clock):
            service, operation = view.service_of(samples.row[0]), spans.label(samples.row[0])
            yield slowdown.finding(FindingType.LATENCY, service, f"{service} answers {operation} in {slowdown}")


def _own_time(view: TelemetryView) -> Iterator[Finding]:
    """Self time sets a cause apart from a caller that only waits."""
    spans = view.spans
    own = ~view.calls.is_call & ~view.calls.database
    seconds = self_seconds(spans, waiting=~own)
    slowed = set()
    for samples in samples_by_key(spans, own, spans.operation, seconds):
        if slowdown := find_slowdown(samples, view.clock):
            service = view.service_of(samples.row[0])
            slowed.add(service)
            summary = f"{service}'s own work in {spans.label(samples.row[0])} takes {slowdown}"
            found = slowdown.finding(FindingType.OWN_TIME, service, summary)
            yield found.model_copy(update={"instance": samples.lone_instance(slowdown.change_point, slowdown.hits)})
    for samples in samples_by_key(spans, own, spans.service, seconds):
        service = view.service_index[samples.key]
        if service not in slowed and (comparison := steady(samples, view.clock)):
            summary = f"{service}'s own time in a span is normal: {comparison}"
            yield normal_finding(FindingType.OWN_TIME, service, summary, samples.count_around(view.clock))


def _database_time(view: TelemetryView) -> Iterator[Finding]:
    spans = view.spans
    slowed = set()
    for samples in samples_by_key(spans, view.calls.database, spans.operation, spans.seconds):
        if slowdown := find_slowdown(samples, view.clock):
            service = view.service_of(samples.row[0])
            slowed.add(service)
            summary = f"{service}'s database call {spans.label(samples.row[0])} takes {slowdown}"
            slowest = int(samples.row[samples.mean.argmax()])
            statement = spans.details([slowest], "attributes").select(attribute("db.query.text", "db.statement")).item()
            found = slowdown.finding(FindingType.DATABASE_TIME, service, summary)
            yield found.model_copy(update={"detail": statement, "facts": store_of(spans, slowest)})
    for samples in samples_by_key(spans, view.calls.database, spans.service, spans.seconds):
        service = view.service_index[samples.key]
        if service not in slowed and (comparison := steady(samples, view.clock)):
            summary = f"{service}'s database calls are normal: {comparison}"
            yield normal_finding(FindingType.DATABASE_TIME, service, summary, samples.count_around(view.clock))


def _untraced_callees(view: TelemetryView) -> Iterator[Finding]:
    """A callee that sends no spans, or no longer does, is seen only through the calls made to it."""
    spans, calls = view.spans, view.calls
    untraced = (calls.callee != NONE) & (
        ~np.isin(calls.callee, spans.service) | np.isin(calls.callee, [*view.vanished])
    )
    if not untraced.any():
        return
    for samples in samples_by_key(spans, untraced, numbered(spans.operation, calls.callee), spans.seconds):
        caller, callee = view.service_of(samples.row[0]), view.callee_of(samples.row[0])
        if slowdown := find_slowdown(samples, view.clock):
            check = FindingType.LATENCY if view.service_index.knows(callee) else FindingType.THIRD_PARTY_TIME
            found = slowdown.finding(check, callee, f"{callee} answers {caller} in {slowdown}")
            yield found.model_copy(update={"peer": caller})
        elif not view.service_index.knows(callee) and (comparison := steady(samples, view.clock)):
            summary = f"Calls from {caller} to {callee} take as long as before, network included: {comparison}"
            found = normal_finding(FindingType.THIRD_PARTY_TIME, callee, summary, of="calls to")
            yield found.model_copy(update={"peer": caller})
