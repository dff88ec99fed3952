"""Services whose only telemetry is from another cluster or environment than the alerts'."""

from collections.abc import Iterator

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import Source
from investigator.analysis.detect.service_index import identities_in
from investigator.analysis.detect.view import TelemetryView
from investigator.domain import wording
from investigator.domain.call_graph import CallGraph
from investigator.domain.coverage import TELLING_LOSS, BlindSpot
from investigator.domain.environment import environment_names
from investigator.domain.location import place_names

_LEFT_OUT_SHARE = TELLING_LOSS / 5  # Most such services do not run in the alerts' environment at all.


def callees_seen_elsewhere(view: TelemetryView) -> Iterator[BlindSpot]:
    """A namesake with telemetry shows that it is a service, and no store or third party."""
    service_index = view.service_index
    graph = CallGraph(view.edges)
    alerting = [service for subject in view.problem.subjects for service in service_index.meanings(subject)]
    for callee in sorted({callee for service in alerting for callee in graph.reached_from(service)}):
        if not service_index.knows(callee) and service_index.knows(name := Identity(callee.name)):
            seen = place_names(service_index.meanings(name))
            reason = f"{name} is named in a call, and has telemetry only in {seen}"
            yield BlindSpot(source="calls", service=callee, share=1, reason=reason)


def other_environments(view: TelemetryView) -> Iterator[BlindSpot]:
    """Leaving out another environment's telemetry loses nothing, unless a service has no other."""
    nouns: dict[Source, str] = {"traces": "spans", "logs": "log lines"}
    for source, noun in nouns.items():
        left_out = [part for part in view.left_out if part.source == source]
        kept = {service.name for service in identities_in(view.telemetry.table(source))} if left_out else set()
        if lost := [part for part in left_out if part.service.name not in kept]:
            services = wording.listed(sorted({part.service.name for part in lost}))
            where = environment_names(part.environment for part in lost)
            reason = f"the only {noun} of {services} are from {where}, which is not the alert's, and were left out"
            yield BlindSpot(source=source, share=_LEFT_OUT_SHARE, reason=reason)
