"""Which node each instance runs on."""

from collections import defaultdict

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import IDENTITY_COLUMNS
from investigator.analysis.detect.cluster.view import ClusterView
from investigator.domain.finding import Finding, FindingType


class Placement:
    def __init__(self, cluster_view: ClusterView) -> None:
        view = cluster_view.telemetry_view
        columns = (*IDENTITY_COLUMNS, "instance", "node")
        tables = (view.telemetry.metrics, view.spans.table, view.lines.table)
        placed = (table.select(columns).unique().rows() for table in tables if (table["node"] != "").any())
        self.instances: dict[Identity, dict[str, str]] = defaultdict(dict)
        for *identity, instance, node in sorted({row for rows in placed for row in rows if row[-1]}):
            self.instances[view.service_index.resolve(Identity(*identity))][instance or node] = node
        self._idle = {pod.ref.name for pod in cluster_view.cluster.pods if not pod.has_run}
        for workload, pods in cluster_view.pods.items():
            self.instances[cluster_view.service(workload)] |= {pod.ref.name: pod.node for pod in pods if pod.node}
        self.all_hosts = {node for service in self.instances for node in self.hosts(service)}

    def hosts(self, service: Identity) -> set[str]:
        """The nodes that it has served from."""
        return {node for instance, node in self.instances.get(service, {}).items() if instance not in self._idle}

    def nodes_of(self, finding: Finding) -> set[str]:
        """Where the anomaly is. Empty if that cannot be told."""
        if finding.check == FindingType.NODE_DOWN:
            return {finding.subject.name}
        known = self.instances.get(finding.subject, {})
        bad = [finding.instance] if finding.instance else finding.instances
        if bad and all(instance in known for instance in bad):
            return {known[instance] for instance in bad}
        hosts = self.hosts(finding.subject)
        return hosts if len(hosts) == 1 else set()
