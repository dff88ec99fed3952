"""Which cluster's state to read, and from which sources. Another cluster's has the same names, and other problems."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from connectors.core.masking import Masker
from connectors.core.telemetry.aliases import Aliases
from connectors.prometheus.cluster.reader import ExporterReader
from connectors.prometheus.fleet import Fleet
from investigator.analysis.gather.cluster import ClusterSurvey
from investigator.analysis.gather.cluster_plan import ApiPlan, ExporterPlan
from investigator.analysis.gather.source_cluster import SourceCluster
from investigator.domain import wording
from investigator.domain.location import unnamed_api
from investigator.domain.report import Gap
from investigator.domain.subject import Subject

if TYPE_CHECKING:  # The client takes long to import.
    from connectors.kubernetes.state import ClusterApi


@dataclass
class ClusterChoice:
    source: SourceCluster
    about: Sequence[Subject]
    fleet: Fleet  # A survey takes out of it what may be another cluster's.
    api_cluster: str  # `kubernetes.cluster`, whether or not the API may be asked now.
    aliases: Aliases
    masker: Masker
    _gaps: list[Gap] = field(default_factory=list)

    def survey(self, api: "ClusterApi | None", reader: ExporterReader | None) -> ClusterSurvey:
        if api is None and reader is None:
            return ClusterSurvey(None, None, self.aliases, self.masker)
        alerted = list(dict.fromkeys(filter(None, (subject.located.cluster for subject in self.about))))
        clusters = alerted or self._measured_clusters()
        if self.api_cluster in clusters or not clusters:
            name = self.api_cluster
        elif alerted or len(clusters) == 1:
            name = clusters[0]
        else:
            self._missing(f"the alert does not say which of the clusters {_listed(clusters)} it is about")
            return ClusterSurvey(None, None, self.aliases, self.masker, gaps=self._gaps)
        if others := [cluster for cluster in clusters if cluster != name]:
            self._missing(f"only cluster {_listed([name])} was read, and not {_listed(others)}")
        api_plan = ApiPlan(api) if api and self._is_the_api_of(name, api, bool(alerted)) else None
        if reader and clusters:
            reader = replace(reader, cluster=name, cluster_label=self.fleet.cluster_label)
            reader = self._only_of(name, reader) if alerted else reader
            if reader.is_labelled or alerted[1:]:
                self.fleet = self.fleet.without_unlabelled_state()
        exporters = ExporterPlan(reader) if reader else None
        return ClusterSurvey(api_plan, exporters, self.aliases, self.masker, name, self._gaps)

    def _measured_clusters(self) -> list[str]:
        subjects = [subject.service for subject in self.about if subject.service]
        return sorted({service.cluster for service in self.fleet.matching(subjects)} - {""}) if subjects else []

    def _is_the_api_of(self, name: str, api: "ClusterApi", is_alerted: bool) -> bool:
        if self.api_cluster == name:
            return True
        if self.api_cluster:
            self._missing(f"the API is that of cluster {_listed([self.api_cluster])}, and not {_listed([name])}")
            return False
        if not is_alerted or self._has_an_alerts_pod(name, ApiPlan(api), None):
            return True
        self._missing(f"{unnamed_api([name])}, so its state was not read, and no change in it is blamed")
        return False

    def _only_of(self, name: str, reader: ExporterReader) -> ExporterReader:
        """Series with no cluster label are those of the Prometheus's own cluster, which may not be the alert's."""
        own = self.source.name
        if self.source.is_of(name) or (not own and self._has_an_alerts_pod(name, None, ExporterPlan(reader))):
            return reader
        if not any(service.cluster == name for service in self.fleet.services):
            reason = (
                f"they are those of {_listed([own])}" if own else "neither Prometheus nor kubernetes.cluster names it"
            )
            self._missing(f"exporters' series with no cluster label were not read for {_listed([name])}: {reason}")
        return replace(reader, is_labelled=True)

    def _has_an_alerts_pod(self, name: str, api: ApiPlan | None, exporters: ExporterPlan | None) -> bool:
        return ClusterSurvey(api, exporters, self.aliases, self.masker, name).has_a_pod_of(self.about)

    def _missing(self, reason: str) -> None:
        self._gaps.append(Gap(source="kubernetes", reason=reason))


def _listed(clusters: Sequence[str]) -> str:
    return wording.listed([wording.one_line(cluster, 60) for cluster in clusters], 3)
