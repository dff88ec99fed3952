"""What a proxy's metrics say of its backends. It is filed under the backend, and is still only the proxy's word."""

from collections.abc import Sequence

from connectors.core.telemetry.callers_view import AT_CALLERS
from connectors.core.telemetry.identity import Identity
from investigator.analysis.detect.cluster.targets import routes_in
from investigator.analysis.detect.series import Series
from investigator.analysis.detect.view import TelemetryView
from investigator.domain.call_graph import CallGraph
from investigator.domain.finding import Finding, FindingType

_ERRORS_AT_CALLERS = AT_CALLERS["error_ratio"]


def on_the_word_of(proxy: Identity, findings: Sequence[Finding], view: TelemetryView) -> list[Finding]:
    """The failures of its backends that only it measures, and the idleness of those that it no longer reaches."""
    backends = CallGraph(view.edges, routes_in(view)).callees(proxy)
    behind = [found for found in findings if found.subject in backends and not found.normal]
    failures = [found for found in behind if _is_measured_by(proxy, found, view)]
    blamed = {found.subject for found in (*failures, *(found for found in findings if found.measured == proxy))}
    idle = (found for found in behind if found.check == FindingType.SILENT and found.level == 0)
    return [*failures, *(found for found in idle if found.subject in blamed)]


def tells_of_itself(backend: Identity, view: TelemetryView) -> bool:
    """Whether it has any telemetry but a proxy's figures."""
    if not view.service_index.knows(backend):
        return False
    own = view.series_by_service.get(backend, ())
    if not own or not all(_stands_in(series, view) for series in own):
        return True
    number = view.service_index.number(backend)
    return bool(number in view.lines.service or number in view.spans.service)


def _is_measured_by(proxy: Identity, found: Finding, view: TelemetryView) -> bool:
    if found.signal == _ERRORS_AT_CALLERS:
        return all(caller == proxy for caller, callee in view.edges if callee == found.subject)
    measured = view.series_of(found.subject, found.signal) if found.signal in ("error_ratio", "up") else []
    return bool(measured) and all(_stands_in(series, view) for series in measured)


def _stands_in(series: Series, view: TelemetryView) -> bool:
    """A proxy's figures name no instance, and are kept apart where the backend counts its own requests."""
    is_routed = any(series.service.may_be(backend) for _, backend in view.telemetry.cluster.routes)
    return is_routed and not series.instance and not view.series_of(series.service, _ERRORS_AT_CALLERS)
