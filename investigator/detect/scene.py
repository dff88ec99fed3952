"""The prepared model that every detector reads. Each part is worked out when it is first needed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from connectors.core.identity import Identity
from connectors.core.tables import Telemetry, calls_in, to_nanoseconds
from investigator.detect.calls import Calls
from investigator.detect.dropped import DroppedSpans
from investigator.detect.lines import Lines
from investigator.detect.log_calls import edges_from_logs
from investigator.detect.rise import AlertClock, Rise
from investigator.detect.roster import Roster, identities_in, kubernetes_places
from investigator.detect.series import Series, series_in
from investigator.detect.spans import NONE, Spans
from investigator.detect.unanswered import vanished_callees
from investigator.domain.call_graph import Edge
from investigator.domain.problem import Problem


@dataclass(frozen=True)
class Scene:
    telemetry: Telemetry
    clock: AlertClock
    roster: Roster
    problem: Problem
    addresses: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, telemetry: Telemetry, problem: Problem) -> "Scene":
        tables = (telemetry.metrics, telemetry.all_spans, telemetry.logs)
        roster = Roster((each for table in tables for each in identities_in(table)), kubernetes_places(*tables[1:]))
        scene = cls(telemetry, AlertClock(to_nanoseconds(problem.fired_at), problem.range_seconds), roster, problem)
        _ = scene.calls  # It adds third parties to the roster, whose size the detectors rely on.
        return scene

    def beside(self, telemetry: Telemetry) -> "Scene":
        """A scene of further telemetry, which knows this one's services and addresses."""
        return Scene(telemetry, self.clock, self.roster, self.problem, dict(self.addresses))

    @cached_property
    def series(self) -> list[Series]:
        return list(series_in(self.telemetry.metrics, self.roster))

    @cached_property
    def spans(self) -> Spans:
        return Spans.of(self.telemetry.traces, self.roster)

    @cached_property
    def dropped(self) -> DroppedSpans:
        return DroppedSpans.of(self.telemetry.dropped_spans, self.spans, self.roster)

    @cached_property
    def calls(self) -> Calls:
        return Calls.of(self.spans, self.roster, self.addresses, self.dropped.child_service)

    @cached_property
    def vanished(self) -> dict[int, Rise]:
        """The callees whose spans stopped, by their numbers."""
        return vanished_callees(self.spans, self.calls, self.clock)

    @cached_property
    def lines(self) -> Lines:
        traces, logs = self.telemetry.traces, self.telemetry.logs
        return Lines.of(logs, None if traces.is_empty() or logs.is_empty() else self.spans, self.roster)

    @cached_property
    def traced_edges(self) -> list[Edge]:
        if self.telemetry.traces.is_empty():
            return []
        spans, calls, roster = self.spans, self.calls, self.roster
        known = calls.callee != NONE
        callers = np.concatenate((spans.service[spans.parent[spans.remote]], spans.service[known]))
        callees = np.concatenate((spans.service[spans.remote], calls.callee[known]))
        pairs = (divmod(pair, len(roster)) for pair in np.unique(callers * len(roster) + callees).tolist())
        return [(roster[caller], roster[callee]) for caller, callee in sorted({*pairs, *self.dropped.calls})]

    @cached_property
    def edges(self) -> list[Edge]:
        listed = [edge for caller, callee in calls_in(self.telemetry.calls) for edge in self._listed(caller, callee)]
        return sorted({*self.traced_edges, *listed} or set(edges_from_logs(self.lines, self.roster)))

    def _listed(self, named_caller: Identity, named_callee: Identity) -> Iterator[Edge]:
        """A bare name means the namesake beside the caller, as it does in cluster DNS."""
        callees = self.roster.meanings(named_callee)
        for caller in self.roster.meanings(named_caller):
            beside = [each for each in callees if each.place == caller.place]
            yield from ((caller, callee) for callee in beside or callees)
