"""A cluster beside the telemetry and the alerts, as its detectors read it."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from connectors.core.grouping import group_by
from connectors.core.telemetry.cluster_objects import (
    Condition,
    Endpoints,
    Measure,
    ObjectRef,
    Pod,
    Provenance,
    UsageSeries,
    WarningEvent,
)
from connectors.core.telemetry.identity import Identity, IdentityIndex
from investigator.analysis.detect.view import TelemetryView
from investigator.domain import wording
from investigator.domain.call_graph import CallGraph
from investigator.domain.finding import Finding, FindingType
from investigator.domain.subject import Topic

# A crash loop backs off for five minutes, and a rule looks back as long.
RECENT = timedelta(minutes=15)
_QUOTED = 260
_OLD = timedelta(hours=2)
_ONE_BACK_OFF = timedelta(minutes=6)  # An anomaly that shows this soon in the window was there before it.


@dataclass(frozen=True)
class ObjectAnomaly:
    """What is wrong with one object."""

    check: FindingType
    summary: str
    origin: Provenance
    since: datetime | None = None
    facts: dict[str, str] = field(default_factory=dict)
    detail: str | None = None
    peer: Identity | None = None


def quote(message: str) -> str:
    return f'"{wording.one_line(message, _QUOTED)}"'


def colon_quote(message: str) -> str:
    """A colon and the quoted message, to end a sentence. Empty if there is no message."""
    return message and f": {quote(message)}"


def facts_of(condition: Condition | WarningEvent) -> dict[str, str]:
    return {
        "reason": condition.reason,
        "error": condition.message,
        "line": condition.message and quote(condition.message),
    }


class ClusterView:
    def __init__(self, view: TelemetryView) -> None:
        self.telemetry_view, self.service_index = view, view.service_index
        self.cluster, self.problem = view.telemetry.cluster, view.problem
        self.fired_at = view.problem.fired_at
        self.about = [subject for subject in self.problem.about if subject.located.may_be_in(self.cluster.name)]
        self._alerting = {subject.ref: subject.service for subject in self.about}
        self._subjects = IdentityIndex(self.problem.subjects)
        self._services: dict[ObjectRef, Identity] = {}
        self.nodes = {node.ref.name: node for node in self.cluster.nodes}
        self.workloads = {workload.ref: workload for workload in self.cluster.workloads}
        pods = sorted(self.cluster.pods, key=lambda pod: pod.ref)
        self.pods = group_by(pods, lambda pod: self.cluster.workload_of(pod.ref))  # By workload.
        events = sorted(
            self.cluster.events, key=lambda event: (event.origin.source != "metrics", event.last), reverse=True
        )
        self._events = group_by(events, lambda event: event.ref)

    @property
    def graph(self) -> CallGraph:
        return self.telemetry_view.graph

    def service(self, ref: ObjectRef) -> Identity:
        """Under the name and place that the alert or the telemetry gives it."""
        if ref not in self._services:
            self._services[ref] = self.resolve(self._alerting.get(ref) or self.cluster.service_of(ref))
        return self._services[ref]

    def resolve(self, named: Identity) -> Identity:
        """Never a namesake in another cluster."""
        service_index, cluster = self.service_index, Identity("", cluster=self.cluster.name)
        alerting = self._subjects.matching(named.within(cluster))
        named = next((subject for subject in alerting if not subject.is_vaguer_than(named)), named)
        here = named.within(cluster)
        meanings = service_index.meanings(here)
        if len(meanings) == 1 and service_index.knows(here):
            return meanings[0]
        return next(iter(alerting), here if service_index.knows(named) else named)

    def alerting(self, *topics: Topic) -> list[ObjectRef]:
        return list(dict.fromkeys(subject.ref for subject in self.about if subject.topic in topics))

    def events(self, ref: ObjectRef, *reasons: str) -> list[WarningEvent]:
        """The recent ones: the API's before an exporter's, and the newest first."""
        return [
            event for event in self._events[ref] if event.reason in reasons and event.last >= self.fired_at - RECENT
        ]

    def usage(self, ref: ObjectRef, measure: Measure, container: str = "") -> list[UsageSeries]:
        return [
            usage
            for usage in self.cluster.usage
            if (usage.ref, usage.measure, usage.container) == (ref, measure, container)
        ]

    def is_old(self, since: datetime | None) -> bool:
        return since is None or since <= max(self.fired_at - _OLD, self.problem.window.start + _ONE_BACK_OFF)

    def selected_by(self, service: Endpoints) -> list[Pod]:
        return [pod for pods in self.pods.values() for pod in pods if service.selects(pod)]

    def workload_behind(self, service: Endpoints) -> ObjectRef | None:
        """The one whose pods it selects, or else the one that its name or its selector seems to mean."""
        if pods := self.selected_by(service):
            return self.cluster.workload_of(pods[0].ref)
        names = {service.ref.name, *service.selector.values()}
        alike = (ref for ref in self.workloads if ref.namespace == service.ref.namespace and ref.name in names)
        return min(alike, key=lambda ref: ref.name != service.ref.name, default=None)

    def behind(self, service: Endpoints) -> Identity:
        return self.service(self.workload_behind(service) or service.ref)

    def is_down(self, node: str) -> bool:
        return node in self.nodes and "Ready" in self.nodes[node].conditions and not self.nodes[node].is_joining

    def finding(self, ref: ObjectRef, anomaly: ObjectAnomaly, strength: float = 1) -> Finding:
        top = self.cluster.workload_of(ref)
        facts = {"namespace": ref.namespace, "object": ref.name, "workload": str(top)} | anomaly.facts
        return Finding(
            check=anomaly.check,
            subject=self.service(ref),
            strength=round(strength, 4),
            summary=anomaly.summary,
            source=anomaly.origin.source,
            selection=f"the state of {ref}",
            onset=anomaly.since if strength else None,
            onset_error_seconds=self.problem.step_seconds if anomaly.origin.source == "metrics" else 0,
            peer=anomaly.peer,
            detail=anomaly.detail,
            error=anomaly.facts.get("error", ""),
            link=anomaly.origin.link,
            query=anomaly.origin.query,
            facts={name: value for name, value in facts.items() if value},
        )
