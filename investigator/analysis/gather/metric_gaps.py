"""What Prometheus could not show of an incident."""

from collections.abc import Iterator, Sequence

from connectors.core.errors import SourceError
from connectors.core.masking import Masker
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import Status
from connectors.prometheus.fleet import Fleet
from investigator.analysis.gather import plan
from investigator.analysis.gather.screening import Changed
from investigator.domain import wording
from investigator.domain.coverage import UNKNOWN_DIRECTION
from investigator.domain.manifest import QueryRecord
from investigator.domain.problem import ALERT_EXPRESSION, Problem
from investigator.domain.report import Gap


def unanswered(
    problem: Problem, fleet: Fleet, discovery_error: SourceError | None, no_traces: bool, masker: Masker
) -> Iterator[QueryRecord]:
    """What could not be asked may hide the fault, so the report must not say that all is well."""

    def record(signal: str, text: str, status: Status, reason: object) -> QueryRecord:
        query = plan.metric_query(problem, signal, problem.subjects, problem.window)
        return QueryRecord(query=query, text=text, status=status, reason=masker.text(str(reason)))

    if reason := discovery_error or fleet.problem:
        yield record("discovery", "which metrics there are", "failed" if discovery_error else "partial", reason)
    if problem.rule and problem.rule.holds is None and not discovery_error:
        failure = "finds none of the alert's series here" if problem.rule.reads_nothing else "could not be run"
        yield record(ALERT_EXPRESSION, problem.rule.expression, "empty", f"the alert's own expression {failure}")
    served = (subject for subject in problem.subjects if fleet.shows_requests([subject]))
    unjudged = [subject for subject in served if "error_ratio" not in fleet.signals([subject])]
    if unjudged and no_traces and problem.symptom != "latency" and not problem.is_local:
        reason = f"no known status label shows which requests of {_names(unjudged)} fail"
        yield record("statuses", "the statuses of requests", "empty", reason)


def unmeasured(problem: Problem, fleet: Fleet, changed: Changed, no_tracing: bool) -> Iterator[Gap]:
    if problem.is_of_objects:
        return
    if not fleet.shows_requests(problem.subjects):
        hidden = [subject for subject in problem.subjects if not fleet.shows_requests([subject])]
        whose = _names(hidden) or "any service"
        reason = f"no known convention shows the requests of {whose}; `investigator doctor` says what to do"
        yield Gap(source="metrics", reason=reason)
    if changed.unhealthy[1:] and no_tracing and not fleet.calls:
        yield Gap(source="calls", reason=UNKNOWN_DIRECTION)


def _names(services: Sequence[Identity]) -> str:
    return wording.one_line(wording.listed(services))
