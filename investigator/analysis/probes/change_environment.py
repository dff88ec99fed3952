"""Whether a change was made in the alerts' environment, where they, the change or the telemetry name one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from connectors.core.telemetry.changes import Change
from connectors.core.telemetry.identity import Identity
from investigator.domain.environment import Environment, environment_names, same_environment
from investigator.domain.location import EnvironmentDoubt, place_names


@dataclass(frozen=True)
class EnvironmentCheck:
    """For the changes to one service."""

    service: Identity
    alerted: Collection[Environment]
    alerts_name_a_place: bool
    measured: Collection[str]  # The environments that the service's own telemetry names.
    changes: Sequence[Change]

    def doubt(self, change: Change) -> EnvironmentDoubt | None:
        made = self._made_in(change)
        matches = [alerted.matches(made) for alerted in self.alerted]
        where, alerts = _described([made]), _described(self.alerted)
        if matches and all(match is False for match in matches):
            # `prod` and `main` may be two tools' words for one environment.
            is_clear = len({side.has_tier for side in (made, *self.alerted) if side.name}) == 1
            reason = f"it was made in {where}, and the alert is from {alerts}"
            return EnvironmentDoubt("elsewhere" if is_clear else "unlikely", reason)
        unmatched = [
            alerted
            for alerted, match in zip(self.alerted, matches, strict=True)
            if not match and not (match is None and self._is_implied(change, made, alerted))
        ]
        if not unmatched:
            return self._ambiguity(made)
        if any(matches):
            return EnvironmentDoubt("unsure", f"the alerts are from {alerts}, and it may concern only {where}")
        reason = (
            f"it was made in {where or 'a place with no name'}, and nothing shows that this is the alert's {alerts}"
            if alerts
            else f"it was made in {where}, and the alert names no environment"
        )
        # What names no environment is far more often production than staging.
        is_unlikely = any(environment.is_below_production for environment in (made, *unmatched))
        return EnvironmentDoubt("unlikely" if is_unlikely else "unsure", reason)

    def _made_in(self, change: Change) -> Environment:
        """Telemetry says nothing of a Kubernetes API's environment, unless it names that API's cluster."""
        is_measured = not change.is_from_kubernetes or change.cluster == self.service.cluster != ""
        own = Environment(change.environment, *change.subject.place)
        if own.name or not is_measured or len(self.measured) != 1:
            return own
        measured = Environment(min(self.measured), *self.service.place)
        return own if measured.matches(own) is False else Environment(measured.name, own.cluster, own.namespace)

    def _is_implied(self, change: Change, made: Environment, alerted: Environment) -> bool:
        """A posted change that adds nothing to what the alerts and the telemetry say is taken to be in their place."""
        if made.name and not change.environment:  # Only the telemetry names one, and nothing speaks against it.
            return not (made.is_below_production and self.alerts_name_a_place)
        if change.is_from_kubernetes:
            return False
        places = zip(change.subject.place, self.service.place, (alerted.cluster, alerted.namespace), strict=True)
        known = [own in others for own, *others in places if own]
        if not made.name:
            return all(known)
        return made.is_production and (not self.alerts_name_a_place or any(known))

    def _ambiguity(self, made: Environment) -> EnvironmentDoubt | None:
        """Where the service has several environments that the alerts may mean."""
        is_placed = made.cluster and all(alerted.cluster == made.cluster for alerted in self.alerted)
        names = {*self.measured, *(change.environment for change in self.changes)} - {""}
        meant = [name for name in names if any(own.matches(Environment(name)) is not False for own in self.alerted)]
        if is_placed or all(same_environment(one, other) for one in meant for other in meant):
            return None
        runs = f"{self.service.name} runs in {environment_names(meant)}"
        return EnvironmentDoubt("unsure", f"{runs}, and the alert does not say which")


def _described(environments: Collection[Environment]) -> str:
    unnamed = (Identity("", place.namespace, place.cluster) for place in environments if not place.name)
    return " and ".join(filter(None, (environment_names(named.name for named in environments), place_names(unnamed))))
