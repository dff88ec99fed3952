"""Reading exporters' series around an alert."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from connectors.core.errors import SourceError
from connectors.core.masking import Masker
from connectors.core.telemetry.cluster_objects import Condition, Measure, ObjectRef, Provenance, UsageSeries
from connectors.core.telemetry.labels import EXPORTED
from connectors.core.telemetry.queries import Window
from connectors.prometheus.client import Prometheus
from connectors.prometheus.metric_names import NAME_LABEL, by_exact_names, names_matching
from connectors.prometheus.promql import any_of, quoted
from connectors.prometheus.replies import stretches

BACK_OFF_SECONDS = 330  # The kubelet waits up to five minutes between tries, so a state may lapse for as long.
ADDRESSES = ("instance", "target")
_MOST_SERIES = 10_000
# A scrape that does not honour labels moves these aside, and puts the exporter's own in their place.
_CONTESTED = ("namespace", "pod", "container", "node", "service")


@dataclass(frozen=True)
class ExporterSeries:
    labels: Mapping[str, str]
    points: NDArray[np.float64]
    origin: Provenance

    def __getitem__(self, label: str) -> str:
        return self.labels.get(EXPORTED + label) or self.labels.get(label, "")

    @property
    def metric(self) -> str:
        return self["__name__"]

    @property
    def value(self) -> float:
        return float(self.points[-1, 1])

    @property
    def last(self) -> datetime:
        return moment(self.points[-1, 0])

    def ref(self, kind: str, label: str = "") -> ObjectRef:
        return ObjectRef(kind, self[label or kind], "" if kind == "node" else self["namespace"])

    def base_fields(self, kind: str, label: str = "") -> dict[str, Any]:
        return {"ref": self.ref(kind, label), "origin": self.origin}

    def condition(self, reason: str) -> Condition:
        """For a series that has points only while something is wrong. It dates the latest stretch."""
        times = self.points[:, 0]
        step = float(np.diff(times).min()) if len(times) > 1 else 0
        latest = stretches(times, max(BACK_OFF_SECONDS, step * 1.5))[-1]
        return Condition(reason=reason, since=moment(latest[0]))

    def usage(self, ref: ObjectRef, measure: Measure, container: str = "") -> UsageSeries:
        times, values = self.points.T.tolist()
        return UsageSeries(
            ref=ref, origin=self.origin, measure=measure, container=container, times=times, values=values
        )


@dataclass(frozen=True)
class ExporterReader:
    """Each method that asks raises SourceError."""

    prometheus: Prometheus
    window: Window
    step_seconds: int
    fired_at: datetime
    masker: Masker
    cluster: str = ""
    cluster_label: str = "cluster"
    is_labelled: bool = False  # Series that name no cluster may be another's, and are left out.

    def select(self, metrics: str | Sequence[str], *more: str, **patterns: str) -> str:
        """`metrics` is one name, or patterns for several as `names_matching` takes them."""
        # An alert's cluster is often a label that Prometheus adds only on the way out.
        cluster = any_of([self.cluster]) + ("" if self.is_labelled else "|")
        wanted = patterns | ({self.cluster_label: cluster} if self.cluster else {})
        matchers = [*more, *(f'{label}=~"{quoted(pattern)}"' for label, pattern in wanted.items())]
        if isinstance(metrics, str):
            return f"{metrics}{{{','.join(matchers)}}}"
        if self.prometheus.needs_exact_names:
            return by_exact_names((name for pattern in metrics for name in names_matching(pattern)), ",".join(matchers))
        return "{" + ",".join([f'__name__=~"{"|".join(metrics)}"', *matchers]) + "}"

    def objects(self, metrics: str | Sequence[str], *more: str, **patterns: str) -> str:
        """As `select`, for an exporter that reports on other namespaces than its own."""
        if "namespace" not in patterns:
            return self.select(metrics, *more, **patterns)
        moved = {EXPORTED * (label in _CONTESTED) + label: pattern for label, pattern in patterns.items()}
        honoured = self.select(metrics, *more, f'{EXPORTED}namespace=""', **patterns)
        return f"({honoured} or {self.select(metrics, *more, **moved)})"

    def history(self, promql: str, by: Iterable[str] = ()) -> list[ExporterSeries]:
        return self.ask(self._merged(promql, by), self.window, self.step_seconds)

    def present(self, promql: str, by: Iterable[str] = ()) -> list[ExporterSeries]:
        """At the alert, and at the end of the window. A pod may have come or gone between them."""
        end = self.window.end
        step = max(1, int((end - self.fired_at).total_seconds()))
        return self.ask(self._merged(promql, by), Window(start=end - timedelta(seconds=step), end=end), step)

    def ask(self, promql: str, window: Window, step_seconds: int) -> list[ExporterSeries]:
        matrix = self.prometheus.range(promql, window, step_seconds, _MOST_SERIES + 1)
        if matrix.warning or len(matrix.series) > _MOST_SERIES:  # A part would pass for "nothing else is wrong".
            raise SourceError(f"answered only in part: {matrix.warning or f'over {_MOST_SERIES:,} series'}")
        origin = Provenance(source="metrics", query=promql, link=self.prometheus.link(promql, self.window))
        found = (series for series in matrix.series if len(series.points))
        rows = [ExporterSeries(self._masked(series.metric), series.points, origin) for series in found]
        return sorted(rows, key=lambda row: (row.points[-1, 0], sorted(row.labels.items())))

    def _merged(self, promql: str, by: Iterable[str]) -> str:
        """An exporter that is scraped twice, or was restarted, gives each series several times."""
        labels = [name for label in by for name in (label, *[EXPORTED + label] * (label in _CONTESTED))]
        names = ["__name__", *[NAME_LABEL] * self.prometheus.needs_exact_names]
        return f"max by ({', '.join([*names, *labels])}) ({promql})" if labels else promql

    def _masked(self, labels: Mapping[str, str]) -> dict[str, str]:
        """A probed address may hold a password. It is masked as the alert's was, so the two still match."""
        return {name: self.masker.text(value) if name in ADDRESSES else value for name, value in labels.items()}

    def is_current(self, row: ExporterSeries, slack_seconds: float = 0) -> bool:
        return (min(self.fired_at, self.window.end) - row.last).total_seconds() <= self.step_seconds + slack_seconds


def named(refs: Iterable[ObjectRef], label: str) -> dict[str, str]:
    """Patterns that select these objects, and perhaps their namesakes in each other's namespaces."""
    refs = list(refs)
    return {"namespace": any_of(ref.namespace for ref in refs), label: any_of(ref.name for ref in refs)}


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(min(max(float(seconds), 0), 2**33), UTC)
