"""Whether the telemetry covers the alert, in time and by name."""

from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np
import polars as pl

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import SECOND, Source
from investigator.analysis.detect.blackout import find_blackout
from investigator.analysis.detect.change_points import AlertClock, Ints
from investigator.analysis.detect.view import TelemetryView
from investigator.domain import wording
from investigator.domain.coverage import Coverage

# A silence is a coverage gap once it is this long, and several times that source's usual longest pause.
_MIN_GAP = 180 * SECOND
_PAUSES = 3


def coverage_of(view: TelemetryView, subjects: Sequence[Identity]) -> Coverage:
    all_times: dict[Source, Ints] = {
        "metrics": view.telemetry.metrics["time"].to_numpy(),
        "traces": view.spans.trace_times,
        "logs": view.lines.time,
    }
    times = {source: points for source, points in all_times.items() if len(points)}
    # A node or a Job has no telemetry under its name, and that is not a misspelling.
    objects = [subject.service for subject in view.problem.about if subject.service and not subject.is_as_labelled]
    unknown = (subject for subject in subjects if not view.service_index.knows(subject))
    unseen = tuple(subject for subject in unknown if not any(map(subject.may_be, objects)))
    names = sorted({service.name for service in view.service_index} - {subject.name for subject in unseen})
    return Coverage(
        present=frozenset(times),
        holes={source: gap for source, points in times.items() if (gap := _coverage_gap(points, view.clock))},
        unseen_subjects=unseen,
        lookalikes=tuple(name for subject in unseen[:3] for name in get_close_matches(subject.name, names, 1, 0.75)),
        blackout=find_blackout(view),
    )


def _coverage_gap(times: Ints, clock: AlertClock) -> str | None:
    times = pl.Series(times).unique().sort().to_numpy()
    if times[0] >= clock.fired_at:
        return "there is no data from before the alert to compare with"
    pause = int(np.quantile(np.diff(times), 0.95)) if len(times) > 1 else 0
    nearest = int(np.abs(times - clock.fired_at).min())
    if nearest <= max(_MIN_GAP, _PAUSES * pause):
        return None
    if times[-1] < clock.fired_at:
        return f"the data ends {wording.duration(nearest / SECOND)} before the alert"
    return f"there is no data within {wording.duration(nearest / SECOND)} of the alert"
