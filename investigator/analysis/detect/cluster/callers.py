"""What callers log, joined to the state of what they call."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from connectors.core.grouping import group_by
from investigator.analysis.detect.callee_errors import as_of_callee
from investigator.analysis.detect.cluster.endpoints import lists_services_in, state_of
from investigator.analysis.detect.cluster.failed_calls import FailedCalls
from investigator.analysis.detect.cluster.ports import listening_ports, wrong_port
from investigator.analysis.detect.cluster.view import ClusterView, ObjectAnomaly
from investigator.analysis.detect.logs import line_finding
from investigator.domain import wording
from investigator.domain.error_words import ErrorClass
from investigator.domain.finding import CLEAR, OF_A_SERVICE, Finding, FindingType

_UNEXPLAINED = 0.6  # The Service, the process or the node's proxy may refuse, so it makes a lead and no verdict.
_EITHER_END = 0.2  # The caller may have the wrong port.
_MISSED_CALLS = 3  # A failure that has not recurred in this many of its usual intervals is over.
_SHIPPING = timedelta(seconds=10)  # The newest lines are not stored yet.
_OFTEN = 10


def join_failed_calls(view: ClusterView, failed: Sequence[FailedCalls], states: Sequence[Finding]) -> Iterator[Finding]:
    stopped = {state.subject for state in states if state.traits.stops_pods and state.strength >= CLEAR}
    for calls in group_by(failed, lambda calls: calls.ref).values():
        if calls[0].callee in stopped:
            yield from _of_callers(view, calls, 1)
        elif ongoing := [one for one in calls if _goes_on(view, one)]:
            yield from _with_running_pods(view, ongoing, calls)


def _with_running_pods(
    view: ClusterView, ongoing: Sequence[FailedCalls], lately: Sequence[FailedCalls]
) -> Iterator[Finding]:
    calls, service = ongoing[0], ongoing[0].service
    if service is None:
        if calls.how == ErrorClass.DNS and lists_services_in(view, calls.ref.namespace):
            summary = f"There is no Service {calls.ref.name} in {calls.ref.namespace}, though {calls.ref} runs"
            facts = {"reason": "Missing", "object": calls.ref.name}
            origin = view.workloads[calls.ref].origin
            yield view.finding(calls.ref, ObjectAnomaly(FindingType.NO_ENDPOINTS, summary, origin, calls.first, facts))
            yield from _of_callers(view, ongoing, 1)
    elif wrong := wrong_port(view, service, ongoing, lately):
        yield wrong
        yield from _of_callers(view, ongoing, 1) if wrong.subject == calls.callee else ()
    elif service.ready and (refused := list(filter(_is_refused_often, ongoing))):
        # Where no Service is known to map the port, the caller may dial the pods on one that they never had.
        heard = listening_ports(view, service)
        may_be_callers = not (service.is_proxied and service.ports) and heard and refused[0].port not in heard
        yield from _of_callers(view, refused, _EITHER_END if may_be_callers else _UNEXPLAINED)


def _is_refused_often(calls: FailedCalls) -> bool:
    return calls.how == ErrorClass.REFUSED and calls.port is not None and len(calls.rows) >= _OFTEN


def _goes_on(view: ClusterView, calls: FailedCalls) -> bool:
    """Calls fail for a moment whenever a pod starts or ends."""
    interval = (calls.last - calls.first) / (len(calls.rows) - 1)
    return view.fired_at - calls.last <= max(_SHIPPING, _MISSED_CALLS * interval)


def _of_callers(view: ClusterView, failed: Sequence[FailedCalls], strength: float) -> Iterator[Finding]:
    for caller, (calls, *_) in group_by(failed, lambda calls: calls.caller).items():
        quote = view.telemetry_view.lines.quote(int(calls.rows[0]))
        summary = f"{caller} cannot reach {calls.ref.name}, and logs {quote} {wording.counted(len(calls.rows), 'time')}"
        summary += f". {state_of(calls.service)}" if calls.service else ""
        check = FindingType.UNANSWERED_CALLS if calls.how == ErrorClass.TIMEOUT else FindingType.REFUSED_CALLS
        logged = line_finding(view.telemetry_view, calls.rows, check, strength, summary)
        yield as_of_callee(logged, check, calls.callee).model_copy(update={"variant": OF_A_SERVICE})
