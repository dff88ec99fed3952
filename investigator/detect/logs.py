"""Log templates that are new, or errors that multiplied."""

import heapq
from collections.abc import Iterator

import numpy as np
import polars as pl

from connectors.core.tables import SECOND, Severity, to_datetime
from investigator.detect import thresholds
from investigator.detect.errors import episodes_in_words, failure_strength
from investigator.detect.hearsay import hearsay
from investigator.detect.hints import hint_in
from investigator.detect.lines import Lines
from investigator.detect.rise import Ints, find_rise, stable_order
from investigator.detect.scene import Scene
from investigator.detect.stack_traces import top_frame
from investigator.domain import wording
from investigator.domain.finding import TRACE_SKETCH_SIZE, Check, Finding

# A service with fewer lines is measured against the lines of all services, which show when logs were being kept.
_QUIET_SERVICE_LINES = 10


def detect_logs(scene: Scene) -> Iterator[Finding]:
    """Counts are by request where lines carry a trace id, so one noisy request is not a hundred errors."""
    lines = scene.lines
    request = _requests(lines)
    for service in np.unique(lines.service).tolist():
        own = np.flatnonzero(lines.service == service)
        quiet = np.count_nonzero(lines.severity[own] < Severity.ERROR) < _QUIET_SERVICE_LINES
        requests = np.unique(request if quiet else request[own])
        times = lines.time[requests]
        own = own[stable_order(lines.template[own])]
        for rows in _worth_a_look(np.split(own, np.flatnonzero(np.diff(lines.template[own])) + 1), scene):
            is_error = lines.severity[rows[0]] >= Severity.ERROR
            # A line is new only if, at its present rate, it should have been seen several times before.
            unseen_in = int(requests.searchsorted(request[rows[0]]))
            if not is_error and len(rows) * unseen_in < thresholds.MIN_SURPRISE * (len(requests) - unseen_in):
                continue
            hits = np.zeros(len(requests), dtype=np.bool_)
            hits[np.searchsorted(requests, request[rows])] = True
            rise = find_rise(times, hits, scene.clock)
            if not rise or ((rise.hits_before or rise.episodes) and not is_error):
                continue
            if (strength := failure_strength(rise)) <= thresholds.MIN_STRENGTH:
                continue
            bad = rows[request[rows] >= requests[rise.start]]
            history = f"{rise.hits_before or 'none shortly'} before{episodes_in_words(rise)}"
            subject = scene.roster[service]
            summary = (
                f"{subject} logs {lines.quote(int(bad[0]))} {wording.counted(rise.hits_during, 'time')} ({history})"
            )
            found = line_finding(scene, bad, Check.ERROR_LOG if is_error else Check.NEW_LOG, strength, summary)
            unseen = max(0, int(lines.time[bad[0]] - times[rise.start - 1])) / SECOND
            found = found.model_copy(update={"onset_error_seconds": unseen})
            yield found
            if is_error:
                yield from hearsay(scene, int(bad[0]), found)


def _worth_a_look(templates: list[Ints], scene: Scene) -> list[Ints]:
    """Each look is a pass over all requests, so only the errors and other lines commonest near the alert get one."""
    lines, since = scene.lines, scene.clock.earliest
    if len(templates) <= thresholds.MAX_KINDS:
        return templates
    ranked = sorted(templates, key=lambda rows: (int(lines.time[rows].searchsorted(since)) - len(rows), -len(rows)))
    errors = [rows for rows in ranked if lines.severity[rows[0]] >= Severity.ERROR]
    others = [rows for rows in ranked if lines.severity[rows[0]] < Severity.ERROR]
    return errors[: thresholds.MAX_KINDS] + others[: thresholds.MAX_KINDS]


def line_finding(scene: Scene, rows: Ints, check: Check, strength: float, summary: str) -> Finding:
    lines, first = scene.lines, int(rows[0])
    subject = scene.roster[lines.service[first]]
    stack_trace = lines.stack_trace(first)
    frame = top_frame(stack_trace or "")
    return Finding(
        check=check,
        subject=subject,
        strength=round(strength, 4),
        summary=f"{summary}, raised at {frame}" if frame else summary,
        source="logs",
        selection=f"lines of {subject}",
        onset=to_datetime(int(lines.time[first])),
        traces=tuple(heapq.nsmallest(TRACE_SKETCH_SIZE, {lines.trace_ids[row] for row in rows.tolist()} - {""})),
        detail=stack_trace,
        said=lines.quote(first),
        hint=hint_in(lines.quote(first)),
    )


def _requests(lines: Lines) -> Ints:
    """For each line, the first line of its trace. A line with no trace stands alone."""
    row = pl.col("row").cast(pl.Int64)
    first = pl.when(pl.col("trace_id").is_null()).then(row).otherwise(row.min().over("trace_id"))
    return lines.table.select("trace_id").with_row_index("row").select(first).to_series().to_numpy()
