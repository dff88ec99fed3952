"""A typical bad trace, and a good one of the same request from before the anomaly."""

import numpy as np
import polars as pl

from connectors.core.grouping import group_by
from connectors.core.telemetry.tables import SECOND, to_datetime, to_nanoseconds
from investigator.analysis.detect.change_points import Ints
from investigator.analysis.detect.spans import NONE, Spans
from investigator.analysis.detect.view import TelemetryView
from investigator.analysis.visuals.inputs import VisualsInput
from investigator.domain import wording
from investigator.domain.visuals import Bar, Waterfall

_MOST_BARS = 30


def waterfalls_of(inputs: VisualsInput) -> tuple[Waterfall | None, Waterfall | None]:
    leader, affected = inputs.leader, filter(None, map(inputs.outcome.assessment.suspect, inputs.affected))
    findings = [*leader.main_findings, *leader.explains] if leader else []
    findings += (finding for suspect in affected for finding in suspect.findings)
    for finding in (finding for finding in findings if finding.traces):
        probed = inputs.probed.get(finding.probe or "")
        view = inputs.view.beside(probed.telemetry) if probed else inputs.view
        if not view.telemetry.traces.is_empty() and (bad := _typical(view.spans, finding.traces)) is not None:
            good = _good_one(inputs, view.spans, bad)
            return _waterfall(view, bad), None if good is None else _waterfall(inputs.view, good)
    return None, None


def _typical(spans: Spans, trace_ids: tuple[str, ...]) -> int | None:
    """The one of median length, among those that have their root if any has."""
    traces = np.flatnonzero(pl.Series(spans.trace_ids).is_in(trace_ids).to_numpy())
    whole = np.intersect1d(traces, spans.trace[spans.root])
    return _of_median_length(spans, whole if len(whole) else traces)


def _of_median_length(spans: Spans, traces: Ints) -> int | None:
    ordered = traces[np.argsort(spans.trace_seconds[traces], kind="stable")]
    return int(ordered[len(ordered) // 2]) if len(ordered) else None


def _good_one(inputs: VisualsInput, other: Spans, bad: int) -> int | None:
    """It begins with the same operation, and has as many of the bad one's operations as any."""
    if inputs.view.telemetry.traces.is_empty():
        return None
    spans, rows = inputs.view.spans, np.flatnonzero(other.trace == bad)

    def like(row: int) -> Ints:
        same = spans.column(pl.col("name") == other.name(row)) & (spans.service == other.service[row])
        return np.unique(spans.trace[same])

    calm = spans.trace_times + spans.trace_seconds * SECOND < to_nanoseconds(inputs.onset)
    calm[spans.trace[spans.failed]] = False
    top = int(rows[other.parent[rows] == NONE][0]) if (other.parent[rows] == NONE).any() else int(rows[0])
    candidates = np.intersect1d(np.flatnonzero(calm), like(top))
    shared = np.zeros(len(calm), dtype=np.int64)
    for row in rows[np.unique(other.operation[rows], return_index=True)[1]][:_MOST_BARS].tolist():
        shared[like(row)] += 1
    return _of_median_length(spans, candidates[shared[candidates] == shared[candidates].max(initial=0)])


def _waterfall(view: TelemetryView, trace: int) -> Waterfall:
    spans = view.spans
    rows = np.flatnonzero(spans.trace == trace)
    kept, start = _worth_showing(spans, rows), int(spans.trace_times[trace])
    children = group_by(sorted(kept), lambda row: int(spans.parent[row]))
    bars: list[Bar] = []
    waiting = [(row, 0) for row in reversed(children[NONE] or [min(kept)])]
    while waiting and len(bars) < len(kept):  # Broken ids can make a span its own ancestor.
        row, depth = waiting.pop()
        waiting += [(child, depth + 1) for child in reversed(children[row])]
        bars.append(
            Bar(
                service=wording.one_line(view.service_of(row).name, 60),
                name=spans.label(row),
                depth=depth,
                start=(int(spans.time[row]) - start) / SECOND,
                seconds=max(0, float(spans.seconds[row])),
                failed=bool(spans.failed[row]),
            )
        )
    trace_id = wording.one_line(spans.trace_ids[trace], 64)
    return Waterfall(trace_id=trace_id, time=to_datetime(start), bars=bars, more_bars=len(rows) - len(bars))


def _worth_showing(spans: Spans, rows: Ints) -> set[int]:
    """The failed and the longest, each with its ancestors."""
    kept: set[int] = set()
    for row in rows[np.lexsort((-spans.seconds[rows], ~spans.failed[rows]))].tolist():
        if len(kept) >= _MOST_BARS:
            break
        ancestor = row
        while ancestor != NONE and ancestor not in kept:
            kept.add(ancestor)
            ancestor = int(spans.parent[ancestor])
    return set(sorted(kept)[: 2 * _MOST_BARS])
