"""Metrics that moved: latency, errors, traffic, CPU, memory, and series of unknown meaning."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import groupby

from connectors.core.telemetry.tables import SECOND, to_nanoseconds
from investigator.analysis.detect import thresholds
from investigator.analysis.detect.change_points import AlertClock, median, scale
from investigator.analysis.detect.ends import last_end, until_all_end
from investigator.analysis.detect.history import with_history
from investigator.analysis.detect.leak import find_leak
from investigator.analysis.detect.liveness import LIVENESS_SIGNALS, detect_liveness
from investigator.analysis.detect.series import LevelShift, Series, find_shift_at_alert, total
from investigator.analysis.detect.versions import all_changes
from investigator.analysis.detect.view import TelemetryView
from investigator.domain.finding import MEDIAN_LATENCY, Finding, FindingType

# A mean adds up along a chain of calls, as no quantile does. So it is the best measure of how much time was added.
_LATENCY_BY_PREFERENCE = ("latency_mean", "latency_p90", "latency_p95", "latency_p99", "latency_p50")
_TAIL_SHARE = 0.01
_UP_BY_EXPORTER = ("postgres", "mysql", "mongodb", "redis")  # Their `up` is whether the exporter could connect.


def detect_metrics(view: TelemetryView) -> Iterator[Finding]:
    changes = cache(partial(all_changes, view))  # Only restarts need them.
    exported = [store for store, role in view.telemetry.cluster.roles if role in _UP_BY_EXPORTER]
    for of_service in map(with_history, view.series_by_service.values()):
        siblings = {(series.signal, series.instance): series for series in of_service}
        alike: dict[tuple[FindingType, str], list[Finding]] = {}
        for signal, group in groupby(of_service, key=lambda series: series.signal):
            if signal in thresholds.READ_ELSEWHERE:
                continue
            instances = list(group)
            if signal in LIVENESS_SIGNALS:
                has_exporter = any(map(instances[0].service.may_be, exported))
                yield from detect_liveness(instances, view.clock, changes, of_service, has_exporter)
            elif found := _changed([total(instances)] if signal == "request_rate" else instances, siblings, view.clock):
                key = (found.check, signal if found.check == FindingType.OTHER_SERIES else "")
                alike.setdefault(key, []).append(found)
        best = [until_all_end(max(group, key=lambda found: found.strength), group) for group in alike.values()]
        yield from best
        changed = {thresholds.rule_for(found.selection).check for found in best}
        yield from _normal(of_service, changed, view.clock)


def _changed(instances: Sequence[Series], siblings: dict[tuple[str, str], Series], clock: AlertClock) -> Finding | None:
    rule = thresholds.rule_for(instances[0].signal)
    is_unknown = rule.check == FindingType.OTHER_SERIES and instances[0].signal not in thresholds.SERIES_RULES
    signs = (1, -1) if is_unknown else (1,)
    found = []
    for series in instances:
        if series.extremes and series.extremes[0] >= 0 and not rule.is_large(*series.extremes):
            continue
        shifts = [find_shift_at_alert(series, clock, rule, sign) for sign in signs]
        shifts.append(find_leak(series, clock, rule) if rule.check == FindingType.MEMORY else None)
        findings = [_finding(series, shift, rule, siblings) for shift in shifts if shift]
        best = max(findings, key=lambda finding: finding.strength, default=None)
        if best and best.strength > thresholds.MIN_STRENGTH:
            found.append(best)
    if not found:
        return None
    worst = max(found, key=lambda finding: finding.strength)
    impact = None if worst.impact is None else sum(finding.impact or 0 for finding in found)
    current = sum(series.times[-1] >= clock.earliest for series in instances)
    names = tuple(finding.instance for finding in found if finding.instance)
    worst = worst.model_copy(update={"instances": names, "ended": last_end(found)})
    if len(found) == 1 < current and worst.instance:
        return worst.model_copy(update={"summary": f"{worst.summary}, on {worst.instance} alone"})
    return worst.model_copy(update={"instance": None, "impact": impact})


def _finding(
    series: Series, shift: LevelShift, rule: thresholds.SeriesRule, siblings: dict[tuple[str, str], Series]
) -> Finding:
    growth = rule.ratio(shift.usual, shift.level)
    check, size = rule.check, 0.2 + 0.8 * scale(growth, rule.min_ratio, rule.full_ratio)
    if rule.limit and shift.level >= rule.limit[0]:
        check, size = rule.limit[1], max(size, 0.7 if growth > 2 or shift.exhausted else 0)
    direction = "climbed" if shift.gradual else "rose" if shift.level > shift.usual else "fell"
    verb = "climbed steadily" if shift.gradual else direction
    summary = f"{series.service}'s {rule.label} {verb} to {rule.show(shift.level)}, from {rule.show(shift.usual)}"
    strength, added, impact = size * shift.certainty * rule.trust, shift.level - shift.usual, None

    begin, end = int(series.times[shift.start]), int(series.times[shift.stop - 1]) + 1
    if check == FindingType.LATENCY:
        measure = next(siblings[key] for name in _LATENCY_BY_PREFERENCE if (key := (name, series.instance)) in siblings)
        usual, level = measure.level_between(0, begin), measure.level_between(begin, end)
        if usual is not None and level is not None:
            added, growth = max(level - usual, added * _TAIL_SHARE), rule.ratio(usual, max(level, usual))
    traffic = siblings.get(("request_rate", series.instance))
    if check.traits.is_unhealthy and traffic and (rate := traffic.rate_between(begin, end)) is not None:
        requests = rate * (end - begin + series.step) / SECOND
        strength, impact = strength * requests / (requests + thresholds.FEW_REQUESTS), added * rate
        if check != FindingType.LATENCY:  # One failure among few requests makes a large ratio.
            strength *= min(1.0, shift.level * requests / thresholds.FEW_FAILURES)
    ended = shift.ended
    if ended and traffic and check.traits.is_symptom and not _serves_as_before(traffic, begin, to_nanoseconds(ended)):
        ended = None
    sizes = {"added": added, "impact": impact, "growth": growth, "level": shift.level, "direction": direction}
    return series.finding(check, strength, summary, shift.start, instance=series.instance or None, ended=ended, **sizes)


def _serves_as_before(traffic: Series, until: int, since: int) -> bool:
    """Requests are counted as they end. If most no longer do, the few that still end say nothing of the rest."""
    usual, now = traffic.rate_between(0, until), traffic.rate_between(since, int(traffic.times[-1]) + 1)
    return (now or 0) >= (usual or 0) * thresholds.FALLEN_SHARE


def _normal(of_service: Sequence[Series], changed: set[FindingType], clock: AlertClock) -> Iterator[Finding]:
    """The worst instance represents the service, by the first signal of each check."""
    told, requests = set(changed), requests_around(of_service, clock)
    median_last = sorted(of_service, key=lambda series: series.signal == MEDIAN_LATENCY)
    for signal, instances in groupby(median_last, key=lambda series: series.signal):
        rule = thresholds.SERIES_RULES.get(signal)
        if not rule or rule.check in told or not rule.check.traits.reports_normal:
            continue
        readings = [
            (median(series.values[around]), median(series.values[: around.start]) if around.start else None, series)
            for series in instances
            if (around := series.around(clock)).start < around.stop
        ]
        level, usual, series = max(readings, key=lambda reading: reading[0], default=(0, None, of_service[0]))
        always_high = level >= thresholds.STANDING_SHARE and (usual is None or level < 2 * usual)
        if rule.check == FindingType.ERRORS and always_high:
            summary = f"{series.service}'s {rule.label} is {rule.show(level)}, and has been high since before the alert"
            yield series.finding(FindingType.STANDING, 1, summary)
        elif usual is not None:
            told.add(rule.check)
            if not rule.is_large_rise(usual, level) and not (rule.limit and level >= rule.limit[0]):
                comparison = f"{rule.show(level)} around the alert, {rule.show(usual)} before"
                summary = f"{series.service}'s {rule.label} has not risen: {comparison}"
                yield series.finding(rule.check, 0, summary, requests=requests)


def requests_around(of_service: Sequence[Series], clock: AlertClock) -> float | None:
    """How many the service got around the alert."""
    rates = [series for series in of_service if series.signal == "request_rate"]
    counts = (float(series.values[series.around(clock)].sum()) * series.step / SECOND for series in rates)
    return sum(counts) if rates else None
