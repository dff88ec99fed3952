"""Services that fail together, and the DNS, ingress or data store that they share. None is on their call graph."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from connectors.core.telemetry.cluster import Role
from connectors.core.telemetry.identity import Identity
from investigator.analysis.detect.cluster.targets import routes_in
from investigator.analysis.detect.cluster.view import ClusterView
from investigator.analysis.detect.view import TelemetryView
from investigator.domain import wording
from investigator.domain.call_graph import CallGraph
from investigator.domain.error_words import host_in
from investigator.domain.finding import CLEAR, Finding, FindingType
from investigator.domain.shared import can_bring, points_at, with_faults_of_their_own

# For telemetry that no convention has spoken for, such as a plain recording's.
_NAMES: dict[Role, str] = {
    "dns": r"(.*-)?(coredns|kube-dns|node-local-dns)(-.*)?",
    "ingress": r"(.*-)?(ingress-nginx|nginx-ingress)(-controller)?",
    "postgres": r"(.*-)?postgres(ql)?(-(primary|read|db|\w*cluster))?",
    "redis": r"(.*-)?redis(-(master|replicas|node|cache|cluster))?",
    "kafka": r"(.*-)?kafka",
}
_CHECKS: dict[str, FindingType] = {"dns": FindingType.SHARED_DNS, "ingress": FindingType.SHARED_INGRESS}
_UNNAMED_DNS = "cluster-dns"

_OUTAGE_SHARE = 0.05  # One broken domain fails fewer of a cluster's lookups.
_BY_LUCK = 0.35  # That one more service would have failed at the same time for reasons of its own.
_EARLIER_SECONDS, _LATER_SECONDS = 90, 360  # Caches and open connections hide an outage for a while.
_LOOKBACK_SECONDS = 300  # A series that ends with no marker seems to go on for so long.
_UNMEASURED = 0.85
_ONLY_BY_ELIMINATION = 0.3


def detect_shared(view: TelemetryView, findings: Sequence[Finding]) -> list[Finding]:
    clear = [each for each in findings if each.strength >= CLEAR]
    cluster_view = ClusterView(view)
    watched = {cluster_view.resolve(service): role for service, role in cluster_view.cluster.roles}
    roles = _roles(view, findings, watched)
    told = bool(len(view.spans) or len(view.lines))
    search = _SharedSearch(
        CallGraph(view.edges, routes_in(view)), clear, roles, set(watched), with_faults_of_their_own(clear), told
    )
    found = [each for service, role in roles.items() if (each := search.by_its_trouble(service, role))]
    checks = {each.check for each in found}
    if FindingType.SHARED_DNS not in checks:
        found += search.dns_by_errors()
    if any(each.check == FindingType.SHARED_DNS for each in found):  # An exporter finds its store by name too.
        found = [each for each in found if each.check != FindingType.SHARED_STORE]
    elif FindingType.SHARED_STORE not in checks:
        found += search.stores_by_calls(view)
    found += () if found else search.callees_by_elimination({each.subject for each in findings})
    found += () if found else search.ingress_by_elimination()
    return [*found, *search.cleared(findings, {each.subject for each in found})]


def _roles(view: TelemetryView, findings: Sequence[Finding], watched: dict[Identity, Role]) -> dict[Identity, Role]:
    called = {callee for _, callee in view.edges}
    known = sorted({each.subject for each in findings if each.check != FindingType.THIRD_PARTY_ERRORS})
    roles = {each: role for each in known for role, name in _NAMES.items() if re.fullmatch(name, each.name)}
    roles |= watched
    # A store whose callers are known is a callee like any other.
    return {service: role for service, role in roles.items() if role in _CHECKS or service not in called}


@dataclass(frozen=True)
class _SharedSearch:
    graph: CallGraph
    clear: Sequence[Finding]
    roles: dict[Identity, Role]
    watched: set[Identity]  # Those that an exporter speaks for, and not only a name.
    at_fault: set[Identity]
    errors_are_told: bool  # There are traces or logs, in which a user of a failing store would name it.

    def by_its_trouble(self, service: Identity, role: Role) -> Finding | None:
        check = _CHECKS.get(role, FindingType.SHARED_STORE)
        own = [each for each in self.clear if each.subject == service and each.traits.outage]
        if role == "ingress":  # It fails whenever a service behind it does.
            behind = {each.check for each in self.clear if each.subject in self.graph.callees(service)}
            is_out = any(other.traits.outage == "full" for other in behind)
            own = [found for found in own if not (found.traits.is_symptom and (is_out or found.check in behind))]
        if not own:
            return None
        worst = max(own, key=lambda each: (_is_outage(each), each.strength))
        effects = [each for each in self._effects(check) if any(_follows(each, one) for one in own)]
        if role == "ingress" and self.graph.callees(service):
            effects = [
                each
                for each in effects
                if self.graph.reaches(service, each.subject) or each.check == FindingType.PROBE_FAILED
            ]
        origins, witnesses = self._origins(effects), {_witness(each) for each in effects if points_at(check, each)}
        count = len(origins) + len(witnesses)
        if count < (0 if role == "ingress" else 1 if _is_outage(worst) else 2):
            return None
        strength = min(1.0, worst.strength / 0.6) * (1 - _BY_LUCK ** max(count, 1))
        if check == FindingType.SHARED_STORE and not witnesses:
            # A cluster has many stores, and only the time says that these services use this one.
            near = any(each.place == service.place for each in origins)
            if not (near or service in self.watched) or (count == 1 and self.errors_are_told):
                return None
            strength = strength if count > 1 else min(strength, _ONLY_BY_ELIMINATION)
        sufferers = sorted({_witness(each) for each in effects})
        with_it = f"{wording.listed(sufferers)} began to suffer with it" if sufferers else ""
        summary = ". ".join(filter(None, (worst.summary, with_it)))
        earliest = min(own, key=lambda each: (each.onset is None, each.onset))
        return _shared(
            worst.model_copy(update=earliest.model_dump(include={"onset", "onset_error_seconds"})),
            check,
            service,
            strength,
            summary,
            effects,
            role,
        )

    def dns_by_errors(self) -> Iterator[Finding]:
        """One name that does not resolve is its owner's trouble. Several, in several services, are the resolver's."""
        told = [each for each in self._effects(FindingType.SHARED_DNS) if points_at(FindingType.SHARED_DNS, each)]
        for first in sorted(told, key=lambda each: (each.onset is None, each.onset))[:1]:
            told = [each for each in told if _follows(each, first)]
            witnesses = sorted({_witness(each) for each in told})
            if len(witnesses) >= 2 and _name_several_hosts(told):
                named = [service for service, role in self.roles.items() if role == "dns"]
                service = named[0] if len(named) == 1 else Identity(_UNNAMED_DNS)
                effects = [each for each in self._effects(FindingType.SHARED_DNS) if _follows(each, first)]
                summary = f"{wording.listed(witnesses)} cannot resolve names, since the same time. {first.summary}"
                strength = _UNMEASURED * (1 - _BY_LUCK ** len(witnesses))
                yield _shared(first, FindingType.SHARED_DNS, service, strength, summary, effects, "dns")

    def stores_by_calls(self, view: TelemetryView) -> Iterator[Finding]:
        """One service's lock slows a neighbour's calls too, so slowness takes more sufferers than errors do."""
        of_stores: dict[str, list[Finding]] = defaultdict(list)
        for each in self.clear:
            if each.traits.call_to == "database" and "store" in each.facts:
                of_stores[each.facts["store"]].append(each)
        for address, found in sorted(of_stores.items()):
            first = min(found, key=lambda each: (each.onset is None, each.onset, each.subject))
            calls = [each for each in found if _follows(each, first)]
            users = sorted({each.subject for each in calls})
            failing = {each.subject for each in calls if each.check == FindingType.DATABASE_ERRORS}
            if len(users) >= 3 or len(failing) >= 2:
                service = view.service_index.resolve(Identity.parse(address))
                effects = [each for each in self._effects(FindingType.SHARED_STORE) if each.subject in users]
                summary = f"The calls of {wording.listed(users)} to {service} went bad together. {first.summary}"
                strength = _UNMEASURED * (1 - _BY_LUCK ** len(users))
                yield _shared(first, FindingType.SHARED_STORE, service, strength, summary, effects, "store")

    def callees_by_elimination(self, measured: set[Identity]) -> Iterator[Finding]:
        """A callee with no telemetry, at which the trouble of most of its callers ends."""
        symptoms = self._effects(FindingType.SHARED_CALLEE)
        ends = self._origins(self.clear)
        for callee in sorted({callee for each in ends for callee in self.graph.callees(each)} - measured):
            callers = self.graph.callers(callee)
            felt = [each for each in symptoms if each.subject in callers and each.onset and each.source == "metrics"]
            for first in sorted(felt, key=lambda each: (each.onset, each.subject))[:1]:
                effects = [each for each in felt if _follows(each, first)]
                users = sorted({each.subject for each in effects})
                if len(ends.intersection(users)) >= 3 and 3 * len(users) >= 2 * len(callers):
                    summary = f"{callee} has no telemetry, and its callers {wording.listed(users)} went bad together"
                    strength = _UNMEASURED * (1 - _BY_LUCK ** len(users))
                    above = [
                        each for each in symptoms if self.graph.reaches(each.subject, callee) and _follows(each, first)
                    ]
                    yield _shared(first, FindingType.SHARED_CALLEE, callee, strength, summary, above, "callee")

    def ingress_by_elimination(self) -> Iterator[Finding]:
        for service in (each for each, role in self.roles.items() if role == "ingress"):
            behind = self.graph.callees(service)
            for own in (each for each in self.clear if each.subject == service and each.check == FindingType.ERRORS):
                effects = [
                    each
                    for each in self._effects(FindingType.SHARED_INGRESS)
                    if each.subject in behind and _follows(each, own)
                ]
                if len(origins := self._origins(effects)) >= max(3, 2 * len(behind) / 3):
                    summary = f"{len(origins)} of the {len(behind)} services behind {service} fail together"
                    yield _shared(
                        own, FindingType.SHARED_INGRESS, service, _ONLY_BY_ELIMINATION, summary, effects, "ingress"
                    )

    def cleared(self, findings: Sequence[Finding], blamed: set[Identity]) -> Iterator[Finding]:
        """Where unrelated services fail, it is worth saying what they share that is well."""
        if len(self._origins(self._effects(FindingType.SHARED_DNS))) < 2:
            return
        unhealthy = blamed | {each.subject for each in self.clear}
        for service, role in self.roles.items():
            well = (one for one in findings if one.subject == service and one.normal and one.traits.shows_running)
            if service not in unhealthy and (
                found := max(well, key=lambda each: each.check == FindingType.ERRORS, default=None)
            ):
                cleared = _shared(
                    found, _CHECKS.get(role, FindingType.SHARED_STORE), service, 0, found.summary, (), role
                )
                # That it runs does not show that it answers well.
                yield cleared if found.check == FindingType.ERRORS else cleared.model_copy(update={"hint": "crash"})

    def _effects(self, shared: FindingType) -> list[Finding]:
        def is_accounted_for(service: Identity) -> bool:
            return any(each == service or self.graph.reaches(service, each) for each in self.at_fault)

        possible = (each for each in self.clear if each.subject not in self.roles and can_bring(shared, each))
        return [each for each in possible if points_at(shared, each) or not is_accounted_for(each.subject)]

    def _origins(self, effects: Sequence[Finding]) -> set[Identity]:
        """Those that cannot have caught it from each other."""
        suffering = {_witness(each) for each in effects}
        reaches = self.graph.reaches
        return {
            each
            for each in suffering
            if not any(reaches(each, other) and not reaches(other, each) for other in suffering)
        }


def _is_outage(finding: Finding) -> bool:
    fails_much = finding.check == FindingType.ERRORS and (finding.level or 0) >= _OUTAGE_SHARE
    return finding.traits.outage == "full" or fails_much


def _witness(finding: Finding) -> Identity:
    """A failed call is filed under its callee, and was seen by its caller."""
    return finding.peer if finding.peer and finding.traits.call_to in ("service", "third_party") else finding.subject


def _follows(effect: Finding, cause: Finding) -> bool:
    if effect.onset is None or cause.onset is None:
        return effect.check == FindingType.TRAFFIC_FALL  # It is never dated.
    lag = (effect.onset - cause.onset).total_seconds()
    lingered = _LOOKBACK_SECONDS * cause.traits.is_seen_late
    return (
        -_EARLIER_SECONDS - cause.onset_error_seconds - lingered <= lag <= _LATER_SECONDS + effect.onset_error_seconds
    )


def _name_several_hosts(findings: Sequence[Finding]) -> bool:
    hosts = {host_in(each.words) or (each.subject.name if each.subject != _witness(each) else "") for each in findings}
    return len({host.partition(".")[0] if ".svc" in host else host for host in hosts} - {""}) >= 2


def _shared(
    basis: Finding,
    check: FindingType,
    service: Identity,
    strength: float,
    summary: str,
    effects: Sequence[Finding],
    role: str,
) -> Finding:
    members = {each.subject for each in effects} | {_witness(each) for each in effects}
    return basis.as_shared(check, service, strength, summary, members, {"role": role})
