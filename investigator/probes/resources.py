"""Is the suspect short of CPU or memory, or down? For one that turned up after the metrics were gathered."""

from collections.abc import Iterator

from connectors.core.queries import MetricQuery
from investigator.detect.blackout import find_blackout, without_its_echoes
from investigator.detect.metrics import detect_metrics
from investigator.domain.finding import Finding
from investigator.gather.plan import metric_query
from investigator.probes.probe import Answer, Probe, Target

_SIGNALS = ("cpu_cores", "memory_bytes", "restarts", "up")


def _queries(target: Target) -> Iterator[MetricQuery]:
    findings = (*target.suspect.normal, *(clue.finding for clue in target.suspect.clues))
    if not any(finding.source == "metrics" for finding in findings):
        for signal in _SIGNALS:
            yield metric_query(target.problem, signal, [target.service], target.problem.window)


def _interpret(answer: Answer) -> list[Finding]:
    return without_its_echoes(list(detect_metrics(answer.found)), find_blackout(answer.gathered))


RESOURCES = Probe("resources", "metrics", _queries, _interpret)
