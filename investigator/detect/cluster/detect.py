"""The detectors of a cluster, in the order in which they build on each other."""

from collections.abc import Sequence

from connectors.core.identity import Identity
from investigator.detect.cluster.capacity import detect_autoscalers, detect_throttling, detect_volumes
from investigator.detect.cluster.endpoints import scaled_to_zero, without_pods
from investigator.detect.cluster.nodes import detect_sick_nodes
from investigator.detect.cluster.site import Site
from investigator.detect.cluster.targets import detect_certificates, detect_probes, detect_targets
from investigator.detect.cluster.workloads import detect_workloads
from investigator.detect.scene import Scene
from investigator.domain.finding import Check, Finding

_UNREACHED = (Check.REFUSED_CALLS, Check.UNANSWERED_CALLS, Check.PROBE_FAILED)
_LONGEST_CHAIN = 4


def detect_cluster(scene: Scene, findings: Sequence[Finding]) -> list[Finding]:
    site = Site(scene)
    found, needed = _with_what_they_need(site)
    found += [*detect_volumes(site), *detect_throttling(site), *detect_certificates(site), *detect_probes(site)]
    unreached = {each.subject for each in (*findings, *found) if each.check in _UNREACHED and not each.normal}
    behind = {site.service(ref) for probe in site.cluster.probes if probe.failure for ref in probe.backends}
    unscraped = {site.service(each) for each in site.alerting("target")}
    found += without_pods(site, needed | unreached | behind | unscraped)
    found += scaled_to_zero(site, [*findings, *found])
    found += [*detect_autoscalers(site, findings), *detect_targets(site, found)]
    return [*found, *detect_sick_nodes(site, [*findings, *found])]


def _with_what_they_need(site: Site) -> tuple[list[Finding], set[Identity]]:
    needed: set[Identity] = set()
    for _ in range(_LONGEST_CHAIN):
        found = list(detect_workloads(site, needed))
        named = {each.peer for each in found if each.peer and each.strength == 1}
        if named <= needed:
            break
        needed |= named
    return found, needed
