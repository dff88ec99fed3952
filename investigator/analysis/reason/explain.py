"""Telling a cause from its victims: which findings are only the effect of another."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from connectors.core.telemetry.identity import Identity
from investigator.analysis.reason import weights
from investigator.analysis.reason.direction import Direction
from investigator.domain.call_graph import CallGraph
from investigator.domain.finding import OF_AN_UPSTREAM, Finding, FindingType
from investigator.domain.shared import can_bring, is_its_own_doing


@dataclass(frozen=True)
class Explanation:
    by: Finding
    fit: float  # How much of the effect it would account for, from 0 to 1.
    degree: float  # The same, allowing for doubt that it is real.


class Explainer:
    def __init__(self, measured: Sequence[Finding], graph: CallGraph, subjects: Sequence[Identity]) -> None:
        findings = [finding for finding in measured if not finding.normal]
        self._by_service: dict[Identity, list[Finding]] = defaultdict(list)
        for finding in findings:
            if finding.traits.spreads or finding.traits.adds_load or finding.traits.is_resource:
                self._by_service[finding.subject].append(finding)
        self._related = cache(self._find_related)
        self._graph = graph
        # A proxy's log shows whom it calls, where no graph does.
        self._failed_calls = {(found.peer, found.subject) for found in findings if found.variant == OF_AN_UPSTREAM}
        self._subjects = subjects
        self._direction = Direction(findings)
        self._with_states = {finding.subject for finding in findings if finding.traits.is_state}
        self._busier = {finding.subject: finding for finding in findings if finding.check == FindingType.TRAFFIC}
        self._suffering = {finding.subject for finding in findings if finding.traits.is_symptom}
        self._quick_as_ever = _unaffected(measured, FindingType.LATENCY) - self._suffering
        symptoms = {finding.check for finding in findings if finding.traits.is_symptom}
        self._open_routes = {check: graph.avoiding(_unaffected(measured, check)) for check in symptoms}

    def explanations(self, effect: Finding) -> list[Explanation]:
        """The findings that could have brought this one about, best first."""
        found = [
            Explanation(cause, fit, round(fit * _credibility(cause, effect), 6))
            for service in self._related(effect.subject)
            for cause in self._by_service[service]
            if cause is not effect and (fit := self._fit(cause, effect)) > 0 and _came_first(cause, effect)
        ]
        return sorted(
            found,
            key=lambda explanation: (-explanation.degree, -explanation.by.strength * explanation.by.traits.weight),
        )

    def _find_related(self, service: Identity) -> list[Identity]:
        """The services worth comparing it with: all, unless the graph shows that no call joins the two."""
        graph, is_unknown = self._graph, service not in self._graph
        known = {service, *(callee for caller, callee in self._failed_calls if caller == service)}
        return [other for other in self._by_service if is_unknown or other in known or graph.connects(service, other)]

    def _fit(self, cause: Finding, effect: Finding) -> float:
        if cause.traits.is_used_by_many:
            return float(effect.subject in cause.members and can_bring(cause.check, effect))
        if cause.check == FindingType.WORKERS_BUSY and _waits_for(effect, cause.subject):
            return 1
        if effect.traits.is_state:
            return self._of_state(cause, effect)
        if cause.traits.adds_load and (fit := self._by_load(cause, effect)):
            return fit
        if cause.check == FindingType.STANDING and effect.check != FindingType.STANDING:
            return 0  # What was always so explains nothing new.
        if cause.subject == effect.subject:
            # A caller that retries spends time of its own in backing off.
            backoff = cause.check == FindingType.RETRIES and effect.traits.sign_of == "latency"
            return (effect.share_of_traces_in(cause) or 0) if backoff else 0
        if cause.check == FindingType.BAD_RELOAD and (
            effect.measured == cause.subject or effect.key in cause.accounts_for
        ):
            return 1  # Only the proxy says that its upstream fails.
        if effect.subject in cause.members and "node" in effect.traits.caused_by:
            return 1
        if effect.check == FindingType.OUTBOUND_GAP and effect.peer in cause.members:
            return 1
        if (effect.traits.is_gap or effect.check == FindingType.UNANSWERED_CALLS) and cause.subject == effect.peer:
            # A process that is out of CPU is late to send and to read.
            return float(cause.check == FindingType.CPU_LIMIT and self._graph.reaches(cause.subject, effect.subject))
        if effect.check == FindingType.SILENT:  # It may only be getting no more calls.
            stops_calls = cause.traits.view in ("failure", "liveness", "behaviour")
            upstream = stops_calls and self._graph.reaches(cause.subject, effect.subject)
            # Errors in a caller are what a dead callee would cause, so by themselves they cannot explain its silence.
            return float(upstream and (cause.traits.caught_as != "errors" or self._fails_before_calling(cause, effect)))
        return self._by_callee(cause, effect)

    def _of_state(self, cause: Finding, effect: Finding) -> float:
        """Only its node, or something that it needs, keeps a pod from running."""
        if cause.subject == effect.subject:
            return 0
        if effect.subject in cause.members:
            return float("node" in effect.traits.caused_by and not is_its_own_doing(effect))
        is_out = cause.traits.view == "liveness" or cause.traits.blocks_work
        if is_out and cause.subject == effect.peer:
            return 0.5 if cause.peer == effect.subject else 1
        waits = "dead_callee" in effect.traits.caused_by or (
            effect.check == FindingType.CRASHES and "error" not in effect.facts
        )
        needed = cause.subject in self._graph.callees(effect.subject) and not self._graph.reaches(
            cause.subject, effect.subject
        )
        return weights.WAITING_FOR_A_CALLEE * (waits and is_out and needed)

    def _fails_before_calling(self, failure: Finding, silence: Finding) -> bool:
        """A callee that is alive but idle, while a sibling is idle or failing too, is just no longer reached."""
        callees = self._graph.callees(failure.subject)
        if silence.level != 0 or silence.subject not in callees:
            return False
        siblings = [
            finding for callee in callees if callee != silence.subject for finding in self._by_service.get(callee, ())
        ]
        if any(sibling.traits.view in ("failure", "liveness") and sibling.level != 0 for sibling in siblings):
            return True
        # Had one of the idle ones hung, the caller would be waiting for it.
        waits = any(finding.check == FindingType.LATENCY for finding in self._by_service[failure.subject])
        return not waits and any(sibling.check == FindingType.SILENT for sibling in siblings)

    def _by_load(self, cause: Finding, effect: Finding) -> float:
        """Load travels the other way, from caller to callee."""
        loaded = cause.peer or cause.subject
        if loaded != effect.subject and not self._graph.reaches(loaded, effect.subject):
            unplaced = effect.subject not in self._graph and cause.subject in self._subjects
            if not unplaced or effect.subject in self._subjects:
                return 0
        if effect.check == FindingType.TRAFFIC:
            upstream = cause.subject != effect.subject and not self._graph.reaches(effect.subject, cause.subject)
            return float(upstream)
        # Retries follow a failure, so they can make an overload worse but cannot have begun it.
        if cause.check == FindingType.RETRIES or "overload" not in effect.traits.caused_by:
            return 0
        load = cause if loaded == effect.subject else self._busier.get(effect.subject)
        if load is None or (cause.check == FindingType.TRAFFIC and not self._is_surge(cause)):
            return 0
        if effect.traits.view == "cpu" and effect.growth and load.growth and effect.growth > 1:
            return min(1.0, math.log(load.growth) / math.log(effect.growth) / weights.EXPLAINING_SHARE)
        return 1

    def _is_surge(self, traffic: Finding) -> bool:
        """More requests from outside. More of them deep in the graph alone are its callers' retries."""
        return traffic.subject in self._subjects or (
            traffic.subject in self._graph and not self._graph.callers(traffic.subject)
        )

    def _by_callee(self, cause: Finding, effect: Finding) -> float:
        spread, view = effect.traits.caught_as, cause.traits.view
        if spread is None:
            return 0
        if spread not in cause.traits.spreads and not (cause.traits.is_resource and cause.subject in self._suffering):
            return 0
        if not (fit := self._depends(effect, cause)):
            return 0
        shared = effect.share_of_traces_in(cause)
        if effect.check == FindingType.OWN_ERRORS and view != "behaviour" and not cause.traits.is_refusal:
            return 0  # Had the callee broken in the same request, its span would have been the deepest.
        if shared is not None:
            fit *= min(1.0, shared / weights.EXPLAINING_SHARE)
        elif spread != "latency" and (view == "time" or cause.traits.is_resource):
            # A mean may hide a few requests that ran into a timeout. Spans hide none.
            too_slight = spread == "errors" and cause.source == "traces" and is_slight_slowness(cause)
            fit *= 0 if too_slight else weights.SLOWNESS_AS_ERRORS
        routes = self._open_routes.get(effect.check) if shared is None else None
        call = effect.subject, cause.subject
        if routes and self._graph.reaches(*call) and not routes.reaches(*call):
            fit *= weights.SKIPPED_HOP
        if effect.traits.view == view:
            fit *= min(1.0, _share_of(effect, cause) / weights.EXPLAINING_SHARE)
        return fit

    def _depends(self, upper: Finding, lower: Finding) -> float:
        """How likely it is that the first finding's service depends on the second's."""
        graph = self._graph
        if graph.reaches(upper.subject, lower.subject):
            if not graph.reaches(lower.subject, upper.subject) or lower.traits.caught_as is None:
                return 1
            return weights.GUESSED_CALL * self._nearer_the_source(lower, upper)
        if (upper.subject, lower.subject) in self._failed_calls:
            return 1
        if upper.subject in graph and lower.subject in graph:
            return 0
        # The alerting service may be the callee.
        if lower.subject in self._subjects and not self._direction.is_nearer(lower.subject, upper.subject):
            return 0
        if lower.traits.caught_as and self._direction.is_nearer(upper.subject, lower.subject):
            return 0
        if graph.calls and lower.subject not in graph:
            return 0  # There is a graph, and it serves no call in it.
        namespaces = {upper.subject.namespace, lower.subject.namespace} - {""}
        if len(namespaces) > 1 and (lower.subject in self._with_states or lower.traits.caught_as):
            return 0  # Every cluster has something that fails, and most services call within their namespace.
        if upper.check == FindingType.PROBE_FAILED:
            return 0  # An address may be anyone's.
        if graph.reaches(lower.subject, upper.subject) or (lower.traits.is_state and not began_together(lower, upper)):
            return 0
        if lower.traits.is_resource and lower.subject in self._quick_as_ever:
            return 0  # A large fleet always has some that are strained, and these hold no caller up.
        # With no graph: alerts watch the entry service, and a symptom weakens as it spreads from its source.
        if upper.subject in self._subjects or lower.subject in self._subjects or lower.traits.caught_as is None:
            return weights.GUESSED_CALL
        if upper.growth and lower.growth and lower.check == upper.check:
            return weights.GUESSED_CALL * max(0.0, 1 - upper.growth / lower.growth)
        return 0

    def _nearer_the_source(self, one: Finding, other: Finding) -> bool:
        """Two services that call each other cannot both be victims. A symptom weakens on its way up to the alert."""
        comparable = one.check == other.check and one.growth and other.growth
        ratio = (one.growth or 1) / (other.growth or 1) if comparable else 1
        if not 1 / weights.CLEARLY_WORSE < ratio < weights.CLEARLY_WORSE:
            return ratio > 1
        return self._depth(one.subject) > self._depth(other.subject)

    def _depth(self, service: Identity) -> int:
        return min((len(path) for subject in self._subjects if (path := self._graph.path(subject, service))), default=0)


