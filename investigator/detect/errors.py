"""Requests that fail more often than they used to."""

from collections.abc import Iterator

import numpy as np

from investigator.detect import thresholds
from investigator.detect.calls import store_of
from investigator.detect.failures import Failure, error_of, failures_in
from investigator.detect.hints import hint_in
from investigator.detect.rise import Flags, Rise, find_rise, scale
from investigator.detect.samples import Samples, samples_by_key
from investigator.detect.scene import Scene
from investigator.detect.spans import numbered
from investigator.domain import wording
from investigator.domain.finding import Check, Finding

_MALFORMED = (400, 422)  # Either end may have changed what a valid request is.


def detect_errors(scene: Scene) -> Iterator[Finding]:
    if scene.spans.has_status.any():
        yield from _served(scene, scene.spans.broken, "fails")
        yield from _served(scene, scene.spans.rejected, "rejects")
        yield from _origins(scene)


def failure_strength(rise: Rise) -> float:
    if rise.share_during < rise.share_before * thresholds.MIN_FAILURE_GROWTH:
        return 0
    full = thresholds.FULL_FAILURE_SHARE
    return rise.certainty * (0.5 + scale(rise.share_during - rise.share_before, full / 20, full) / 2)


def share_in_words(rise: Rise) -> str:
    before = f"{rise.hits_before} of {rise.count_before} before{episodes_in_words(rise)}"
    return f"{rise.hits_during} of {rise.count_during} traced requests ({before})"


def episodes_in_words(rise: Rise) -> str:
    return f", apart from {wording.counted(rise.episodes, 'earlier outbreak')}" if rise.episodes else ""


def _served(scene: Scene, bad: Flags, verb: str) -> Iterator[Finding]:
    spans = scene.spans
    for samples in samples_by_key(spans, spans.entry, spans.operation, bad.astype(np.float64)):
        hits = samples.total > 0
        rise = find_rise(samples.times, hits, scene.clock)
        if rise and (strength := failure_strength(rise)) > thresholds.MIN_STRENGTH:
            service = scene.roster[spans.service[samples.row[0]]]
            summary = f"{service} {verb} {wording.one_line(spans.name(samples.row[0]), 80)} in {share_in_words(rise)}"
            found = samples.finding(Check.ERRORS, service, strength, summary, rise, hits)
            yield found.model_copy(update={"added": round(rise.share_during - rise.share_before, 6)})


def _origins(scene: Scene) -> Iterator[Finding]:
    spans = scene.spans
    site = numbered(spans.operation, scene.calls.callee)
    blamed = set()
    commonest = sorted(failures_in(scene).items(), key=lambda item: -len(item[1]))[: thresholds.MAX_KINDS]
    for failure, rows in commonest:
        failed = np.zeros(len(spans))
        failed[rows] = 1
        samples = next(samples_by_key(spans, site == site[rows[0]], site, failed))
        for finding in _origin(scene, failure, samples):
            blamed.add(finding.subject)
            yield finding
    # Where none of a service's spans has a status, it may simply not record one, so silence proves nothing.
    with_statuses = set(np.unique(spans.service[spans.has_status]).tolist())
    for samples in samples_by_key(spans, spans.entry, spans.service, spans.broken.astype(np.float64)):
        service, around = scene.roster[samples.key], samples.around(scene.clock)
        if around is None:
            continue
        selection, count = f"spans of {service}", around.stop - around.start
        before, now = (float(np.mean(samples.total[part] > 0)) for part in (slice(around.start), around))
        if min(before, now) >= thresholds.STANDING_SHARE and now < before * thresholds.MIN_FAILURE_GROWTH:
            summary = f"{service} fails {wording.percent(now)} of its requests, and did so before the alert too"
            yield Finding(
                check=Check.STANDING, subject=service, strength=1, summary=summary, source="traces", selection=selection
            )
        elif service not in blamed and samples.key in with_statuses:
            summary = f"No new failure begins in {service}, in {count} traces around the alert"
            yield Finding(
                check=Check.OWN_ERRORS,
                subject=service,
                strength=0,
                summary=summary,
                source="traces",
                selection=selection,
                requests=count,
            )


def _origin(scene: Scene, failure: Failure, samples: Samples) -> Iterator[Finding]:
    spans, hits = scene.spans, samples.total > 0
    rise = find_rise(samples.times, hits, scene.clock)
    if not rise or (strength := failure_strength(rise)) <= thresholds.MIN_STRENGTH:
        return
    example = int(samples.row[rise.during][hits[rise.during]][0])
    error, stack_trace = error_of(spans, example)
    summary = failure.describe(share_in_words(rise), error)
    found = samples.finding(failure.check, failure.blamed, strength, summary, rise, hits)
    found = found.model_copy(update={"said": error or None})
    if failure.check == Check.DATABASE_ERRORS:
        found = found.model_copy(update={"facts": store_of(spans, example)})
    if failure.seen_in == failure.blamed:
        yield found.model_copy(
            update={"detail": stack_trace, "hint": hint_in(error), "instance": samples.lone_instance(rise, hits)}
        )
    else:  # The stack trace and the span's name are the caller's, and say nothing about the callee.
        yield found.model_copy(update={"peer": failure.seen_in, "operation": None})
    if failure.check == Check.REJECTIONS and spans.http_status[example] in _MALFORMED:
        caller = scene.roster[spans.service[spans.parent[example] if spans.remote[example] else example]]
        if caller != failure.blamed:
            summary = f"{caller} may be sending bad requests: {summary}"
            yield found.model_copy(
                update={"check": Check.BAD_REQUESTS, "subject": caller, "summary": summary, "operation": None}
            )
