"""Queues that grow, and the consumers that should empty them. A broker that holds a long queue may be quite well."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from connectors.core.grouping import group_by
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.labels import QUEUE_LABELS, first_of
from connectors.core.telemetry.tables import SECOND, attribute, is_consumed, to_datetime
from investigator.analysis.detect import thresholds
from investigator.analysis.detect.change_points import median, scale
from investigator.analysis.detect.expression_history import series_that_fired
from investigator.analysis.detect.leak import find_leak
from investigator.analysis.detect.series import LevelShift, Series, find_shift_at_alert, total
from investigator.analysis.detect.view import TelemetryView
from investigator.domain import wording
from investigator.domain.finding import Finding, FindingType

_RULE = thresholds.SERIES_RULES["queued_messages"]
_NO_LENGTH = re.compile(
    r"\b(i?rate|increase|deriv|i?delta|histogram_\w+)\s*\(|_(bytes|seconds|ratio|consumers|utili[sz]ation)\b"
)
_DESTINATION = (
    "messaging.destination.name",
    "messaging.destination",
    "messaging.source.name",
    "message_bus.destination",
)
_MESSAGES_READ = 50
_IDLE_SECONDS = 10  # Twice the time for which an SDK keeps its spans.
_IDLE_FACTOR = 5  # Times what a message takes, with its wait.
_EARLIER = 600 * SECOND  # A queue takes a while to grow long enough to notice.
# For any other alert the consumer's own traces are not fetched, so it may be at work on messages outside the sample.
_STALLED, _STALLED_IN_A_SAMPLE = 0.95, 0.5


@dataclass(frozen=True)
class _Queue:
    name: str  # Empty for a sum over all of a broker's queues.
    series: Series
    shift: LevelShift
    words: str

    def finding(self, check: FindingType, subject: Identity, summary: str, **more: object) -> Finding:
        growth = _RULE.ratio(self.shift.usual, self.shift.level)
        strength = (0.2 + 0.8 * scale(growth, _RULE.min_ratio, _RULE.full_ratio)) * self.shift.certainty
        found = self.series.finding(check, strength, summary, self.shift.start, growth=growth, direction="rose")
        tie = {"measured": self.series.service, "facts": {"queue": self.name or "its queue"}, "variant": self.name}
        return found.model_copy(update={"subject": subject, "ended": self.shift.ended, **tie, **more})


@dataclass(frozen=True)
class _Consumer:
    service: Identity
    destinations: set[str]
    untaken: list[int]  # When each message was sent, if it has stopped taking them.
    idle_seconds: float


def detect_queues(view: TelemetryView, _: Sequence[Finding]) -> Iterator[Finding]:
    queues = list(_growing(view))
    itemised = {queue.series.service for queue in queues if queue.name}
    queues = [queue for queue in queues if queue.name or queue.series.service not in itemised]
    consumers = list(_consumers(view)) if queues else []
    measured = {series.instance for series in view.series if series.signal == "queued_messages"}
    unplaced = [consumer for consumer in consumers if measured.isdisjoint(consumer.destinations)]
    for queue in queues:
        named = [consumer for consumer in consumers if queue.name in consumer.destinations]
        # Spans often name an exchange or a topic and not the queue. Then only the time can tie the two.
        grew_at = queue.series.times[queue.shift.start]
        stalled = [one for one in named or unplaced if one.untaken and abs(one.untaken[0] - grew_at) < _EARLIER]
        for consumer in stalled:
            summary = (
                f"{consumer.service} has finished no message for {wording.duration(consumer.idle_seconds)}, though "
                f"{len(consumer.untaken)} traced ones were sent to it. {queue.words}"
            )
            yield queue.finding(
                FindingType.STALLED_CONSUMER,
                consumer.service,
                summary,
                strength=_STALLED if view.problem.is_of_a_queue else _STALLED_IN_A_SAMPLE,
                onset=to_datetime(int(min(consumer.untaken[0], grew_at))),
                ended=None,
            )
        for consumer in () if stalled else named:
            yield queue.finding(
                FindingType.BACKLOG, consumer.service, f"{queue.words}, and {consumer.service} reads it"
            )
        if stalled or named:
            continue
        if idle := _idle_since(int(grew_at), queue.series.service, view):
            summary = f"{idle} has finished no work since about the time that a queue began to grow. {queue.words}"
            yield queue.finding(FindingType.STALLED_CONSUMER, idle, summary)
        elif queue.series.signal == "queued_messages":
            yield queue.finding(FindingType.OTHER_SERIES, queue.series.service, queue.words)


def _idle_since(grew_at: int, broker: Identity, view: TelemetryView) -> Identity | None:
    """With no traces, a consumer is known as the one service that stopped then, of those that use the broker."""
    graph = view.graph
    users = {*graph.callers(broker), *graph.callees(broker)} or set(view.series_by_service)
    idle = [service for service in sorted(users - {broker}) if _stopped_near(grew_at, service, view)]
    # What it calls falls idle with it.
    idle = [
        service for service in idle if not any(other != service and graph.reaches(other, service) for other in idle)
    ]
    return idle[0] if len(idle) == 1 else None


def _stopped_near(time: int, service: Identity, view: TelemetryView) -> bool:
    if not (instances := view.series_of(service, "request_rate")):
        return False
    rate = total(instances)
    before, now = rate.values[rate.times < time], rate.values[rate.around(view.clock)][-1:]
    if len(before) < thresholds.MIN_POINTS_OF_PATTERN or not len(now):
        return False
    was_steady = before[: -thresholds.SILENT_STEPS].all()  # The queue shows only once some messages have gathered.
    return bool(was_steady and now[0] <= median(before) * thresholds.SILENT_SHARE)


def _growing(view: TelemetryView) -> Iterator[_Queue]:
    """The alert's own series stands in for a queue that no convention shows."""
    queues = [(series.instance, series) for series in view.series if series.signal == "queued_messages"]
    alerting = view.problem.rule if view.problem.is_of_a_queue else None
    if alerting and not _NO_LENGTH.search(alerting.expression) and (fired := series_that_fired(view)):
        name = first_of(alerting.series, QUEUE_LABELS)
        if not any(own == name and series.service == fired.service for own, series in queues):
            queues = [(name, fired), *((own, series) for own, series in queues if own != name)]
    rule = replace(_RULE, is_momentary=False) if alerting else _RULE  # The alert has judged that it is no mere burst.
    for name, gathered in queues:
        series = _from_empty(gathered, view)
        shifts = (find(series, view.clock, rule) for find in (find_shift_at_alert, find_leak))
        shift = next((one for one in shifts if one and one.certainty > thresholds.MIN_STRENGTH), None)
        if shift:
            which = f"The queue {wording.one_line(name, 80)}" if name else "What waits in the queues"
            peak = float(series.values[shift.start : shift.stop].max())
            grew = f"{which} of {series.service} grew to {wording.number(peak)}, from {wording.number(shift.usual)}"
            yield _Queue(name, series, shift, grew + _lost_consumers(view, series.service, name))