def _waits_for(effect: Finding, service: Identity) -> bool:
    """Whether it may be no more than requests and scrapes that wait for one of the service's workers."""
    if effect.check == FindingType.OUTBOUND_GAP:
        return effect.peer == service
    return effect.subject == service and "busy_workers" in effect.traits.caused_by


def is_slight_slowness(finding: Finding) -> bool:
    """Whether what was slowed still ends well within any usual timeout."""
    seconds = max(finding.level or 0, finding.added or 0)
    is_timed = finding.traits.is_slowness or finding.check == FindingType.THIRD_PARTY_TIME
    is_full = finding.check in (FindingType.WORKERS_BUSY, FindingType.POOL_EXHAUSTED)  # Their level is no time.
    return is_timed and not is_full and 0 < seconds < weights.SHORTEST_TIMEOUT


def _unaffected(measured: Sequence[Finding], symptom: FindingType) -> set[Identity]:
    abnormal = {finding.subject for finding in measured if finding.check == symptom and not finding.normal}
    return {finding.subject for finding in measured if finding.check == symptom} - abnormal


def could_account_for(cause: Finding, effect: Finding) -> bool:
    """Whether it is of the same sort, began with it and is large enough, if its service is the other's callee."""
    alike = cause.traits.view == effect.traits.view and cause.traits.can_explain
    together = _came_first(cause, effect) and _came_first(effect, cause)
    return alike and together and _share_of(effect, cause) >= weights.EXPLAINING_SHARE / 2


def _share_of(effect: Finding, cause: Finding) -> float:
    """How much of the lost time, or of the failed requests, the callee can account for."""
    if effect.impact and cause.impact is not None:
        return cause.impact / effect.impact
    if effect.added and cause.added and effect.traits.view == "time":
        return cause.added / effect.added
    return 1


def _credibility(cause: Finding, effect: Finding) -> float:
    """A faint finding does not explain a clear one."""
    return min(1.0, cause.strength / min(effect.strength, weights.EXPLAINING_STRENGTH)) ** 2


def began_together(one: Finding, other: Finding) -> bool:
    return bool(
        one.onset and other.onset and abs((one.onset - other.onset).total_seconds()) <= weights.TOGETHER_SECONDS
    )


def _came_first(cause: Finding, effect: Finding) -> bool:
    if effect.traits.stops_pods and effect.peer == cause.subject:
        return True  # It says so itself, and the start of a crash loop is only an estimate.
    if cause.onset is None or effect.onset is None or cause.probe or effect.probe:
        return True
    return (cause.onset - effect.onset).total_seconds() <= cause.onset_error_seconds + weights.ONSET_SLACK_SECONDS
