"""The investigation of an incident that is over. Its later telemetry is kept apart, so it moves no score."""

import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import MetricQuery, Window
from investigator.analysis.gather.define import MAX_POINTS, rest_of
from investigator.analysis.gather.provider import Probed, TelemetryProvider
from investigator.analysis.gather.recorded import ReplayProvider
from investigator.analysis.gather.recording import Recording
from investigator.domain.alert import Alert
from investigator.domain.manifest import ProbeRequest, QueryRecord
from investigator.domain.problem import Problem

THE_REST = "the rest of the incident"


def request_for_the_rest(rest: Window, asked: Sequence[QueryRecord], services: Sequence[Identity]) -> ProbeRequest:
    """The range queries that were answered, carried on for the services that matter."""

    def carried_on() -> Iterator[MetricQuery]:
        for record in asked:
            if isinstance(query := record.query, MetricQuery) and record.rows:
                wanted = tuple(service for service in query.services if any(map(service.may_be, services)))
                step = max(query.step_seconds, math.ceil(rest.seconds / MAX_POINTS))
                longer = {"window": rest, "step_seconds": step, "rate_seconds": max(query.rate_seconds, step)}
                if wanted or query.expression:
                    yield query.model_copy(update=longer if query.expression else longer | {"services": wanted})

    return ProbeRequest(name=THE_REST, subject=next(iter(services), Identity("all")), queries=tuple(carried_on()))


class ClosingProvider(ReplayProvider):
    """Replays an earlier investigation, and asks the live sources only for what came after it.

    The lock or the crashing pod that it saw is gone by now, so a fresh one would know less of the cause.
    """

    def __init__(self, earlier: Recording, live: TelemetryProvider) -> None:
        super().__init__(earlier)
        self._live = live

    def define(self, alerts: Sequence[Alert]) -> Problem:
        self._live.define(alerts)  # It finds out what the metrics are called.
        self.aliases, problem = self._live.aliases, self.manifest.problem
        return problem.model_copy(update={"rest": rest_of(alerts, problem.window.end, datetime.now(UTC))})

    def probe(self, requests: Sequence[ProbeRequest]) -> list[Probed]:
        is_later = any(asked.name == THE_REST for asked in requests)
        return self._live.probe(requests) if is_later else super().probe(requests)
