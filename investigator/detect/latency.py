"""Where requests spend more time than they used to: in a service, in its database, or at a third party."""

from collections.abc import Iterator

import numpy as np

from connectors.core.tables import attribute
from investigator.detect.calls import store_of
from investigator.detect.samples import Samples, samples_by_key
from investigator.detect.scene import Scene
from investigator.detect.self_time import self_seconds
from investigator.detect.slowdown import find_slowdown, steady
from investigator.detect.spans import NONE, numbered
from investigator.domain import wording
from investigator.domain.finding import Check, Finding


def detect_latency(scene: Scene) -> Iterator[Finding]:
    yield from _served(scene)
    yield from _own_time(scene)
    yield from _database_time(scene)
    yield from _untraced_callees(scene)


def _served(scene: Scene) -> Iterator[Finding]:
    spans = scene.spans
    for samples in samples_by_key(spans, spans.entry, spans.operation, spans.seconds):
        if slowdown := find_slowdown(samples, scene.clock):
            service = scene.roster[spans.service[samples.row[0]]]
            yield slowdown.finding(Check.LATENCY, service, f"{service} answers {_name(samples)} in {slowdown}")


def _own_time(scene: Scene) -> Iterator[Finding]:
    """Self time sets a cause apart from a caller that only waits."""
    spans = scene.spans
    own = ~scene.calls.is_call & ~scene.calls.database
    seconds = self_seconds(spans, waiting=~own)
    slowed = set()
    for samples in samples_by_key(spans, own, spans.operation, seconds):
        if slowdown := find_slowdown(samples, scene.clock):
            service = scene.roster[spans.service[samples.row[0]]]
            slowed.add(service)
            found = slowdown.finding(
                Check.OWN_TIME, service, f"{service}'s own work in {_name(samples)} takes {slowdown}"
            )
            yield found.model_copy(update={"instance": samples.lone_instance(slowdown.rise, slowdown.hits)})
    for samples in samples_by_key(spans, own, spans.service, seconds):
        service = scene.roster[samples.key]
        if service not in slowed and (comparison := steady(samples, scene.clock)):
            yield _normal(Check.OWN_TIME, scene, samples, f"{service}'s own time in a span is normal: {comparison}")


def _database_time(scene: Scene) -> Iterator[Finding]:
    spans = scene.spans
    slowed = set()
    for samples in samples_by_key(spans, scene.calls.database, spans.operation, spans.seconds):
        if slowdown := find_slowdown(samples, scene.clock):
            service = scene.roster[spans.service[samples.row[0]]]
            slowed.add(service)
            summary = f"{service}'s database call {_name(samples)} takes {slowdown}"
            slowest = int(samples.row[samples.mean.argmax()])
            statement = spans.details([slowest], "attributes").select(attribute("db.query.text", "db.statement")).item()
            found = slowdown.finding(Check.DATABASE_TIME, service, summary)
            yield found.model_copy(update={"detail": statement, "facts": store_of(spans, slowest)})
    for samples in samples_by_key(spans, scene.calls.database, spans.service, spans.seconds):
        service = scene.roster[samples.key]
        if service not in slowed and (comparison := steady(samples, scene.clock)):
            yield _normal(Check.DATABASE_TIME, scene, samples, f"{service}'s database calls are normal: {comparison}")


def _untraced_callees(scene: Scene) -> Iterator[Finding]:
    """A callee that sends no spans, or no longer does, is seen only through the calls made to it."""
    spans, calls = scene.spans, scene.calls
    untraced = (calls.callee != NONE) & (
        ~np.isin(calls.callee, spans.service) | np.isin(calls.callee, [*scene.vanished])
    )
    if not untraced.any():
        return
    for samples in samples_by_key(spans, untraced, numbered(spans.operation, calls.callee), spans.seconds):
        caller, callee = scene.roster[spans.service[samples.row[0]]], scene.roster[calls.callee[samples.row[0]]]
        if slowdown := find_slowdown(samples, scene.clock):
            check = Check.LATENCY if scene.roster.knows(callee) else Check.THIRD_PARTY_TIME
            found = slowdown.finding(check, callee, f"{callee} answers {caller} in {slowdown}")
            yield found.model_copy(update={"peer": caller})
        elif not scene.roster.knows(callee) and (comparison := steady(samples, scene.clock)):
            summary = f"Calls from {caller} to {callee} take as long as before, network included: {comparison}"
            yield Finding(
                check=Check.THIRD_PARTY_TIME,
                subject=callee,
                strength=0,
                summary=summary,
                source="traces",
                selection=f"calls to {callee}",
                peer=caller,
            )


def _name(samples: Samples) -> str:
    return wording.one_line(samples.spans.name(samples.row[0]), 80)


def _normal(check: Check, scene: Scene, samples: Samples, summary: str) -> Finding:
    service = scene.roster[samples.key]
    return Finding(
        check=check,
        subject=service,
        strength=0,
        summary=summary,
        source="traces",
        selection=f"spans of {service}",
        requests=samples.count_around(scene.clock),
    )
