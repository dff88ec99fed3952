"""Where a service runs, as far as one incident goes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from connectors.core.telemetry.changes import Change
from connectors.core.telemetry.identity import Identity
from investigator.domain import wording

# A change that is `elsewhere` is unrelated, an `unlikely` one is not blamed, and an `unsure` one is not offered.
Degree = Literal["elsewhere", "unlikely", "unsure"]


class EnvironmentDoubt(NamedTuple):
    """Why a change is not known to have been made in the alerts' environment."""

    degree: Degree
    reason: str  # A clause.


@dataclass(frozen=True)
class Location:
    """The telemetry may leave out a namespace or a cluster that the alerts give, and one name may run in several."""

    candidates: tuple[Identity, ...]  # The service in each place that may be meant.
    # False if it is outside the alerts' clusters and namespaces, and no measured call leads there.
    belongs_to_alerts: bool = True
    doubt: str | None = None  # Why it is not sure which place the alerts mean, as a clause.
    environments: tuple[str, ...] = ()  # Those that the alerts name.
    environment_doubts: Mapping[Change, EnvironmentDoubt] = field(default_factory=dict, hash=False)

    def has(self, change: Change) -> bool:
        return any(map(change.subject.may_be, self.candidates)) and not self.why(change, "elsewhere")

    def why(self, change: Change, degree: Degree) -> str | None:
        """The doubt about the change's environment, if it is of this degree."""
        doubt = self.environment_doubts.get(change)
        return doubt.reason if doubt and doubt.degree == degree else None

    @property
    def clusters(self) -> list[str]:
        return sorted({candidate.cluster for candidate in self.candidates} - {""})

    def why_unconfirmed(self, change: Change) -> str | None:
        """For one from a Kubernetes API that may be another cluster's, or that is likely of another environment."""
        if change.is_from_kubernetes and not change.cluster and self.clusters:
            return unnamed_api(self.clusters)
        return self.why(change, "unlikely")


def place_name(service: Identity) -> str:
    parts = (("namespace", service.namespace), ("cluster", service.cluster))
    return " of ".join(f"{part} {wording.one_line(name, 60)}" for part, name in parts if name)


def place_names(services: Iterable[Identity]) -> str:
    return wording.listed(sorted(set(map(place_name, services)) - {""}), 3)


def unnamed_api(clusters: Iterable[str]) -> str:
    names = " or ".join(wording.one_line(name, 60) for name in list(clusters)[:3])
    return f"nothing shows that the Kubernetes API is that of cluster {names} (kubernetes.cluster is not set)"
