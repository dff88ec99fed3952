"""The YAML that would place a metric or a backend that discovery could not."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches

from connectors.core.errors import SourceError
from connectors.core.grouping import group_pairs
from connectors.core.masking import Masker
from connectors.core.telemetry.queries import Window
from connectors.core.telemetry.survey import CoverageGap
from connectors.prometheus.client import Prometheus
from connectors.prometheus.fleet import Fleet
from connectors.prometheus.unplaced import UnplacedMetric, find_unplaced
from investigator.domain import wording

_ALIKE = 0.5
_YAML_WORDS = ("null", "true", "false", "yes", "no", "on", "off")


def unplaced_metrics(prometheus: Prometheus, fleet: Fleet, window: Window, masker: Masker) -> Iterator[CoverageGap]:
    try:
        unplaced = find_unplaced(prometheus, fleet, prometheus.metric_names(window), window)
    except SourceError as error:
        problem = f"Metrics with unknown names cannot be found: prometheus {wording.one_line(masker.text(str(error)))}"
        yield CoverageGap(
            problem, "See that it serves /api/v1/label/__name__/values, or describe them in a convention."
        )
        return
    if unplaced.metrics:
        problem = f"No convention reads {'; '.join(masker.text(_described(one)) for one in unplaced.metrics)}"
        fix = (
            "Keep the entries that count requests which the service itself serves, and check `failed`. Save them as "
            "conventions/own.yaml in the folder that `playbooks` names:"
        )
        entries = (line for metric in unplaced.metrics for line in _entry(metric, masker))
        yield CoverageGap(problem, "\n".join([fix, "metrics:", *entries]))
    if unplaced.left_out:
        problem = f"{wording.counted(unplaced.left_out, 'more metric')} may count requests, and went unlisted"
        yield CoverageGap(problem, "Describe those that do in a convention (docs/how-to/conventions.md).")


def unmatched_backends(fleet: Fleet) -> Iterator[CoverageGap]:
    """A backend under another name than its service's is a second suspect for the same fault."""
    routed = {callee for _, callee in fleet.routes} | {caller for caller, _ in fleet.routes}
    spare = sorted({one.name for one in fleet.services if one not in routed and fleet.shows_requests([one])})
    if not (spare and (backends := sorted({backend.name for backend in fleet.unmatched_backends}))):
        return
    likely = (
        (match, backend)
        for backend in backends
        for match in get_close_matches(backend, spare, 1, _ALIKE if spare[1:] or backends[1:] else 0)
    )
    problem = f"A proxy routes to {wording.listed(backends)}, and no service's own metrics have such a name"
    aliases = group_pairs(sorted(likely))
    yield CoverageGap(problem, aliases_fix(aliases) if aliases else "Add each to the `aliases` of its service.")


def aliases_fix(aliases: Mapping[str, Sequence[str]]) -> str:
    lines = [f"  {_in_yaml(name)}: [{', '.join(map(_in_yaml, others))}]" for name, others in aliases.items()]
    return "\n".join(["Keep the lines that are right, and add them to the settings:", "aliases:", *lines])


def _described(metric: UnplacedMetric) -> str:
    statuses = (f", whose {label} is {wording.listed(metric.statuses, 6)}" for label in metric.requests.status)
    return f"{metric.name} of {wording.listed(metric.services)}{''.join(statuses)}"


def _entry(metric: UnplacedMetric, masker: Masker) -> Iterator[str]:
    yield from (f"  - name: {_in_yaml(metric.name)}", "    requests:")
    for field, value in metric.requests.model_dump(exclude_defaults=True).items():
        if isinstance(value, tuple):
            yield f"      {field}: [{', '.join(map(_in_yaml, value))}]"
        else:
            yield f"      {field}: {'null' if value is None else _in_yaml(masker.text(value))}"


def _in_yaml(name: str) -> str:
    is_plain = re.fullmatch(r"[^\W\d][\w.-]*", name) and name.lower() not in _YAML_WORDS
    return name if is_plain else json.dumps(name, ensure_ascii=False)
