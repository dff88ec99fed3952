"""The investigation as a LangGraph state machine. This file only wires the stages together."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Literal

import langsmith
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from investigator import stages
from investigator.domain.report import Report
from investigator.stages import Bench, State

_STEPS_OUTSIDE_THE_LOOP = 10


@cache
def _graph() -> CompiledStateGraph[State, Bench, State, State]:
    graph = StateGraph(State, context_schema=Bench)
    opening = (stages.define, stages.gather, stages.detect, stages.hypothesize)
    for stage in (*opening, stages.probe, stages.revise, stages.follow, stages.conclude, stages.publish):
        graph.add_node(stage.__name__, stage)
    for first, second in pairwise((START, *(stage.__name__ for stage in opening))):
        graph.add_edge(first, second)
    graph.add_conditional_edges("hypothesize", _probe_or_conclude)
    graph.add_edge("probe", "revise")
    graph.add_conditional_edges("revise", _probe_or_conclude)
    graph.add_edge("follow", "conclude")
    graph.add_edge("conclude", "publish")
    graph.add_edge("publish", END)
    return graph.compile()


def _probe_or_conclude(state: State) -> Literal["probe", "follow", "conclude"]:
    if state.pending:
        return "probe"
    return "follow" if state.problem and state.problem.rest else "conclude"


def run(state: State, bench: Bench, on_stage: Callable[[str], None] | None = None) -> Report:
    """`on_stage` is told the name of each stage as it starts."""
    limit = _STEPS_OUTSIDE_THE_LOOP + 2 * bench.feed.policy.max_probe_rounds
    report = None
    # LangSmith would switch itself on from the environment, and send the telemetry away.
    with langsmith.tracing_context(enabled=False):
        for event in _graph().stream(state, {"recursion_limit": limit}, context=bench, stream_mode="tasks"):
            if "result" in event:
                report = event["result"].get("report", report)
            elif on_stage:
                on_stage(event["name"])
    assert isinstance(report, Report)
    return report
