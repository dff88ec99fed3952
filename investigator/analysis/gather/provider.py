"""Where an investigation gets its telemetry. Every later stage is the same for live sources and for recordings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import polars as pl

from connectors.core.telemetry.aliases import Aliases
from connectors.core.telemetry.inspections import InspectionResult
from connectors.core.telemetry.queries import Query, QueryResult
from connectors.core.telemetry.tables import SOURCES, Source, Telemetry, empty_table
from investigator.domain.alert import Alert
from investigator.domain.impact_graph import ScreenedFleet
from investigator.domain.manifest import ProbeCapabilities, ProbeRecord, ProbeRequest, QueryRecord
from investigator.domain.policy import Policy, Priors
from investigator.domain.problem import Problem
from investigator.domain.report import Gap

# Queries overlap, so the same row may come twice.
_ROW_KEYS: dict[Source, list[str] | None] = {"metrics": None, "traces": ["trace_id", "span_id"], "logs": None}


@dataclass(frozen=True)
class Gathered:
    telemetry: Telemetry
    queries: tuple[QueryRecord, ...]
    gaps: tuple[Gap, ...]
    reach: ProbeCapabilities = field(default_factory=ProbeCapabilities)
    beyond: ScreenedFleet = field(default_factory=ScreenedFleet)
    probes_left_out: frozenset[str] = frozenset()

    @property
    def askable(self) -> set[Source]:
        """The sources worth a follow-up. One that is struggling is left alone."""
        failed = {record.query.source for record in self.queries if record.status == "failed"}
        return {source for source in SOURCES if not self.telemetry.table(source).is_empty()} - failed


@dataclass(frozen=True)
class Probed:
    record: ProbeRecord
    telemetry: Telemetry

    @classmethod
    def of(
        cls, request: ProbeRequest, results: Sequence[QueryResult], inspected: InspectionResult | None = None
    ) -> "Probed":
        answers = list(zip(request.queries, results, strict=True))
        records = tuple(QueryRecord.of(query, result) for query, result in answers)
        named = request.model_dump(include={"name", "variant"})
        return cls(ProbeRecord(**named, subject=request.subject, queries=records, inspected=inspected), merge(answers))


class TelemetryProvider(Protocol):
    policy: Policy
    priors: Priors
    aliases: Aliases  # Known once the problem is defined.

    def define(self, alerts: Sequence[Alert]) -> Problem: ...

    def gather(self, problem: Problem) -> Gathered: ...

    def has_time(self, rounds_done: int) -> bool:
        """Whether the time budget allows another round of probes."""

    def probe(self, requests: Sequence[ProbeRequest]) -> list[Probed]: ...


def merge(answers: Sequence[tuple[Query, QueryResult]]) -> Telemetry:
    def table(source: Source) -> pl.DataFrame:
        return merge_tables([result.table for query, result in answers if query.source == source], source)

    return Telemetry.of(table("metrics"), table("traces"), table("logs"))


def merge_tables(tables: Sequence[pl.DataFrame], source: Source) -> pl.DataFrame:
    parts = [table for table in tables if len(table)]
    return pl.concat(parts).unique(_ROW_KEYS[source], maintain_order=True) if parts else empty_table(source)