def _from_empty(series: Series, view: TelemetryView) -> Series:
    """An empty list is no key in Redis, and so may have no series. The broker's other series show that it was there."""
    times = min((own.times for own in view.series_by_service[series.service]), key=lambda times: times[0])
    before = times[times < series.times[0]]
    values = np.concatenate((np.zeros(len(before)), series.values))
    return replace(series, times=np.concatenate((before, series.times)), values=values, extremes=None)


def _lost_consumers(view: TelemetryView, broker: Identity, queue: str) -> str:
    for series in (own for own in view.series_of(broker, "queue_consumers") if own.instance == queue):
        around = series.around(view.clock)
        if 0 < around.start < around.stop:
            usual, now = median(series.values[: (around.start + 1) // 2]), median(series.values[around])
            if now < usual:
                return f", while its consumers fell from {usual:.0f} to {now:.0f}"
    return ""


def _consumers(view: TelemetryView) -> Iterator[_Consumer]:
    if view.telemetry.traces.is_empty():
        return
    spans, left = view.spans, group_by(view.untaken, lambda untaken: untaken.consumer)
    consumed = spans.entry & spans.column(is_consumed())
    for number in np.unique(spans.service[consumed]).tolist():
        service, rows = view.service_index[number], np.flatnonzero(consumed & (spans.service == number))
        names = spans.details(rows[-_MESSAGES_READ:], "attributes").select(attribute(*_DESTINATION)).to_series()
        idle = float(((spans.time.max() - spans.time[rows]) / SECOND - spans.seconds[rows]).min())
        overdue = (one for one in left[service] if idle >= max(_IDLE_SECONDS, _IDLE_FACTOR * median(one.took)))
        untaken = sorted(time for one in overdue for time in one.sent_at.tolist())
        has_stopped = len(untaken) >= thresholds.FEW_FAILURES
        yield _Consumer(service, set(names.drop_nulls()), untaken if has_stopped else [], idle)
