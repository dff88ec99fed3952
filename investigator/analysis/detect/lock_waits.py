"""Statements that queue for a lock, as PostgreSQL logs them with `log_lock_waits`. Its level for these is only LOG."""

import re
from collections.abc import Iterator

import numpy as np

from connectors.core.telemetry.tables import SECOND
from investigator.analysis.detect import thresholds
from investigator.analysis.detect.change_points import find_change_point
from investigator.analysis.detect.errors import failure_strength
from investigator.analysis.detect.lines import Lines
from investigator.analysis.detect.logs import line_finding, rise_in_words
from investigator.analysis.detect.view import TelemetryView
from investigator.domain.finding import Finding, FindingType

_WAITING = r"process [0-9]+ still waiting for [A-Za-z]+Lock on "
_PART = re.compile(r"\b(?:DETAIL|CONTEXT|STATEMENT): .*")
_NEARBY_LINES = 10


def detect_lock_waits(view: TelemetryView) -> Iterator[Finding]:
    """A healthy database logs next to nothing, so the lines of all services show when logs were being kept."""
    lines = view.lines
    waiting = lines.table["body"].str.contains(_WAITING).fill_null(False).to_numpy()
    for service in np.unique(lines.service[waiting]).tolist():
        hits = waiting & (lines.service == service)
        change_point = find_change_point(lines.time, hits, view.clock)
        if change_point and (strength := failure_strength(change_point)) > thresholds.MIN_STRENGTH:
            bad = change_point.bad_samples
            summary = rise_in_words(view, int(bad[0]), change_point, lines.time)
            found = line_finding(view, bad, FindingType.LOCK_CONTENTION, strength, summary)
            yield found.model_copy(
                update={"detail": found.detail or _parts(lines, int(bad[0])), "ended": change_point.ended}
            )


def _parts(lines: Lines, row: int) -> str | None:
    """The holder, the table and the statement follow as lines of their own, often with the same time."""
    near = np.flatnonzero((lines.service == lines.service[row]) & (abs(lines.time - lines.time[row]) < SECOND // 100))
    parts = (_PART.search(lines.table["body"][other]) for other in near[:_NEARBY_LINES].tolist())
    return "\n".join(dict.fromkeys(part[0] for part in parts if part)) or None
