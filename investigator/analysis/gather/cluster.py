"""Reading the cluster around an incident: from its API where that may be asked, and from Prometheus beside it."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from connectors.core.errors import SourceError
from connectors.core.masking import Masker
from connectors.core.telemetry.aliases import Aliases
from connectors.core.telemetry.cluster import Cluster, ClusterRead
from connectors.core.telemetry.identity import Identity
from investigator.analysis.gather.background import DEADLINE_FACTOR, in_background
from investigator.analysis.gather.cluster_plan import ApiPlan, ClusterPlan, ExporterPlan, of_interest
from investigator.domain import wording
from investigator.domain.report import Gap
from investigator.domain.subject import Subject

_FORBIDDEN = "(HTTP 403)"
_NAME_PODS_AT_RANDOM = ("replicaset", "daemonset", "job")


class ClusterSurvey:
    """In three rounds: whose the alerts' subjects are, how the services of interest stand, and why any is unhealthy."""

    def __init__(
        self,
        api: ApiPlan | None,
        exporters: ExporterPlan | None,
        aliases: Aliases,
        masker: Masker,
        name: str = "",
        gaps: Sequence[Gap] = (),
    ) -> None:
        """`name` is the cluster's. What is said to be in another is not looked up in this one."""
        self._name, self._known_gaps = name, gaps
        self._plans: list[ClusterPlan] = [plan for plan in (exporters, api) if plan]  # The API's data wins.
        self._aliases, self._masker = aliases, masker
        self._read: dict[ClusterPlan, list[Cluster]] = defaultdict(list)
        self._failures: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        self._down: set[ClusterPlan] = set()

    def resolved(self, about: Sequence[Subject]) -> list[Subject]:
        """Each subject under its workload's name."""
        known = self._owners(about)
        return [
            subject.known_as(self._service(subject, known if subject.located.may_be_in(self._name) else Cluster()))
            for subject in about
        ]

    def has_a_pod_of(self, about: Sequence[Subject]) -> bool:
        """A pod's random name shows that an alert is from this cluster. A StatefulSet's is the same in any."""
        pods = [subject for subject in self._here(about) if subject.ref.kind == "pod"]
        owners = dict(self._owners(pods).owners) if pods else {}
        return any(owner.kind in _NAME_PODS_AT_RANDOM for pod in pods if (owner := owners.get(pod.ref)))

    def read(self, about: Sequence[Subject], services: Sequence[Identity], spare_prometheus: bool) -> Cluster:
        self._down |= {plan for plan in self._plans if plan.source == "metrics" and spare_prometheus}
        about, services = self._here(about), [service for service in services if service.may_be_in(self._name)]
        names = [name for service in services for name in self._aliases.spellings(service)]
        known = self._known()
        known = self._ask((plan, part) for plan in self._plans for part in plan.state(about, names, known))
        known = known.keeping(of_interest(known, about, names))
        known = self._ask((plan, part) for plan in self._plans for part in plan.reasons(about, known))
        known = known.keeping(of_interest(known, about, names))
        tops = {known.workload_of(item.ref) for item in (*known.pods, *known.workloads, *known.jobs, *known.endpoints)}
        meant = {top: self._aliases.meaning(known.service_of(top)) for top in sorted(tops)}
        renamed = tuple((ref, service) for ref, service in meant.items() if service != known.service_of(ref))
        return Cluster.joined([known, Cluster(name=self._name, services=renamed)]).masked(self._masker)

    @property
    def gaps(self) -> Iterator[Gap]:
        yield from self._known_gaps
        for (source, reason), parts in self._failures.items():
            what = wording.listed(list(parts), 12)
            text = f"may not read {what}" if reason == _FORBIDDEN else f"{what} could not be read: {reason}"
            yield Gap(source=source, reason=wording.one_line(text, 300))

    def _here(self, about: Sequence[Subject]) -> list[Subject]:
        return [subject for subject in about if subject.located.may_be_in(self._name)]

    def _owners(self, about: Sequence[Subject]) -> Cluster:
        return self._ask((plan, part) for plan in self._plans for part in plan.owners(self._here(about)))

    def _service(self, subject: Subject, known: Cluster) -> Identity | None:
        named, top = subject.service, known.workload_of(subject.ref)
        if named is None or subject.is_as_labelled:
            return named
        if top != subject.ref or top in dict(known.services):
            found = known.service_of(subject.ref)
            named = Identity(found.name, found.namespace, named.cluster)
        elif subject.ref.kind == "node":
            addressed = (node.ref.name for node in known.nodes if node.address == top.name)
            named = next((Identity(name, cluster=named.cluster) for name in addressed), named)
        return self._aliases.meaning(named)

    def _known(self) -> Cluster:
        return Cluster.joined(part for plan in self._plans for part in self._read[plan])

    def _ask(self, asked: Iterable[tuple[ClusterPlan, ClusterRead]]) -> Cluster:
        parts, started = list(asked), time.monotonic()
        plans = [plan for plan in self._plans if plan not in self._down]
        of_plans = {plan: [part for owner, part in parts if owner is plan] for plan in plans}
        running = {plan: in_background([part.read for part in own]) for plan, own in of_plans.items()}
        for plan, futures in running.items():
            deadline = started + plan.timeout_seconds * DEADLINE_FACTOR
            for part, future in zip(of_plans[plan], futures, strict=True):
                try:
                    self._read[plan].append(future.result(max(0, deadline - time.monotonic())))
                except TimeoutError:
                    self._failed(plan, part, SourceError.timed_out(plan.timeout_seconds))
                except SourceError as error:
                    self._failed(plan, part, error)
                except Exception as error:  # No reply, however strange, may cost the report.
                    self._failed(plan, part, SourceError(f"its reply made no sense ({type(error).__name__})"))
        return self._known()

    def _failed(self, plan: ClusterPlan, part: ClusterRead, error: SourceError) -> None:
        forbidden = _FORBIDDEN in str(error) and plan.source == "kubernetes"
        if error.down and not forbidden:
            self._down.add(plan)
        self._failures[plan.source, _FORBIDDEN if forbidden else self._masker.text(str(error))][part.what] = None
