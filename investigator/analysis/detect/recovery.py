"""Traffic that only rises back to normal."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from connectors.core.telemetry.tables import SECOND, to_nanoseconds
from investigator.analysis.detect import thresholds
from investigator.analysis.detect.series import Series
from investigator.analysis.detect.view import TelemetryView
from investigator.domain.finding import Finding, FindingType
from investigator.domain.slices import DEFAULT_RATE_SECONDS


def once_filled(rate: Series) -> Series:
    """The rate of a new counter climbs from nothing until its window is full, whatever the traffic is."""
    window = rate.values[: rate.times.searchsorted(rate.times[0] + DEFAULT_RATE_SECONDS * SECOND, "right")]
    first = int(np.argmax(np.diff(window, append=0) <= 0))
    return replace(rate, times=rate.times[first:], values=rate.values[first:], extremes=None) if first else rate


def is_recovery(finding: Finding, view: TelemetryView) -> bool:
    """Few requests end during an outage. A rise with which the symptoms only got better is the end of one."""
    if finding.check != FindingType.TRAFFIC or finding.onset is None:
        return False
    onset, alerting = to_nanoseconds(finding.onset), view.problem.subjects
    of_alert = [series for series in view.series if any(map(series.service.may_be, alerting))]
    moves = _moves(of_alert, onset, view) or _moves(view.series_by_service[finding.subject], onset, view)
    return moves == {"better"}


def _moves(all_series: Sequence[Series], onset: int, view: TelemetryView) -> set[str]:
    moves = set()
    for series in all_series:
        rule = thresholds.rule_for(series.signal)
        if rule.check.traits.is_unhealthy:
            before = series.level_between(0, onset)
            now = series.level_between(max(onset, view.clock.fired_at - series.step), view.clock.latest + series.step)
            if before is None or now is None or not rule.is_large(before, now):
                continue
            if now > before:
                moves.add("worse")
            elif before >= thresholds.MIN_SLOWDOWN * now:
                moves.add("better")
    return moves
