"""Requests that fail or slow down, as a service's access lines report them.

These show no request that hangs, or that dies with its process. So they can show a fault, and never rule one out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import SECOND
from investigator.analysis.detect import thresholds
from investigator.analysis.detect.change_points import ChangePoint, Floats, Ints, find_change_point
from investigator.analysis.detect.errors import episodes_in_words, failure_strength
from investigator.analysis.detect.logs import line_finding
from investigator.analysis.detect.slowdown import find_slow_stretch
from investigator.analysis.detect.upstreams import passed_on, upstream_finding
from investigator.analysis.detect.view import TelemetryView
from investigator.domain import wording
from investigator.domain.finding import CLEAR, Finding, FindingType

_MAX_ROUTES = 20  # The others are measured together.
_REJECTED = (401, 403, 429)  # Crawlers and scanners bring bursts of other 4xx, such as 404.
_SWITCHING_PROTOCOLS = 101  # Its duration is that of the whole connection.
_GATEWAY_TIMEOUT = 504  # A wait for a connection or in a queue ends in 503, whatever the time that answers take.
_UNREACHED_SHARE = 0.25
_OF_UPSTREAM = {"refused": FindingType.REFUSED_CALLS, "timeout": FindingType.UNANSWERED_CALLS}


@dataclass(frozen=True)
class _Requests:
    """Some rows of `Lines.served`, of one service."""

    view: TelemetryView
    service: Identity
    table: pl.DataFrame
    route: str = ""

    @property
    def times(self) -> Ints:
        return self.table["time"].to_numpy()

    def by_route(self) -> Iterator["_Requests"]:
        counts = self.table.group_by("route").len().sort("len", "route", descending=True)
        common = pl.col("route").is_in(counts["route"].head(_MAX_ROUTES).implode())
        for (route,), table in self.table.group_by(pl.when(common).then("route"), maintain_order=True):
            yield _Requests(self.view, self.service, table, route or "")

    def rise_of(self, is_bad: pl.Expr) -> ChangePoint | None:
        return find_change_point(self.times, self.table.select(is_bad).to_series().to_numpy(), self.view.clock)

    def share(self, change: ChangePoint) -> str:
        return f"{change.hits_during} of {wording.counted(change.count_during, 'logged request')}"

    def finding(self, check: FindingType, strength: float, summary: str, change: ChangePoint, **more: Any) -> Finding:
        bad = change.bad_samples
        found = line_finding(self.view, self.table["row"].to_numpy()[bad], check, strength, summary)
        fields = {
            "selection": f"access lines of {self.service}",
            "onset_error_seconds": int(self.times[bad[0]] - self.times[change.start - 1]) / SECOND,
            "ended": change.ended,
            "operation": self.route or None,
            "error": "",
            "said": None,
            "hint": None,
        }
        return found.model_copy(update=fields | more)


@dataclass(frozen=True)
class _Durations:
    times: Ints
    mean: Floats

    def added_to(self, slow: Ints, usual: float) -> Floats:
        return self.mean[slow] - usual

    def whole_seconds(self, samples: Ints) -> Floats:
        return self.mean[samples]


def detect_access_lines(view: TelemetryView, findings: Sequence[Finding]) -> Iterator[Finding]:
    """A symptom that metrics or traces show clearly is left to them, unless the lines show a setting behind it."""
    if view.lines.served.is_empty():
        return
    known = {(finding.subject, finding.check) for finding in findings if finding.strength >= CLEAR}
    for (number,), table in view.lines.served.group_by("service", maintain_order=True):
        requests = _Requests(view, view.service_index[number], table)
        found = (*_failures(requests, findings), *_rejections(requests), *_slowdown(requests, findings))
        yield from (one for one in found if (one.subject, one.check) not in known or one.hint == "config")


def _failures(requests: _Requests, findings: Sequence[Finding]) -> Iterator[Finding]:
    if not (rise := _rise(requests, FindingType.ERRORS, "fails", pl.col("status") >= 500)):
        return
    found, bad = rise
    # A request may cross one proxy twice. What it could not reach then explains as many answers that it passed on.
    unreached = bad.filter(pl.col("upstream_failure").is_in(list(_OF_UPSTREAM)))
    failure = _commonest((unreached if len(unreached) >= _UNREACHED_SHARE * len(bad) else bad)["upstream_failure"])
    upstream = _commonest(bad.filter(upstream_failure=failure)["upstream"])
    if limit := _lowered_timeout(requests, bad.filter(upstream_failure=failure, upstream=upstream)):
        said = f"It gives up after {wording.duration(limit)}, and used to wait for slower answers"
        yield found.model_copy(update={"hint": "config", "summary": f"{found.summary}. {said}"})
        return
    if failure in _OF_UPSTREAM:
        blamed = upstream_finding(requests.view, findings, found, _OF_UPSTREAM[failure], upstream)
    else:
        blamed = None if failure else passed_on(requests.view, findings, found, upstream)
    yield found.model_copy(update={"hint": "unknown"}) if failure or blamed else found
    if blamed:
        yield blamed


def _lowered_timeout(requests: _Requests, failed: pl.DataFrame) -> float | None:
    """The seconds at which it cuts requests off, if about as many took longer before and were answered.

    The quicker ones must still be answered. Otherwise the upstream hangs, and those were downloads or long polls.
    """
    timed_out = failed.filter(upstream_failure="timeout", status=_GATEWAY_TIMEOUT)
    if (seconds := timed_out["seconds"].drop_nulls()).is_empty():
        return None
    limit, began = float(np.median(seconds.to_numpy())), timed_out["time"].min()
    own = requests.table.filter(upstream=timed_out["upstream"][0])
    outlasted = (
        (pl.col("status") < 400) & (pl.col("status") != _SWITCHING_PROTOCOLS) & (pl.col("seconds") > 1.2 * limit)
    )
    before, since = own.filter(pl.col("time") < began), own.filter(pl.col("time") >= began)
    earlier, still = len(before.filter(outlasted)), len(since.filter(outlasted))
    if earlier < thresholds.MIN_BAD_SAMPLES or still >= thresholds.MIN_BAD_SAMPLES:
        return None
    in_time = ((pl.col("status") < 500) & (pl.col("seconds") < limit)).fill_null(False).mean()
    was_in_time, is_in_time = (part.select(in_time).item() for part in (before, since))
    is_as_common = earlier / len(before) > len(timed_out) / len(since) / 3
    return limit if is_as_common and is_in_time >= was_in_time / 2 else None


def _rejections(requests: _Requests) -> Iterator[Finding]:
    """A route that never answers anyone, such as one that a scanner tries, is meant to be closed."""
    is_open = (pl.col("status") < 400).any().over("route")
    if rise := _rise(requests, FindingType.REJECTIONS, "rejects", pl.col("status").is_in(_REJECTED) & is_open):
        yield rise[0]


def _rise(requests: _Requests, check: FindingType, verb: str, is_bad: pl.Expr) -> tuple[Finding, pl.DataFrame] | None:
    """The clearest, in one route or in all together, with its bad requests."""
    if requests.table.select(is_bad.sum()).item() < thresholds.MIN_BAD_SAMPLES:
        return None
    routes = list(requests.by_route())
    rises = [
        (failure_strength(change), group, change)
        for group in ([requests, *routes] if len(routes) > 1 else routes)
        if (change := group.rise_of(is_bad))
    ]
    if not rises:
        return None
    strength, group, change = max(rises, key=lambda rise: round(rise[0], 2))
    if strength <= thresholds.MIN_STRENGTH:
        return None
    bad = group.table[change.bad_samples]
    error = f"HTTP {bad['status'].mode().min()!s}"
    before = f"{change.hits_before} of {change.count_before} before{episodes_in_words(change)}"
    what = f"{group.route} in {group.share(change)}" if group.route else group.share(change)
    summary = f"{group.service} {verb} {what} ({before}): {error}"
    added = round(change.share_during - change.share_before, 6)
    return group.finding(check, strength, summary, change, error=error, added=added), bad


def _slowdown(requests: _Requests, findings: Sequence[Finding]) -> Iterator[Finding]:
    """Each route by itself, or a shift towards a slower one would pass for a slowdown."""
    timed = requests.table.filter(pl.col("seconds").is_not_null(), pl.col("status") != _SWITCHING_PROTOCOLS)
    slowed = [
        (stretch, group)
        for group in _Requests(requests.view, requests.service, timed).by_route()
        if (stretch := find_slow_stretch(_Durations(group.times, group.table["seconds"].to_numpy()), group.view.clock))
    ]
    if slowed:
        stretch, group = slowed[np.argmax([stretch.strength for stretch, _ in slowed])]
        took = f"{wording.duration(stretch.slow)} in {group.share(stretch.change_point)}"
        answers = f"answers {group.route}".rstrip()
        summary = f"{group.service} {answers} in {took}, up from {wording.duration(stretch.usual)}"
        found = group.finding(FindingType.LATENCY, stretch.strength, summary, stretch.change_point, **stretch.sizes)
        yield found
        upstream = _commonest(group.table["upstream"].gather(stretch.change_point.bad_samples))
        if blamed := passed_on(requests.view, findings, found, upstream):
            yield blamed


def _commonest(values: pl.Series) -> str:
    return str(values.mode().sort()[0])
