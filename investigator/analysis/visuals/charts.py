"""The series behind each piece of metric evidence, downsampled to what a screen can show."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from connectors.core.telemetry.cluster_objects import Measure, ObjectRef
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import SECOND, to_datetime, to_nanoseconds
from investigator.analysis.detect.change_points import Floats, Ints, median
from investigator.analysis.detect.series import Series, series_in, total
from investigator.analysis.detect.thresholds import SERIES_RULES
from investigator.analysis.visuals.impact import harmed_signals
from investigator.analysis.visuals.inputs import VisualsInput
from investigator.domain import wording
from investigator.domain.finding import Finding, FindingType
from investigator.domain.problem import ALERT_EXPRESSION
from investigator.domain.visuals import Chart, ChartLine

_POINTS, _LINES = 160, 5
_BREAK_STEPS = 3
_BASELINE_TO_ANOMALY = 3  # Beside an hour of baseline, a minute of anomaly would be too narrow to see.
_LEAST_BASELINE = 120 * SECOND
_LABELS = {"up": "up (1) or down (0)", "restarts": "restarts", ALERT_EXPRESSION: "the alert's expression"}
_MEASURES: dict[Measure, tuple[str, Callable[[float], str]]] = {
    "memory": ("memory use", wording.size),
    "cpu": ("CPU use", wording.cores),
    "throttled": ("CPU throttling", wording.percent),
    "disk": ("disk use", wording.percent),
    "inodes": ("use of inodes", wording.percent),
    "up": (_LABELS["up"], wording.number),
}


@dataclass(frozen=True)
class _Plot:
    service: Identity
    label: str
    show: Callable[[float], str]
    series: Sequence[Series]
    evidence: str | None = None
    finding: Finding | None = None


def charts_of(inputs: VisualsInput) -> tuple[list[Chart], tuple[datetime, datetime] | None]:
    """With the period that they share, so that the eye can compare them."""
    plots = [
        replace(plot, evidence=evidence, finding=finding)
        for evidence, finding in inputs.cited.items()
        if finding.source == "metrics" and (plot := _plot_of(finding, inputs))
    ]
    plots += filter(None, (_of_signal(service, signal, inputs) for service, signal in harmed_signals(inputs)))
    if not plots:
        return [], None
    first = min(int(series.times[0]) for plot in plots for series in plot.series)
    end = max(int(series.times[-1]) for plot in plots for series in plot.series)
    seen_until = to_nanoseconds(inputs.view.problem.window.end) + SECOND  # It is cut to a whole second.
    end = max(end, min(to_nanoseconds(inputs.report.fired_at), seen_until), first + SECOND)
    onsets = (plot.finding.onset for plot in plots if plot.finding and plot.finding.onset)
    onset = min(end, to_nanoseconds(min([inputs.onset, *onsets])))
    start = max(first, onset - max(_BASELINE_TO_ANOMALY * (end - onset), _LEAST_BASELINE))
    if any(plot.finding and plot.finding.traits.is_state for plot in plots):
        start = first  # A state may be the end of a long climb.
    charts = [_chart(plot, start, end) for plot in plots]
    return [chart for chart in charts if chart.lines], (to_datetime(start), to_datetime(end))


def _plot_of(finding: Finding, inputs: VisualsInput) -> _Plot | None:
    service = finding.measured or finding.subject
    probed = inputs.probed.get(finding.probe or "")
    if finding.check == FindingType.PLAYBOOK and probed:
        series = list(series_in(probed.telemetry.metrics, inputs.view.service_index))
        return _Plot(service, finding.selection, wording.number, series) if series else None
    if plot := _of_signal(service, finding.selection, inputs):
        return plot
    if probed:
        found = inputs.view.beside(probed.telemetry).series
        return _named(service, finding.selection, [series for series in found if series.signal == finding.selection])
    return _of_state(finding, inputs)


def _of_signal(service: Identity, signal: str, inputs: VisualsInput) -> _Plot | None:
    parts = inputs.series(service, signal)
    if signal == "request_rate":  # As the detector sees it.
        return _named(service, signal, [replace(total(part), instance="") for part in parts if part])
    return _named(service, signal, [series for part in parts for series in part])


def _named(service: Identity, signal: str, series: Sequence[Series]) -> _Plot | None:
    rule = SERIES_RULES.get(signal)
    label, show = (rule.label, rule.show) if rule else (_LABELS.get(signal, signal), wording.number)
    return _Plot(service, label, show, series) if series else None


def _of_state(finding: Finding, inputs: VisualsInput) -> _Plot | None:
    """The measure that an object's state was read from, where that is a series."""
    cluster = inputs.outcome.cluster

    def is_its_own(ref: ObjectRef) -> bool:
        named = finding.facts.get("object") in (ref.name, cluster.workload_of(ref).name)
        return named or cluster.service_of(ref).may_be(finding.subject)

    read = [usage for usage in cluster.usage if usage.origin.query == finding.query and is_its_own(usage.ref)]
    if not read:
        return None
    series = []
    for usage in read:
        times = (np.array(usage.times) * SECOND).astype(np.int64)
        step = int(np.median(np.diff(times))) if len(times) > 1 else SECOND
        name = " ".join(filter(None, (usage.ref.name, usage.container)))
        series.append(Series(finding.subject, name, usage.measure, times, np.array(usage.values), step))
    label, show = _MEASURES[read[0].measure]
    is_a_share = read[0].measure in ("memory", "cpu") and read[0].ref.kind == "node"
    return _Plot(finding.subject, label, wording.percent if is_a_share else show, series)


