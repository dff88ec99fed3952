"""The detectors of a cluster, in the order in which they build on each other."""

from collections.abc import Sequence

from connectors.core.telemetry.identity import Identity
from investigator.analysis.detect.cluster.capacity import detect_autoscalers, detect_throttling, detect_volumes
from investigator.analysis.detect.cluster.endpoints import scaled_to_zero, without_pods
from investigator.analysis.detect.cluster.nodes import detect_sick_nodes
from investigator.analysis.detect.cluster.targets import detect_certificates, detect_probes, detect_targets
from investigator.analysis.detect.cluster.view import ClusterView
from investigator.analysis.detect.cluster.workloads import detect_workloads
from investigator.analysis.detect.view import TelemetryView
from investigator.domain.finding import Finding

_LONGEST_CHAIN = 4


def detect_cluster(view: TelemetryView, findings: Sequence[Finding]) -> list[Finding]:
    cluster_view = ClusterView(view)
    found, needed = _with_what_they_need(cluster_view)
    found += [
        *detect_volumes(cluster_view),
        *detect_throttling(cluster_view),
        *detect_certificates(cluster_view),
        *detect_probes(cluster_view),
    ]
    unreached = {one.subject for one in (*findings, *found) if one.traits.call_to == "service" and not one.normal}
    behind = {
        cluster_view.service(ref) for probe in cluster_view.cluster.probes if probe.failure for ref in probe.backends
    }
    unscraped = {cluster_view.service(each) for each in cluster_view.alerting("target")}
    found += without_pods(cluster_view, needed | unreached | behind | unscraped)
    found += scaled_to_zero(cluster_view, [*findings, *found])
    found += [*detect_autoscalers(cluster_view, findings), *detect_targets(cluster_view, found)]
    return [*found, *detect_sick_nodes(cluster_view, [*findings, *found])]


def _with_what_they_need(cluster_view: ClusterView) -> tuple[list[Finding], set[Identity]]:
    needed: set[Identity] = set()
    for _ in range(_LONGEST_CHAIN):
        found = list(detect_workloads(cluster_view, needed))
        named = {each.peer for each in found if each.peer and each.strength == 1}
        if named <= needed:
            break
        needed |= named
    return found, needed
