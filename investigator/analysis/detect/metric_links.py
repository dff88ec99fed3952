"""A slow link, from metrics alone: callers wait longer for a callee that serves as fast as ever."""

from collections.abc import Iterator, Sequence

from investigator.analysis.detect.view import TelemetryView
from investigator.domain import wording
from investigator.domain.finding import Finding, FindingType

_INDIRECT = 0.8  # The metric mixes all of a caller's callees, so it says less than a trace would.


def detect_metric_links(view: TelemetryView, findings: Sequence[Finding]) -> Iterator[Finding]:
    if len(view.spans):
        return  # Traces measure each link by itself.
    graph = view.graph
    slow = {finding.subject for finding in findings if finding.check == FindingType.LATENCY and not finding.normal}
    steady = {finding.subject for finding in findings if finding.check == FindingType.LATENCY and finding.normal}
    waiting = {
        finding.subject: finding
        for finding in findings
        if finding.check == FindingType.CLIENT_LATENCY
        and finding.subject in slow
        and slow.isdisjoint(graph.callees(finding.subject))
    }
    for caller, waited in sorted(waiting.items()):
        # A slow way into a service would hold up all of its callers.
        suspects = [
            callee for callee in graph.callees(caller) if callee in steady and slow.issuperset(graph.callers(callee))
        ]
        shared = [suspect for suspect in suspects if len(waiting.keys() & graph.callers(suspect)) > 1]
        for callee in shared or suspects:
            others = [suspect for suspect in shared or suspects if suspect != callee]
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
