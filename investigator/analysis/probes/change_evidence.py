"""What the telemetry says about one change to a suspect."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

import numpy as np
import polars as pl

from connectors.core.telemetry.changes import Change
from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.tables import SECOND, SOURCES, to_datetime, to_nanoseconds
from investigator.analysis.detect import detectors, thresholds
from investigator.analysis.detect.change_points import Flags
from investigator.analysis.detect.leak import climb_rate
from investigator.analysis.detect.view import TelemetryView
from investigator.analysis.probes.contrast import MIN_BAD, chance_of
from investigator.analysis.probes.requests import SuspectRequests
from investigator.analysis.reason.suspects import Suspect
from investigator.analysis.reason.weights import NOTABLE_LOG_ODDS
from investigator.domain.finding import CLEAR, Finding, FindingType

Split = Literal["new only", "old too", "one instance"]

_MIN_REQUESTS = 8  # Requests, to call a version or an instance healthy.
_MAX_P_VALUE = 0.01
# To clear a change, an earlier anomaly must be more than the usual few failures falling together.
_UNMISTAKABLE, _LASTING = 0.5, timedelta(seconds=thresholds.BLIP_SECONDS)
_SLIGHT = 0.1  # So small a part of the anomaly is not what people were woken for.
_ROLLOUT = timedelta(minutes=10)  # Kubernetes's default deadline for one.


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


@dataclass(frozen=True)
class NewInstances:
    since: datetime
    by_luck: float  # That all the bad instances would be among them.


def bad_new_instances(
    suspect: Suspect, view: TelemetryView, change: Change, others: Sequence[Change]
) -> NewInstances | None:
    """The instances that came with a deploy, if the metrics show the anomaly in no other."""
    bad = next((set(finding.instances) for finding in suspect.main_findings if finding.source == "metrics"), None)
    own = [series for series in view.series_by_service.get(suspect.identity, ()) if series.instance]
    if not bad or not own:
        return None
    latest_first = sorted(own, key=lambda series: -series.times[0])
    first_seen = {series.instance: to_datetime(int(series.times[0])) for series in latest_first}
    step = timedelta(seconds=min(series.step for series in own) / SECOND)
    all_along = min(first_seen.values()) + thresholds.SILENT_STEPS * step
    new = {name for name, seen in first_seen.items() if seen > all_along and abs(seen - change.time) <= _ROLLOUT}
    if not bad <= new:
        return None
    since = min(first_seen[name] for name in bad)
    if since < change.time:  # They are its own only if it was reported at its end, and nothing else brought them.
        is_alone = all(not since - _ROLLOUT <= other.time <= change.time for other in others)
        if not is_alone or change.time > view.problem.fired_at or max(first_seen.values()) > change.time + step:
            return None
    serving = bad | {series.instance for series in own if series.times[-1] >= view.clock.earliest}
    return NewInstances(since, math.comb(len(new & serving), len(bad)) / math.comb(len(serving), len(bad)))


def comes_from_outside(suspect: Suspect) -> bool:
    """Whether its case rests on something that its own release seldom brings about."""
    first, main = suspect.weighted_findings[0], suspect.main_findings
    if first.finding.traits.is_gap:  # A process that is slow at its own work is also late to take requests.
        is_slow = any(finding.check == FindingType.OWN_TIME or finding.traits.is_exhaustion for finding in main)
        return first.finding.traits.is_external and not is_slow
    heirs = [finding for finding in suspect.findings if finding.traits.inherits]
    leading = heirs if suspect.inherited > first.log_odds else [first.finding]
    return any(finding.traits.is_external for finding in leading)


def earlier_onset(suspect: Suspect, view: TelemetryView, change: Change) -> datetime | None:
    """When the same anomaly began, if it was under way at the change. A large step can hide a small beginning."""
    moment = to_nanoseconds(change.time)
    sizes = {(now.check, now.operation, now.source): now.added or 0 for now in reversed(suspect.findings)}
    found = [
        then
        for then in _detected(suspect, view, moment, 0, moment)
        if then.added is None or then.added >= _SLIGHT * sizes.get((then.check, then.operation, then.source), 0)
    ]
    found += [finding for finding in suspect.main_findings[:1] if finding.traits.is_state]
    onsets = (finding.onset for finding in found if finding.onset and finding.strength >= _UNMISTAKABLE)
    return min((onset for onset in onsets if change.time - onset >= _LASTING), default=None)


def worse_after(suspect: Suspect, view: TelemetryView, change: Change, onset: datetime) -> bool:
    """With the anomaly itself as the baseline, whether there is a further step at the change."""
    moment = to_nanoseconds(change.time)
    found = _detected(suspect, view, moment + round(view.clock.range_seconds * SECOND), to_nanoseconds(onset), None)
    steps = ((finding.onset - change.time).total_seconds() for finding in found if finding.onset)
    return any(-thresholds.SMOOTHING_SECONDS <= seconds <= _ROLLOUT.seconds for seconds in steps)


def has_recovered(suspect: Suspect, view: TelemetryView) -> bool:
    """Whether the telemetry goes on well past the alert, and the anomaly is over by its end."""
    sources = {finding.source for finding in suspect.main_findings}
    tables = [view.telemetry.table(source) for source in SOURCES if source in sources]
    own = [table.filter(pl.col("service") == suspect.identity.name)["time"].drop_nulls() for table in tables]
    if not own or not all(map(len, own)):
        return False
    end = min(int(times.to_numpy().max()) for times in own)
    # A fault that comes and goes leaves a few calm points too.
    series = view.series_by_service.get(suspect.identity, ()) if "metrics" in sources else ()
    pattern = thresholds.MIN_POINTS_OF_PATTERN * min((one.step for one in series), default=0)
    is_well_past = end - view.clock.fired_at >= max(2 * view.clock.range_seconds * SECOND, pattern)
    return is_well_past and not _detected(suspect, view, end, 0, None)


def leak_began_with(suspect: Suspect, view: TelemetryView, change: Change) -> bool:
    """Memory climbs from the change on, up to the first kill, and did not climb like that before."""
    moment = to_nanoseconds(change.time)
    own = view.series_by_service.get(suspect.identity, ())
    for series in (series for series in own if series.signal.startswith("memory_")):
        first = int(series.times.searchsorted(moment))
        if first == len(series.times) or series.times[first] - moment > _ROLLOUT.seconds * SECOND:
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
    clear = [weighted.finding for weighted in suspect.weighted_findings if weighted.strength >= CLEAR]
    # Such things as a busy node or a batch job's use of CPU go on beside any anomaly.
    telling = [found for found in clear if found.traits.weight >= NOTABLE_LOG_ODDS and found.check != FindingType.CPU]
    same = {(finding.check, finding.operation) for finding in telling or clear}
    own = (finding for finding in detectors.detect(part)[0] if finding.subject == suspect.identity)
    return [finding for finding in own if finding.strength >= CLEAR and (finding.check, finding.operation) in same]