def _chart(plot: _Plot, start: int, end: int) -> Chart:
    points: dict[str, list[tuple[float, float | None]]] = {}
    for series in plot.series:  # An instance's later series carries on its line.
        line, seen = points.setdefault(series.instance, []), (series.times >= start) & np.isfinite(series.values)
        seen &= series.times / SECOND > (line[-1][0] if line else 0)
        line += _downsampled(series.times[seen], series.values[seen], series.step, (end - start) // _POINTS)
    values = {name: [value for _, value in line if value is not None] for name, line in points.items() if line}
    bad = plot.finding.instances if plot.finding else ()
    ranked = sorted(values, key=lambda name: (name not in bad, min(values[name]) - max(values[name]), name))
    kept = [value for name in ranked[:_LINES] for value in values[name]]
    return Chart(
        evidence=plot.evidence,
        service=plot.service.name,
        title=wording.one_line(f"{plot.service.name}: {plot.label}", 120),
        lines=[ChartLine(name=wording.one_line(name, 80), points=points[name]) for name in ranked[:_LINES]],
        more_lines=len(ranked[_LINES:]),
        ticks=[(tick, plot.show(tick) if tick else "0") for tick in _ticks(kept, plot.show)],
        onset=plot.finding.onset if plot.finding and not plot.finding.probe else None,
    )


def _downsampled(times: Ints, values: Floats, step: int, bucket: int) -> Iterator[tuple[float, float | None]]:
    """Of each bucket, the point farthest from the usual, so that no spike or dip is lost."""
    if not len(times):
        return
    distance, bucket = np.abs(values - median(values)), max(bucket, 1)
    breaks = np.diff(times, prepend=times[0]) > _BREAK_STEPS * step
    starts = np.flatnonzero(breaks | (np.diff(times // bucket, prepend=-1) != 0))
    for first, stop in zip(starts.tolist(), [*starts[1:].tolist(), len(times)], strict=True):
        row = first + int(distance[first:stop].argmax())
        if breaks[first]:
            yield int(times[first - 1]) / SECOND, None
        yield int(times[row]) / SECOND, float(f"{values[row]:.4g}")


def _ticks(values: Sequence[float], show: Callable[[float], str]) -> list[float]:
    """From zero, since an axis that begins elsewhere exaggerates any change."""
    low, high = min([0, *values]), max([0, *values])
    unit = (2**30 if high >= 2**30 else 2**20) if show is wording.size else 1
    return [-_round_up(-low / unit) * unit if low else 0, _round_up(high / unit) * unit if high or not low else 0]


def _round_up(value: float) -> float:
    if value <= 0:
        return 1
    power = 10.0 ** math.floor(math.log10(value))
    return next(factor * power for factor in (1, 1.5, 2, 3, 4, 5, 6, 8, 10, 15) if factor * power >= value)
