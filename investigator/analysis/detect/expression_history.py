"""What the alert's own expression did over time."""

from collections.abc import Sequence

import numpy as np

from connectors.core.parsing.otlp_tables import UNKNOWN_SERVICE
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import SECOND, to_datetime
from investigator.analysis.detect.change_points import median
from investigator.analysis.detect.series import Series, foot_of_climb
from investigator.analysis.detect.view import TelemetryView
from investigator.domain import wording
from investigator.domain.finding import Finding, FindingType
from investigator.domain.problem import ALERT_EXPRESSION, ExpressionHistory

_POINTS = 48
_SAME = 0.05  # Of the larger level.
_KNEE = 0.1


def series_that_fired(view: TelemetryView) -> Series | None:
    """Of several series, the one with the alert's labels, or else the subject's highest."""
    found = [series for series in view.series if series.signal == ALERT_EXPRESSION]
    own = [series for series in found if any(map(series.service.may_be, view.problem.subjects))]
    labels = {f"{name}={value}" for name, value in view.problem.rule.series.items()} if view.problem.rule else set()

    def fit(series: Series) -> tuple[bool, float]:
        return labels.issubset(series.instance.split(",")), series.values[-1]

    return max(own or found[: len(found) == 1], key=fit, default=None)


def expression_history_of(view: TelemetryView) -> ExpressionHistory | None:
    if (series := series_that_fired(view)) is None:
        return None
    told, start = _described(series, view)
    chosen = np.unique(np.linspace(0, len(series.times) - 1, _POINTS).round().astype(int))
    return ExpressionHistory(
        finding=series.finding(FindingType.OTHER_SERIES, 0, f"The alert's expression {told}", start),
        points=tuple((to_datetime(int(series.times[row])), float(series.values[row])) for row in chosen),
    )


def without_the_alert(findings: Sequence[Finding], view: TelemetryView) -> list[Finding]:
    """That the rule's own series moved is no evidence of a cause, unless nothing else shows what it watches."""
    problem = view.problem
    measured = {series.service for series in view.series if series.signal == "request_rate" and not problem.is_local}
    measured.add(Identity(UNKNOWN_SERVICE))
    return [
        finding
        for finding in findings
        if finding.selection != ALERT_EXPRESSION or not (problem.is_of_objects or finding.subject in measured)
    ]


def _described(series: Series, view: TelemetryView) -> tuple[str, int | None]:
    stop = max(1, int(series.times.searchsorted(view.clock.fired_at + series.step, "right")))
    times, values = series.times[:stop], series.values[:stop]
    usual, level = median(values[: max(1, stop // 10)]), float(values[-1])
    span = wording.duration(float(times[-1] - times[0]) / SECOND)
    if abs(level - usual) > _SAME * max(abs(level), abs(usual)):
        start = min(foot_of_climb((values - usual) / (level - usual), 0, 1, _KNEE) + 1, stop - 1)
        took = wording.duration(float(times[-1] - times[start - 1]) / SECOND)
        moved = f"{'rose' if level > usual else 'fell'} from {_figure(usual)} to {_figure(level)}"
        if start <= 2 * _KNEE * stop:  # It was on its way already.
            return f"{moved} over all of the {span} before the alert", None
        return f"{moved} within the {took} before the alert", start
    if (to_datetime(int(times[0])) - view.problem.window.start).total_seconds() > 3 * series.step / SECOND:
        return f"is {_figure(level)}, and had no value until {span} before the alert", 0
    low, high = float(values.min()), float(values.max())
    steady = high - low <= 2 * _SAME * max(abs(low), abs(high))
    course = "has stayed there" if steady else f"has gone between {_figure(low)} and {_figure(high)}"
    return f"is {_figure(level)}, and {course} for all of the {span} before the alert", None


def _figure(value: float) -> str:
    return wording.number(value) if abs(value) >= 100 else f"{value:.3g}"
