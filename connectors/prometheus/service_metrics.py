"""The metrics from which one service's signals can be read, and those that only seem to be its own."""

from dataclasses import dataclass, replace
from functools import cache

from connectors.core.telemetry.callers_view import AT_CALLERS
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.labels import ADDRESS_LABELS, NamingLabels
from connectors.prometheus.conventions import MetricConvention, SignalQuery
from connectors.prometheus.discovery import DiscoveredMetric

_OF_THE_PROCESS = "prometheus-process"  # The name of a convention.


@dataclass(frozen=True)
class ServiceMetric:
    """A service's metric under one convention, and the label by which to select it."""

    service: Identity
    convention: MetricConvention
    label: str
    found: DiscoveredMetric

    @property
    def scraped_elsewhere(self) -> bool:
        """Whether its pod is a collector's or a caller's by the nature of the convention."""
        naming = self.convention.labels
        keeps_namespace = naming.own_namespace or naming.address
        return "pod" in self.found.labels and "pod" not in naming.instance and not keeps_namespace

    def recipes(self, signal: str) -> list[SignalQuery]:
        recipes = self.convention.recipes_for(self.found.metric, self.found.status)
        return [recipe for recipe in recipes if recipe.signal == signal]

    def complements(self, other: "ServiceMetric") -> bool:
        """Whether the two count different requests from the same place, as an old and a new SDK do in a rollout."""
        if self.convention.fallback or other.convention.fallback:
            return self.convention is other.convention
        same_job = self.found.labels.get("job") == other.found.labels.get("job")
        return self.convention is other.convention or (same_job and self.convention.labels == other.convention.labels)


Signals = dict[str, list[tuple[int, ServiceMetric]]]  # The number is the place of the convention.


def set_exporters_own_apart(signals: Signals) -> None:
    """An exporter's job is often named after its target. Its CPU, memory, restarts and `up` are not the target's."""
    exported = [item for own in signals.values() for item in own if item[1].convention.labels.exporter]
    if not exported:
        return
    jobs = {metric.found.labels.get("job") for _, metric in exported}
    # One job may scrape both an application and the exporter beside it.
    served = (metric for _, metric in signals.get("request_rate", ()) if not metric.convention.labels.exporter)
    jobs -= {metric.found.labels.get("job") for metric in served}
    for signal, own in list(signals.items()):
        own[:] = (
            (place, metric)
            for place, metric in own
            if metric.convention.name != _OF_THE_PROCESS or metric.found.labels.get("job") not in jobs
        )
        if not own:
            del signals[signal]
    # `up` has the labels of the scrape, but not the address that the exporter adds to its series.
    alone = (item for item in exported if item[1].found.labels.get("job") in jobs)
    if scraped := [item for item in alone if item[1].label not in ADDRESS_LABELS]:
        place, first = min(scraped, key=lambda item: item[0])
        of_the_scrape = _of_the_scrape(first.convention.labels)
        targets = {str(one.found.labels): one for _, one in scraped if one.convention is first.convention}
        signals["exporter_up"] = [
            (place, replace(one, convention=of_the_scrape, found=replace(one.found, metric="up")))
            for one in targets.values()
        ]


@cache
def _of_the_scrape(labels: NamingLabels) -> MetricConvention:
    return MetricConvention(name="exporter", labels=labels, signals={"exporter_up": "min by ($by) (up{$selector})"})


def drop_needless_callers_view(signals: Signals) -> None:
    """It adds to a service's own errors, and nothing to its latency or to a proxy's figures that stand in for it."""
    stands_in = [metric.convention.labels.address for _, metric in signals.get("error_ratio", ())]
    for signal, at_callers in AT_CALLERS.items():
        if (stands_in and all(stands_in)) or (signal == "latency_mean" and signal in signals):
            signals.pop(at_callers, None)
