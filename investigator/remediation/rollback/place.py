"""Whether a rollback would act where the incident is. The settings and the alerts may have changed since its report."""

from collections.abc import Sequence

from connectors.core.telemetry.identity import Identity
from investigator.domain import wording
from investigator.domain.alert import Alert, in_focus
from investigator.domain.location import place_names, unnamed_api
from investigator.domain.report import Action, Cause


def wrong_place(action: Action, causes: Sequence[Cause], alerts: Sequence[Alert], api_cluster: str) -> str | None:
    """Why not, or None. `api_cluster` is `kubernetes.cluster`."""
    if action.doubt:
        return action.doubt
    target = action.target
    caused_in = {cause.cluster or "" for cause in causes if cause.service == action.service}
    clusters = {cluster} if (cluster := (target and target.cluster) or action.cluster) else caused_in
    if clusters and clusters.isdisjoint(("", api_cluster)):
        return _other_cluster("the change was made in", clusters, api_cluster)
    if target is None:
        return None
    places = {alert.about().place for alert in in_focus(alerts)}
    judged = {cluster for cluster, _ in target.alert_places}
    if others := {cluster for cluster, _ in places} - {"", api_cluster} - judged:
        return _other_cluster("an alert is from", others, api_cluster)
    places = {alert.about().place for alert in alerts}
    if places.isdisjoint(target.alert_places) and not any(name in ("", target.namespace) for _, name in places):
        alerted = place_names(Identity("", namespace) for _, namespace in places)
        return f"no measured call is known to lead from {alerted} to namespace {target.namespace}"
    return None


def _other_cluster(what: str, clusters: set[str], api_cluster: str) -> str:
    if not api_cluster:
        return unnamed_api(sorted(clusters))
    names = wording.listed([wording.one_line(cluster, 60) for cluster in sorted(clusters)], 3)
    return f"{what} cluster {names}, and the service acts on cluster {api_cluster}"
