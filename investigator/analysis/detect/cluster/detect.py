"""The detectors of a cluster, in the order in which they build on each other."""

from collections.abc import Sequence

from connectors.core.telemetry.identity import Identity
from investigator.analysis.detect.cluster.capacity import detect_autoscalers, detect_throttling, detect_volumes
from investigator.analysis.detect.cluster.endpoints import scaled_to_zero, without_pods
from investigator.analysis.detect.cluster.nodes import detect_unhealthy_nodes
from investigator.analysis.detect.cluster.targets import detect_certificates, detect_probes, detect_targets
from investigator.analysis.detect.cluster.view import ClusterView
from investigator.analysis.detect.cluster.workloads import detect_workloads
from investigator.analysis.detect.view import TelemetryView
from investigator.domain.finding import Finding

_LONGEST_CHAIN = 4


def detect_cluster(telemetry_view: TelemetryView, findings: Sequence[Finding]) -> list[Finding]:
    view = ClusterView(telemetry_view)
    found, needed = _with_what_they_need(view)
    for detector in (detect_volumes, detect_throttling, detect_certificates, detect_probes):
        found += detector(view)
    unreached = {one.subject for one in (*findings, *found) if one.traits.call_to == "service" and not one.normal}
    behind = {view.service(ref) for probe in view.cluster.probes if probe.failure for ref in probe.backends}
    unscraped = {view.service(job) for job in view.alerting("target")}
    found += without_pods(view, needed | unreached | behind | unscraped)
    found += scaled_to_zero(view, [*findings, *found])
    found += [*detect_autoscalers(view, findings), *detect_targets(view, found)]
    return [*found, *detect_unhealthy_nodes(view, [*findings, *found])]


def _with_what_they_need(view: ClusterView) -> tuple[list[Finding], set[Identity]]:
    needed: set[Identity] = set()
    for _ in range(_LONGEST_CHAIN):
        found = list(detect_workloads(view, needed))
        named = {finding.peer for finding in found if finding.peer and finding.strength == 1}
        if named <= needed:
            break
        needed |= named
    return found, needed
