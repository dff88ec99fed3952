"""Services whose only telemetry is from another cluster or environment than the alerts'."""

from collections.abc import Iterator

from connectors.core.identity import Identity
from connectors.core.tables import Source
from investigator.detect.roster import identities_in
from investigator.detect.scene import Scene
from investigator.domain import wording
from investigator.domain.call_graph import CallGraph
from investigator.domain.coverage import TELLING_LOSS, BlindSpot
from investigator.domain.environment import environment_names
from investigator.domain.location import place_names

_LEFT_OUT_SHARE = TELLING_LOSS / 5  # Most such services do not run in the alerts' environment at all.


def callees_seen_elsewhere(scene: Scene) -> Iterator[BlindSpot]:
    """A namesake with telemetry shows that it is a service, and no store or third party."""
    roster = scene.roster
    graph = CallGraph(scene.edges)
    alerting = [service for subject in scene.problem.subjects for service in roster.meanings(subject)]
    for callee in sorted({callee for service in alerting for callee in graph.reached_from(service)}):
        if not roster.knows(callee) and roster.knows(name := Identity(callee.name)):
            seen = place_names(roster.meanings(name))
            reason = f"{name} is named in a call, and has telemetry only in {seen}"
            yield BlindSpot(source="calls", service=callee, share=1, reason=reason)


def other_environments(scene: Scene) -> Iterator[BlindSpot]:
    """Leaving out another environment's telemetry loses nothing, unless a service has no other."""
    nouns: dict[Source, str] = {"traces": "spans", "logs": "log lines"}
    for source, noun in nouns.items():
        left_out = [part for part in scene.left_out if part.source == source]
        kept = {service.name for service in identities_in(scene.telemetry.table(source))} if left_out else set()
        if lost := [part for part in left_out if part.service.name not in kept]:
            services = wording.listed(sorted({part.service.name for part in lost}))
            where = environment_names(part.environment for part in lost)
            reason = f"the only {noun} of {services} are from {where}, which is not the alert's, and were left out"
            yield BlindSpot(source=source, share=_LEFT_OUT_SHARE, reason=reason)
