"""A slow link, from metrics alone: callers wait longer for a callee that serves as fast as ever."""

from collections.abc import Iterator, Sequence

from investigator.analysis.detect.view import TelemetryView
from investigator.domain import wording
from investigator.domain.call_graph import CallGraph
from investigator.domain.finding import Finding, FindingType

_INDIRECT = 0.8  # The metric mixes all of a caller's callees, so it says less than a trace would.


def detect_metric_links(view: TelemetryView, findings: Sequence[Finding]) -> Iterator[Finding]:
    if len(view.spans):
        return  # Traces measure each link by itself.
    graph = CallGraph(view.edges)
    slow = {each.subject for each in findings if each.check == FindingType.LATENCY and not each.normal}
    steady = {each.subject for each in findings if each.check == FindingType.LATENCY and each.normal}
    waiting = {
        each.subject: each
        for each in findings
        if each.check == FindingType.CLIENT_LATENCY
        and each.subject in slow
        and slow.isdisjoint(graph.callees(each.subject))
    }
    for caller, waited in sorted(waiting.items()):
        # A slow way into a service would hold up all of its callers.
        suspects = [each for each in graph.callees(caller) if each in steady and slow.issuperset(graph.callers(each))]
        shared = [each for each in suspects if len(waiting.keys() & graph.callers(each)) > 1]
        for callee in shared or suspects:
            others = [each for each in shared or suspects if each != callee]
            doubt = f" (or to {wording.listed(others)})" if others else ""
            lost = f"{callee} serves as fast as before: time is lost on the way to it{doubt}"
            yield waited.model_copy(
                update={
                    "check": FindingType.INBOUND_GAP,
                    "subject": callee,
                    "peer": caller,
                    "measured": caller,
                    "strength": round(waited.strength * _INDIRECT, 4),
                    "summary": f"{waited.summary}, while {lost}",
                    "instance": None,
                }
            )
