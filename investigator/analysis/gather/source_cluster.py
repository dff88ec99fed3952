"""Whose telemetry it is that names no cluster. Another cluster's has the same services, and other problems."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from connectors.prometheus.client import Prometheus
from connectors.prometheus.fleet import Fleet
from investigator.analysis.gather.background import brief_result, briefly, in_background
from investigator.domain import wording
from investigator.domain.alert import Alert
from investigator.domain.report import Gap

_MOST_CLUSTERS = 5  # Each may take a request.


@dataclass(frozen=True)
class Mismatch:
    """Which of the alerts are from another cluster than the telemetry that names none."""

    is_of_first: bool = False
    is_of_all: bool = False
    # No series names the alerts' clusters either, so the sources are set up for another one altogether.
    is_total: bool = False
    gaps: tuple[Gap, ...] = ()


class SourceCluster:
    def __init__(self, alerts: Sequence[Alert], prometheus: Prometheus | None, api_cluster: str) -> None:
        """`alerts` are those in focus, and `api_cluster` is `kubernetes.cluster`."""
        self._prometheus, self._api_cluster = prometheus, api_cluster
        self._first_alerts: dict[str, Alert] = {}
        for alert in alerts:
            self._first_alerts.setdefault(alert.about().located.cluster, alert)
        self._subjects = {subject.name for alert in alerts if (subject := alert.subject)}
        self._set_by_rule: dict[str, bool] = {}
        # The answer comes while the rule is run and the fleet is discovered.
        self._asked = in_background([prometheus.own_cluster] if prometheus and any(self._first_alerts) else [])

    @property
    def name(self) -> str:
        """Empty if nothing tells."""
        return self._external_label or self._api_cluster

    def is_of(self, cluster: str) -> bool:
        """Whether something shows that series with no cluster label are this cluster's."""
        if cluster == self.name:
            return True
        if cluster not in self._set_by_rule:
            self._set_by_rule[cluster] = len(self._set_by_rule) < _MOST_CLUSTERS and self._is_set_by_rule(cluster)
        return self._set_by_rule[cluster]

    def mismatch(self, fleet: Fleet) -> Mismatch:
        alerted, labelled = list(self._first_alerts), {service.cluster for service in fleet.services}
        # `kubernetes.cluster` names only the API's, so it does not speak for a store that holds the alert's cluster.
        others = [
            cluster
            for cluster in filter(None, alerted)
            if self.name and (self._external_label or cluster not in labelled) and not self.is_of(cluster)
        ]
        unseen = [cluster for cluster in others if cluster not in labelled]
        gaps = (self._gap(unseen),) if unseen else ()
        return Mismatch(alerted[0] in others, others == alerted, unseen == alerted, gaps)

    def narrowed(self, fleet: Fleet, mismatch: Mismatch) -> Fleet:
        """The fleet, such that no other cluster's series can pass for those of the alerts'."""
        if mismatch.is_total:
            return Fleet((), fleet.aliases, unlabelled=None)
        if mismatch.is_of_all:
            return fleet.without_unlabelled()
        # A federating Prometheus holds its own services with no label, and their namesakes with one.
        namesakes = {service.cluster for service in fleet.services if service.name in self._subjects} - {""}
        alerted = (cluster for cluster in self._first_alerts if cluster and namesakes and cluster not in namesakes)
        own = next(filter(self.is_of, alerted), None)
        return fleet.with_unlabelled_in(own) if own else fleet

    @cached_property
    def _external_label(self) -> str:
        return (brief_result(self._asked[0]) if self._asked else None) or ""

    def _is_set_by_rule(self, cluster: str) -> bool:
        prometheus, alert = self._prometheus, self._first_alerts.get(cluster)
        if prometheus is None or alert is None:
            return False
        rules = briefly(lambda: prometheus.rules_named(alert.name, alert.labels)) or ()
        return any(rule.sets_cluster for rule in rules)

    def _gap(self, unseen: Sequence[str]) -> Gap:
        names = wording.listed([wording.one_line(cluster, 60) for cluster in unseen], 3)
        shown_by = "Prometheus's external labels" if self._external_label else "kubernetes.cluster"
        reason = (
            f"the sources are those of cluster {wording.one_line(self.name, 60)} (by {shown_by}), "
            f"so telemetry that names no cluster says nothing of {names}"
        )
        return Gap(source="alert", reason=reason, dropped=True)
