"""The environments that spans and log lines name, and leaving out those that are not the alerts'."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import IDENTITY_COLUMNS, Source, Telemetry, resource_attribute
from investigator.analysis.detect.service_index import ServiceIndex
from investigator.domain.environment import Environment
from investigator.domain.problem import Problem

_KEYS = ("deployment.environment.name", "deployment.environment", "environment", "env")
_ORIGIN = (*IDENTITY_COLUMNS, "resource")


@dataclass(frozen=True, order=True)
class LeftOut:
    source: Source
    service: Identity
    environment: str


def environments_of(resources: pl.Series) -> pl.Series:
    """That of each row, from its resource. Empty where it names none."""
    return resource_attribute(resources, *_KEYS).fill_null("")


def environments_by_service(
    telemetry: Telemetry, service_index: ServiceIndex, problem: Problem
) -> dict[Identity, set[str]]:
    """Without such as `default` or `none`, which an agent fills in and no alert or change uses."""
    used = {subject.environment for subject in problem.about} | {change.environment for change in telemetry.changes}
    found: dict[Identity, set[str]] = defaultdict(set)
    for table in (telemetry.traces, telemetry.logs):
        for service, _, environment in _origins(table):
            if environment.has_tier or environment.name in used:
                found[service_index.resolve(service)].add(environment.name)
    return dict(found)


def in_alerts_environment(
    telemetry: Telemetry, problem: Problem, earlier: Sequence[LeftOut] = ()
) -> tuple[Telemetry, list[LeftOut]]:
    """A trace that crosses from the alerts' environment into another is a measured call, and stays whole."""
    alerted = {Environment(subject.environment, *subject.place) for subject in problem.about}
    if not alerted or Environment() in alerted:
        return telemetry, []
    tables: list[tuple[Source, pl.DataFrame]] = [
        ("traces", telemetry.traces),
        ("traces", telemetry.dropped_spans),
        ("logs", telemetry.logs),
    ]
    origins = [origin for _, table in tables for origin in _origins(table)]
    seen = {environment for _, _, environment in origins}
    # Where some telemetry uses the alerts' own word for their environment, any other word means another one.
    shares_words = all(own.name and any(map(own.matches, seen)) for own in alerted)
    known = {part.environment for part in earlier}  # A sample of failing traces may hold no others.
    others = {
        environment
        for environment in seen
        if all(own.matches(environment) is False for own in alerted)
        if shares_words or environment.name in known or all(own.contradicts(environment) for own in alerted)
    }
    if not others:
        return telemetry, []
    foreign = pl.col("resource").is_in([resource for _, resource, environment in origins if environment in others])
    named = pl.col("resource").is_in([resource for _, resource, _ in origins])
    crossing = pl.col("trace_id").is_in(telemetry.traces.filter(named & ~foreign)["trace_id"].unique().implode())
    unwanted = (foreign & ~crossing.fill_null(False)).fill_null(False)
    left_out = {
        LeftOut(source, service, environment.name)
        for source, table in tables
        for service, _, environment in _origins(table.filter(unwanted))
    }
    traces, dropped_spans, logs = (table.filter(~unwanted) for _, table in tables)
    return replace(telemetry, traces=traces, dropped_spans=dropped_spans, logs=logs), sorted(left_out)


def _origins(table: pl.DataFrame) -> Iterator[tuple[Identity, str, Environment]]:
    """Each resource that names an environment, with its service."""
    if not any(key in resource for resource in table["resource"].drop_nulls().unique() for key in _KEYS):
        return
    origins = table.select(_ORIGIN).unique()
    for (*identity, resource), name in zip(origins.rows(), environments_of(origins["resource"]), strict=True):
        if name:
            service = Identity(*identity)
            yield service, resource, Environment(name, *service.place)
