"""Data that was dropped, that stopped coming, or that matches nothing."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

import numpy as np
import polars as pl

from connectors.core.tables import Source, calls_in, to_datetime
from investigator.detect.other_places import callees_seen_elsewhere, other_environments
from investigator.detect.rise import find_rise
from investigator.detect.samples import samples_by_key
from investigator.detect.scene import Scene
from investigator.detect.silence import lost_signals
from investigator.detect.slowdown import find_slowdown
from investigator.detect.spans import NONE
from investigator.detect.unanswered import rises_in_unanswered
from investigator.detect.unmeasured_callees import unmeasured_callees
from investigator.domain import wording
from investigator.domain.coverage import TELLING_LOSS, BlindSpot
from investigator.domain.finding import CLEAR, Finding
from investigator.domain.manifest import QueryRecord
from investigator.domain.report import Gap

_NEARLY_THE_SAME = 0.9
_UNMATCHED_SHARE = TELLING_LOSS / 5


def find_blind_spots(scene: Scene, findings: Sequence[Finding]) -> list[BlindSpot]:
    found = [*dropped_spans(scene), *_untimed_lines(scene), *_vanished(scene), *_calls_to_nowhere(scene)]
    found += [*callees_seen_elsewhere(scene), *unmeasured_callees(scene, findings), *_unmatched_names(scene)]
    return distinct_spots([*found, *other_environments(scene)])


def distinct_spots(spots: Sequence[BlindSpot]) -> list[BlindSpot]:
    """One loss shows in several ways, and the first tells most."""
    first: dict[tuple[object, ...], BlindSpot] = {}
    for spot in spots:
        first.setdefault((spot.source, spot.service, spot.caller, spot.symptom, spot.share >= TELLING_LOSS), spot)
    return list(first.values())


def incomplete_sources(queries: Sequence[QueryRecord], gaps: Sequence[Gap]) -> list[BlindSpot]:
    """Those that answered in part, or whose file was cut short."""
    sources = [
        record.query.source for record in queries if record.status in ("partial", "failed") and not record.withheld
    ]
    return [
        BlindSpot(source=source, share=1) for source in sorted({*sources, *(gap.source for gap in gaps if gap.dropped)})
    ]


def dropped_spans(scene: Scene) -> Iterator[BlindSpot]:
    if len(scene.telemetry.dropped_spans):
        lost, whole = (_counts(scene, table) for table in (scene.telemetry.dropped_spans, scene.telemetry.all_spans))
        yield from _left_out(scene, "traces", lost, whole, "spans", "a start, an end or a trace id")


def _untimed_lines(scene: Scene) -> Iterator[BlindSpot]:
    lines = scene.telemetry.logs
    if lines["time"].has_nulls():
        untimed = lines.filter(pl.col("time").is_null())
        lost = untimed.join(scene.telemetry.traces, on=["trace_id", "span_id"], how="anti")
        counts = _counts(scene, lost), _counts(scene, lines)
        yield from _left_out(scene, "logs", *counts, "log lines", "a time or a span with one")


def _counts(scene: Scene, table: pl.DataFrame) -> list[int]:
    return list(np.bincount(scene.roster.numbers(table)).tolist())


def _left_out(
    scene: Scene, source: Source, lost: Sequence[int], whole: Sequence[int], rows: str, lacking: str
) -> Iterator[BlindSpot]:
    for number, count in enumerate(lost):
        if count:
            service = scene.roster[number]
            reason = f"left out {count:,} of {whole[number]:,} {rows} of {service}, for lack of {lacking}"
            yield BlindSpot(source=source, service=service, share=count / whole[number], reason=reason)


def _vanished(scene: Scene) -> Iterator[BlindSpot]:
    for number, rise in scene.vanished.items():
        service = scene.roster[number]
        reason = (
            f"{service} left no span in {rise.hits_during} of {wording.counted(rise.count_during, 'trace')} "
            f"in which a call to it succeeded, against {rise.hits_before} of {rise.count_before} before"
        )
        yield BlindSpot(source="traces", service=service, share=rise.share_during, reason=reason)
    for source, finding in lost_signals(scene):
        since = finding.onset or to_datetime(scene.clock.fired_at)
        reason = f"the {source} of {finding.subject} stopped at {since:%H:%M:%S} UTC, though it is still at work"
        yield BlindSpot(source=source, service=finding.subject, share=1, reason=reason)


def _calls_to_nowhere(scene: Scene) -> Iterator[BlindSpot]:
    """With no span and no address at the other end, a call's trouble would pass for the caller's own."""
    spans, calls = scene.spans, scene.calls
    nowhere = calls.is_call & (calls.callee == NONE)
    if not nowhere.any():
        return
    stopped = dict(rises_in_unanswered(spans, calls, nowhere, spans.operation, scene.clock))
    for samples in samples_by_key(spans, nowhere, spans.operation, spans.seconds):
        failing = find_rise(samples.times, spans.failed[samples.row], scene.clock)
        slow = find_slowdown(samples, scene.clock)
        if failing and failing.certainty >= CLEAR:
            change = "fail"
        elif slow and slow.strength >= CLEAR:
            change = "have slowed"
        elif samples.key in stopped:
            change = "used to lead to a span"
        else:
            continue
        caller, name = scene.roster[spans.service[samples.row[0]]], wording.one_line(spans.name(samples.row[0]), 80)
        reason = f"{caller}'s calls {name} {change}, and no span or address shows whom they go to"
        yield BlindSpot(source="traces", caller=caller, share=1, reason=reason)


def _unmatched_names(scene: Scene) -> Iterator[BlindSpot]:
    """Most are stores and third parties, which send nothing. One that looks like a slip may hide a service."""
    roster = scene.roster
    unmatched = sorted({end for call in calls_in(scene.telemetry.calls) for end in call if not roster.knows(end)})
    if not unmatched:
        return
    placed = {end.name for edge in scene.edges for end in edge}
    unplaced = sorted({roster[number].name for number in range(len(roster)) if roster.knows(roster[number])} - placed)
    called = {callee.name for _, callee in scene.edges}
    for end in unmatched:
        reason = f"{end} is named in a call, and has no telemetry"
        meant = get_close_matches(end.name, unplaced, 1, _NEARLY_THE_SAME)
        meant = meant or [name for name in unplaced if name.startswith(end.name) or end.name.startswith(name)]
        if meant:
            yield BlindSpot(source="calls", service=end, share=1, reason=f"{reason}, though {meant[0]} has some")
        else:
            yield BlindSpot(source="calls", service=end, share=_UNMATCHED_SHARE * (end.name in called), reason=reason)
