"""How one bad request differs from one good one."""

from collections.abc import Iterator

import msgspec

from connectors.core.grouping import group_by
from investigator.analysis.detect.failures import error_of
from investigator.domain import wording
from investigator.engine.tools.requests import TracedRequests

_MOST_DIFFERENCES = 6
_NOTABLE = 0.1  # Of the larger of the two requests' durations.


def differences(traced: TracedRequests, bad: int, good: int) -> list[str]:
    return [*list(_steps(traced, bad, good))[:_MOST_DIFFERENCES], *list(_values(traced, bad, good))[:_MOST_DIFFERENCES]]


def attributes_of(traced: TracedRequests, row: int) -> dict[str, str]:
    """A span's own, with its instance and version."""
    spans = traced.spans
    version = msgspec.json.decode(spans.value("resource", row) or "{}").get("service.version")
    own = msgspec.json.decode(spans.value("attributes", row) or "{}")
    values = {"service.version": version, "instance": spans.value("instance", row), **own}
    return {wording.one_line(key, 50): wording.one_line(str(value), 120) for key, value in values.items() if value}


def _steps(traced: TracedRequests, bad: int, good: int) -> Iterator[str]:
    spans = traced.spans
    here, there = (group_by(traced.descendants(row), spans.label) for row in (bad, good))
    for name in dict.fromkeys([*here, *there]):
        now, then = (float(spans.seconds[steps[name]].sum()) for steps in (here, there))
        if failed := [row for row in here[name] if spans.failed[row]]:
            yield f"{name} fails: {error_of(spans, failed[-1])[0] or 'with no message'}"
        elif len(here[name]) != len(there[name]):
            yield f"{name} runs {wording.counted(len(here[name]), 'time')}, against {len(there[name])}"
        elif abs(now - then) > _NOTABLE * max(spans.seconds[bad], spans.seconds[good]):
            yield f"{name} takes {wording.duration(now)}, against {wording.duration(then)}"


def _values(traced: TracedRequests, bad: int, good: int) -> Iterator[str]:
    here, there = attributes_of(traced, bad), attributes_of(traced, good)
    for key in dict.fromkeys([*here, *there]):
        if here.get(key) != there.get(key):
            yield f"{key} is {here.get(key, 'absent')}, against {there.get(key, 'absent')}"
