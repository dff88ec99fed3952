"""The time that a span spent on its own work."""

import numpy as np

from connectors.core.telemetry.tables import SECOND, SpanKind
from investigator.analysis.detect.change_points import Flags, Floats, Ints
from investigator.analysis.detect.spans import NONE, Spans


def self_seconds(spans: Spans, waiting: Flags) -> Floats:
    """A span's duration less the union of its children's. `waiting` marks the calls to other services.

    Asynchronous frameworks record a handler and the call that it awaits as siblings. So a span with no children
    does not own the time in which its siblings were waiting either.
    """
    children = np.flatnonzero(spans.parent != NONE)
    if not len(children):
        return spans.seconds
    children = children[np.argsort(spans.parent[children], kind="stable")]
    begins, ends = _laid_out(spans, children)
    own = spans.seconds - np.bincount(spans.parent[children], ends - _uncovered_from(begins, ends), len(spans))

    calls = waiting[children]
    if calls.any():
        fresh_from = _uncovered_from(begins[calls], ends[calls])
        waited = np.cumsum(ends[calls] - fresh_from)
        moments = np.maximum.accumulate(np.column_stack((fresh_from, ends[calls])).ravel())
        totals = np.column_stack((waited - (ends[calls] - fresh_from), waited)).ravel()
        beside = ~calls & (spans.child_count[children] == 0) & ~spans.entry[children]
        own[children[beside]] -= np.interp(ends[beside], moments, totals) - np.interp(begins[beside], moments, totals)
    return np.maximum(own.round(7), 0)


def _laid_out(spans: Spans, children: Ints) -> tuple[Floats, Floats]:
    """Where each child begins and ends, with the parents laid end to end so that one pass serves them all."""
    parents = spans.parent[children]
    time = spans.time
    room, length = spans.seconds[parents], spans.seconds[children]
    start = (time[children] - time[parents]) / SECOND
    # Another host's clock may be off, so slide its span into the parent instead of cutting it.
    awaited = spans.remote[children] & (spans.kind[children] != SpanKind.CONSUMER)
    start = np.where(awaited, np.clip(start, 0, np.maximum(room - length, 0)), start)
    offset = (np.cumsum(spans.seconds) - spans.seconds)[parents]
    return np.clip(start, 0, room) + offset, np.clip(start + length, 0, room) + offset


def _uncovered_from(begins: Floats, ends: Floats) -> Floats:
    """The moment from which each interval is not covered by those before it."""
    covered_until = np.concatenate(([0.0], np.maximum.accumulate(ends)[:-1]))
    return np.minimum(np.maximum(begins, covered_until), ends)
