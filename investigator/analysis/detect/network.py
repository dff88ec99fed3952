"""Time lost between a caller's span and its callee's. Durations are compared, which clock skew leaves alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from connectors.core.telemetry.identity import Identity
from investigator.analysis.detect.samples import normal_finding, samples_by_key
from investigator.analysis.detect.slowdown import Slowdown, find_slowdown, steady
from investigator.analysis.detect.spans import numbered
from investigator.analysis.detect.view import TelemetryView
from investigator.domain import wording
from investigator.domain.finding import Finding, FindingType

# With one slow link and nothing to compare it with, either end may be at fault. It is more often the callee's,
# where proxies and queues sit.
_LONE_CALLER_FACTOR = 0.4
_CLEAR_MARGIN = 0.7


@dataclass(frozen=True)
class _Link:
    caller: Identity
    callee: Identity
    slowdown: Slowdown | None
    steady: str | None

    @property
    def strength(self) -> float:
        return self.slowdown.strength if self.slowdown else 0


def detect_network(view: TelemetryView) -> Iterator[Finding]:
    """A service's own network is at fault when its links are slow together, and the other ends' links are not."""
    links = list(_links(view))
    at_fault = _slow_for_everyone(links)
    for link in links:
        if not link.slowdown:
            continue
        summary = f"Between {link.caller} and {link.callee}, calls lose {link.slowdown}"
        # A link that its callee already accounts for says nothing about its caller.
        outbound = [other for other in _from_same_caller(link, links) if other.callee not in at_fault]
        at_callee = _agreement(link, _to_same_callee(link, links))
        at_caller = 0 if link.callee in at_fault else _agreement(link, outbound)
        callee_factor = 1 - max(0.0, (at_caller or 0) - (at_callee or 0)) * 0.8
        if at_callee is not None and at_caller is None:
            callee_factor *= 0.5 + at_callee / 2
        caller_factor = (
            at_caller if at_caller is not None else _LONE_CALLER_FACTOR if at_callee is None else 1 - at_callee
        )
        samples, finding = link.slowdown.samples, partial(link.slowdown.finding, operation=None)
        instance = samples.lone_instance(link.slowdown.change_point, view.calls.answer[samples.row])
        yield finding(FindingType.INBOUND_GAP, link.callee, summary, callee_factor, peer=link.caller, instance=instance)
        if caller_factor * link.strength > 0.05:
            yield finding(FindingType.OUTBOUND_GAP, link.caller, summary, caller_factor, peer=link.callee)
    for callee in sorted({link.callee for link in links}):
        inbound = [link for link in links if link.callee == callee]
        if not any(link.slowdown for link in inbound):
            callers = wording.listed([link.caller for link in inbound])
            summary = f"Calls from {callers} to {callee} lose no more time on the way: {inbound[0].steady}"
            yield normal_finding(FindingType.INBOUND_GAP, callee, summary, of="calls to")


def _links(view: TelemetryView) -> Iterator[_Link]:
    """The links with enough calls to be called slow or steady."""
    spans, calls = view.spans, view.calls
    gap = np.maximum(spans.seconds - spans.seconds[calls.answer], 0)
    for samples in samples_by_key(spans, calls.answered, numbered(spans.service, calls.callee), gap):
        slowdown = find_slowdown(samples, view.clock)
        comparison = None if slowdown else steady(samples, view.clock)
        if slowdown or comparison:
            yield _Link(view.service_of(samples.row[0]), view.callee_of(samples.row[0]), slowdown, comparison)


def _to_same_callee(link: _Link, links: list[_Link]) -> list[_Link]:
    return [other for other in links if other.callee == link.callee and other is not link]


def _from_same_caller(link: _Link, links: list[_Link]) -> list[_Link]:
    return [other for other in links if other.caller == link.caller and other is not link]


def _slow_for_everyone(links: list[_Link]) -> set[Identity]:
    """Callees that all callers are slow to reach, even one whose other links are fine."""
    found = set()
    for link in (link for link in links if link.slowdown):
        at_callee = _agreement(link, _to_same_callee(link, links))
        at_caller = _agreement(link, _from_same_caller(link, links))
        if at_callee is not None and at_caller is not None and at_callee - at_caller >= _CLEAR_MARGIN:
            found.add(link.callee)
    return found


def _agreement(link: _Link, others: list[_Link]) -> float | None:
    """How far the other links at one end are slow too, from 0 to 1. None if there are no others."""
    if not others:
        return None
    return sum(min(1.0, other.strength / link.strength) for other in others) / len(others)
