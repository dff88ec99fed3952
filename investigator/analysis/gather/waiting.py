"""Traces that show why work waits. The usual samples leave them out, and only such incidents pay for them."""

from collections.abc import Sequence

import polars as pl

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import TraceQuery
from connectors.core.telemetry.tables import is_consumed
from connectors.prometheus.fleet import Fleet
from investigator.analysis.gather import plan
from investigator.domain.problem import Problem

_MOST_PRODUCERS = 6
_LAST_TRACES = 20


def possible_producers(problem: Problem, fleet: Fleet) -> list[Identity]:
    """An alert on a queue names its broker, which has no traces. Those of whoever sends to it lead to its consumers."""
    if not problem.is_of_a_queue:
        return []
    serving = [service for service in fleet.services if service not in fleet.roles and fleet.shows_requests([service])]
    return sorted(serving, key=lambda service: not any(map(service.may_be_beside, problem.subjects)))[:_MOST_PRODUCERS]


def consumers_in(problem: Problem, spans: pl.DataFrame) -> list[Identity]:
    """Only their own traces tell one that has stopped from one that is at work on older messages."""
    if not problem.is_of_a_queue:
        return []
    # The span of a message's sending has the same attributes, and its parent is in its own service.
    own = spans.select("trace_id", "service", parent_id="span_id")
    handled = spans.filter(is_consumed()).join(own, on=["trace_id", "service", "parent_id"], how="anti")
    return plan.services_in(handled)[: plan.MAX_TRACED_SERVICES]


def last_traces(problem: Problem, unscraped: Sequence[Identity]) -> list[TraceQuery]:
    """The last requests that a service took show whether it died, or whether they still hold its workers."""
    services = unscraped[: plan.MAX_TRACED_SERVICES]
    return [TraceQuery(service=service, window=problem.window, limit=_LAST_TRACES) for service in services]
