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

# A silence is a hole once it is this long, and several times the usual longest pause of that source.
_HOLE = 180 * SECOND
_PAUSES = 3


def coverage_of(view: TelemetryView, subjects: Sequence[Identity]) -> Coverage:
    all_times: dict[Source, Ints] = {
        "metrics": view.telemetry.metrics["time"].to_numpy(),
        "traces": view.spans.trace_times,
        "logs": view.lines.time,
    }
    times = {source: each for source, each in all_times.items() if len(each)}
    # A node or a Job has no telemetry under its name, and that is no slip.
    objects = [each.service for each in view.problem.about if each.service and not each.is_as_labelled]
    unseen = tuple(
        each for each in subjects if not view.service_index.knows(each) and not any(map(each.may_be, objects))
    )
    names = sorted(
        {view.service_index[number].name for number in range(len(view.service_index))} - {each.name for each in unseen}
    )
    return Coverage(
        present=frozenset(times),
        holes={source: hole for source, each in times.items() if (hole := _hole(each, view.clock))},
        unseen_subjects=unseen,
        lookalikes=tuple(name for each in unseen[:3] for name in get_close_matches(each.name, names, 1, 0.75)),
        blackout=find_blackout(view),
    )


def _hole(times: Ints, clock: AlertClock) -> str | None:
    times = pl.Series(times).unique().sort().to_numpy()
    if times[0] >= clock.fired_at:
        return "there is no data from before the alert to compare with"
    pause = int(np.quantile(np.diff(times), 0.95)) if len(times) > 1 else 0
    nearest = int(np.abs(times - clock.fired_at).min())
    if nearest <= max(_HOLE, _PAUSES * pause):
        return None
    if times[-1] < clock.fired_at:
        return f"the data ends {wording.duration(nearest / SECOND)} before the alert"
    return f"there is no data within {wording.duration(nearest / SECOND)} of the alert"
