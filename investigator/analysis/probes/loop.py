"""Choosing the probes that look for the service at fault, and reading their results."""

from collections.abc import Collection

from investigator.analysis.detect.view import TelemetryView
from investigator.analysis.gather.provider import Gathered, Probed
from investigator.analysis.probes.error_logs import ERROR_LOGS
from investigator.analysis.probes.failing_traces import ERROR_EVENTS, FAILING_TRACES
from investigator.analysis.probes.probe import ProbeData, ProbeTarget
from investigator.analysis.probes.resources import RESOURCES
from investigator.analysis.probes.slow_traces import SLOW_TRACES
from investigator.analysis.reason.assessment import Assessment
from investigator.analysis.reason.suspects import Suspect
from investigator.domain.call_graph import Edge
from investigator.domain.finding import Finding
from investigator.domain.manifest import ProbeRequest
from investigator.domain.problem import Problem

PROBES = {probe.name: probe for probe in (FAILING_TRACES, SLOW_TRACES, ERROR_LOGS, RESOURCES, ERROR_EVENTS)}

_LEADERS = 3
_WORTH_PROBING = 0.05
_PROBES_A_ROUND = 6


def next_probes(
    assessment: Assessment,
    problem: Problem,
    view: TelemetryView,
    gathered: Gathered,
    done: Collection[str],
    budget: int,
) -> list[ProbeRequest]:
    """The most doubtful suspect comes first, since a probe there moves the ranking most.

    The leader is probed even when it is certain, to get from the service to the error or the operation. Until one
    is confirmed, so are the alerting services, whose bad requests may lead to a suspect that we have not seen yet.
    """
    leaders = _leaders(assessment)
    onset = leaders[0].onset if leaders else None
    suspects = sorted(leaders, key=lambda leader: abs(leader.confidence - 0.5))
    if not leaders or leaders[0].confidence < 0.9:
        suspects += _alerting(assessment)

    askable = [one for one in PROBES.values() if one.source in gathered.askable]
    probes = [one for one in askable if one.name not in gathered.probes_left_out]
    requests: dict[str, ProbeRequest] = {}
    for suspect in suspects:
        if not view.service_index.knows(suspect.identity):
            continue  # A third party has no telemetry to ask for.
        target = ProbeTarget.of(suspect, problem, suspect.onset if suspect in leaders else onset)
        for probe in probes:
            if probe.is_needed(view, suspect.identity) and (queries := tuple(probe.queries(target))):
                request = ProbeRequest(name=probe.name, subject=suspect.identity, queries=queries)
                if request.key not in done:
                    requests.setdefault(request.key, request)
    return list(requests.values())[: min(budget, _PROBES_A_ROUND)]


def worth_probing(assessment: Assessment) -> list[Suspect]:
    """Those that playbooks apply to: the leaders, and the alerting services, which a playbook may be written for."""
    return list({suspect.identity: suspect for suspect in (*_leaders(assessment), *_alerting(assessment))}.values())


def _alerting(assessment: Assessment) -> list[Suspect]:
    return [suspect for suspect in assessment.alerting if not suspect.ruled_out][:_LEADERS]


def _leaders(assessment: Assessment) -> list[Suspect]:
    return [candidate for candidate in assessment.candidates[:_LEADERS] if candidate.confidence >= _WORTH_PROBING]


def read_probe(probed: Probed, view: TelemetryView) -> tuple[list[Finding], list[Edge]]:
    """What a probe found, and the calls that it saw. One that failed, even in part, is a gap and moves no score."""
    record = probed.record
    if not record.answered:
        return [], []
    found = view.beside(probed.telemetry)
    findings = PROBES[record.name].interpret(ProbeData(record, found, view))
    return [finding.model_copy(update={"probe": record.key}) for finding in findings], found.traced_edges
