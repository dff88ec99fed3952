"""What the telemetry says about one change to a suspect."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Literal

import numpy as np
import polars as pl

from connectors.core.telemetry.changes import Change
from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.tables import SECOND, SOURCES, to_nanoseconds
from investigator.analysis.detect import detectors, thresholds
from investigator.analysis.detect.change_points import Flags
from investigator.analysis.detect.leak import climb_rate
from investigator.analysis.detect.view import TelemetryView
from investigator.analysis.probes.contrast import MIN_BAD, chance_of
from investigator.analysis.probes.requests import SuspectRequests
from investigator.analysis.reason.suspects import Suspect
from investigator.domain.finding import CLEAR, Finding

Split = Literal["new only", "old too", "one instance"]

_MIN_REQUESTS = 8  # Requests, to call a version or an instance healthy.
_MAX_P_VALUE = 0.01
# To clear a change, an earlier anomaly must be more than the usual few failures falling together.
_UNMISTAKABLE, _LASTING = 0.5, timedelta(seconds=thresholds.BLIP_SECONDS)
_STEP_SECONDS = 600  # A change that makes things worse does so within this time.
_LEAK_START_SECONDS = 900


def version_split(requests: SuspectRequests | None, change: Change, newer: Collection[str]) -> tuple[Split, str] | None:
    """How the new version does beside the older ones, over the time in which both served."""
    if requests is None or not change.version:
        return None
    new = requests.served_by.get(change.version.removeprefix("v"))
    if new is None:
        return None
    old = np.zeros(len(new), dtype=np.bool_)
    for version, served in requests.served_by.items():
        old |= served & ~new & (version not in newer)
    bad = requests.bad
    instances = requests.spans.details(requests.during, "instance")["instance"].cast(pl.String).to_numpy()
    if len(unhealthy := set(instances[new & bad])) == 1:
        alone = instances == min(unhealthy)
        others = _share(bad, new & ~alone)
        if others[1] >= _MIN_REQUESTS and chance_of(_share(bad, new & alone), others) <= _MAX_P_VALUE:
            return "one instance", f"only {min(unhealthy)} is bad, and the other instances of {change.version} are well"
    both = np.zeros(len(new), dtype=np.bool_)
    if old.any():
        both[int(new.argmax()) : int(np.flatnonzero(old)[-1]) + 1] = True
    ours, theirs = _share(bad, new & both), _share(bad, old & both)
    if not ours[1] or theirs[1] < _MIN_REQUESTS:
        return None
    counts = f"{ours[0]} of {ours[1]} requests to {change.version} are bad, and {theirs[0]} of {theirs[1]} to the old"
    if ours[0] / ours[1] >= 3 * theirs[0] / theirs[1] and chance_of(ours, theirs) <= _MAX_P_VALUE:
        return "new only", counts
    return ("old too", counts) if theirs[0] >= MIN_BAD and theirs[0] / theirs[1] >= ours[0] / ours[1] / 2 else None


def _share(bad: Flags, among: Flags) -> tuple[int, int]:
    return int(np.count_nonzero(bad & among)), int(np.count_nonzero(among))


def earlier_onset(suspect: Suspect, view: TelemetryView, change: Change) -> datetime | None:
    """When the same anomaly began, if it was under way at the change. A large step can hide a small beginning."""
    moment = to_nanoseconds(change.time)
    found = (finding for finding in _detected(suspect, view, moment, 0, moment) if finding.strength >= _UNMISTAKABLE)
    onsets = (finding.onset for finding in found if finding.onset and change.time - finding.onset >= _LASTING)
    return min(onsets, default=None)


def worse_after(suspect: Suspect, view: TelemetryView, change: Change, onset: datetime) -> bool:
    """With the anomaly itself as the baseline, whether there is a further step at the change."""
    moment = to_nanoseconds(change.time)
    found = _detected(suspect, view, moment + round(view.clock.range_seconds * SECOND), to_nanoseconds(onset), None)
    steps = ((finding.onset - change.time).total_seconds() for finding in found if finding.onset)
    return any(-thresholds.SMOOTHING_SECONDS <= seconds <= _STEP_SECONDS for seconds in steps)


def has_recovered(suspect: Suspect, view: TelemetryView) -> bool:
    """Whether the telemetry goes on well past the alert, and the anomaly is over by its end."""
    sources = {finding.source for finding in suspect.main_findings}
    tables = [view.telemetry.table(source) for source in SOURCES if source in sources]
    own = [table.filter(pl.col("service") == suspect.identity.name)["time"].drop_nulls() for table in tables]
    if not own or not all(map(len, own)):
        return False
    end = min(int(times.to_numpy().max()) for times in own)
    is_well_past = end - view.clock.fired_at >= 2 * view.clock.range_seconds * SECOND
    return is_well_past and not _detected(suspect, view, end, 0, None)


def leak_began_with(suspect: Suspect, view: TelemetryView, change: Change) -> bool:
    """Memory climbs from the change on, up to the first kill, and did not climb like that before."""
    moment = to_nanoseconds(change.time)
    own = view.series_by_service.get(suspect.identity, ())
    for series in (series for series in own if series.signal.startswith("memory_")):
        first = int(series.times.searchsorted(moment))
        if first == len(series.times) or series.times[first] - moment > _LEAK_START_SECONDS * SECOND:
            continue
        # It may take the rollout a few points to replace the old process.
        first += int(series.values[first : first + thresholds.SILENT_STEPS + 1].argmin())
        if slope := climb_rate(series, slice(first, None)):
            earlier = (
                climb_rate(other, slice(int(other.times.searchsorted(moment))), least=False)
                for other in view.series_of(suspect.identity, series.signal)
            )
            if max(earlier) < slope / 3:
                return True
    return False


def _detected(suspect: Suspect, view: TelemetryView, at: int, start: int, stop: int | None) -> list[Finding]:
    """The suspect's anomaly as the detectors see it in a part of the telemetry, had the alert fired at another time."""
    within = (pl.col("time") >= start) & (pl.col("time") < stop if stop else pl.lit(True))
    part = TelemetryView(
        # A cluster's state is of one moment, and cannot be cut in time.
        replace(view.telemetry.with_tables(lambda _, table: table.filter(within)), cluster=Cluster()),
        replace(view.clock, fired_at=at),
        view.service_index,
        view.problem,
        view.addresses,
    )
    clear = (weighted.finding for weighted in suspect.weighted_findings if weighted.strength >= CLEAR)
    same = {(finding.check, finding.operation) for finding in clear}
    own = (finding for finding in detectors.detect(part)[0] if finding.subject == suspect.identity)
    return [finding for finding in own if finding.strength >= CLEAR and (finding.check, finding.operation) in same]
