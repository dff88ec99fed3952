"""Is the suspect short of CPU or memory, or down? For one that turned up after the metrics were gathered."""

from collections.abc import Iterator

from connectors.core.telemetry.queries import MetricQuery
from investigator.analysis.detect.blackout import find_blackout, without_blackout_effects
from investigator.analysis.detect.metrics import detect_metrics
from investigator.analysis.gather.plan import metric_query
from investigator.analysis.probes.probe import Probe, ProbeData, ProbeTarget
from investigator.domain.finding import Finding

_SIGNALS = ("cpu_cores", "memory_bytes", "restarts", "up")


def _queries(target: ProbeTarget) -> Iterator[MetricQuery]:
    if not any(finding.source == "metrics" for finding in (*target.suspect.normal, *target.suspect.findings)):
        for signal in _SIGNALS:
            yield metric_query(target.problem, signal, [target.service], target.problem.window)


def _interpret(data: ProbeData) -> list[Finding]:
    return without_blackout_effects(list(detect_metrics(data.found)), find_blackout(data.gathered))


RESOURCES = Probe("resources", "metrics", _queries, _interpret)
