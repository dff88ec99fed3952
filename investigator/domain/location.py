"""Where a service runs, as far as one incident goes."""

from collections.abc import Iterable
from dataclasses import dataclass

from connectors.core.changes import Change
from connectors.core.identity import Identity
from investigator.domain import wording


@dataclass(frozen=True)
class Location:
    """The telemetry may leave out a namespace or a cluster that the alerts give, and one name may run in several."""

    candidates: tuple[Identity, ...]  # The service in each place that may be meant.
    # False if it is outside the alerts' clusters and namespaces, and no measured call leads there.
    belongs_to_alerts: bool = True
    doubt: str | None = None  # Why it is not sure which place the alerts mean, as a clause.

    def has(self, change: Change) -> bool:
        return any(map(change.subject.may_be, self.candidates))

    @property
    def clusters(self) -> list[str]:
        return sorted({candidate.cluster for candidate in self.candidates} - {""})

    def is_unconfirmed(self, change: Change) -> bool:
        """Whether it was read from a Kubernetes API that may be another cluster's."""
        return change.is_from_kubernetes and not change.cluster and bool(self.clusters)


def place_name(service: Identity) -> str:
    parts = (("namespace", service.namespace), ("cluster", service.cluster))
    return " of ".join(f"{part} {wording.one_line(name, 60)}" for part, name in parts if name)


def place_names(services: Iterable[Identity]) -> str:
    return wording.listed(sorted(set(map(place_name, services)) - {""}), 3)


def unnamed_api(clusters: Iterable[str]) -> str:
    names = " or ".join(wording.one_line(name, 60) for name in list(clusters)[:3])
    return f"nothing shows that the Kubernetes API is that of cluster {names} (kubernetes.cluster is not set)"
