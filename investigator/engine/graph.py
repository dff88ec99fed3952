"""The investigation as a LangGraph state machine. This file only wires the stages together."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Literal

import langsmith
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import Runtime

from investigator.domain.report import Report
from investigator.domain.time_limit import time_limit
from investigator.domain.transcript import MOST_CALLS
from investigator.engine import enrichment, stages
from investigator.engine.agents.roles import is_clear
from investigator.engine.stages import RunContext, State, ready

_STEPS_OUTSIDE_THE_LOOP = 16 + MOST_CALLS


@cache
def _graph() -> CompiledStateGraph[State, RunContext, State, State]:
    graph = StateGraph(State, context_schema=RunContext)
    opening = (stages.define, stages.gather, stages.detect, stages.hypothesize)
    closing = (stages.conclude, stages.locate, stages.publish)
    agents = (enrichment.convene, enrichment.restate, enrichment.propose, enrichment.explore, enrichment.challenge)
    for stage in (*opening, stages.probe, stages.revise, stages.follow, *closing, *agents):
        graph.add_node(stage.__name__, stage)
    for first, second in pairwise((START, *(stage.__name__ for stage in opening))):
        graph.add_edge(first, second)
    graph.add_conditional_edges("hypothesize", _probe_or_conclude)
    graph.add_edge("probe", "revise")
    graph.add_conditional_edges("revise", _probe_or_conclude)
    graph.add_edge("follow", "conclude")
    graph.add_conditional_edges("conclude", _has_repositories, {True: "locate", False: "publish"})
    graph.add_edge("locate", "publish")
    graph.add_conditional_edges("publish", _convene_or_end, {True: "convene", False: END})
    graph.add_conditional_edges("convene", _is_hard, {True: "restate", False: "propose"})
    graph.add_edge("restate", "propose")
    graph.add_conditional_edges("propose", _is_hard, {True: "explore", False: "challenge"})
    graph.add_conditional_edges("explore", _is_exploring, {True: "explore", False: "challenge"})
    graph.add_edge("challenge", "publish")
    return graph.compile()


def _probe_or_conclude(state: State) -> Literal["probe", "follow", "conclude"]:
    if state.pending:
        return "probe"
    return "follow" if state.problem and state.problem.rest else "conclude"


def _has_repositories(state: State, runtime: Runtime[RunContext]) -> bool:
    return runtime.context.search_code is not None


def _convene_or_end(state: State, runtime: Runtime[RunContext]) -> bool:
    return runtime.context.consulting is not None and runtime.context.team is None


def _is_hard(state: State) -> bool:
    return not is_clear(ready(state.report))


def _is_exploring(state: State) -> bool:
    return state.exploring


def run(state: State, bench: RunContext, on_stage: Callable[[str], None] | None = None) -> Report:
    """`on_stage` is told the name of each stage as it starts."""
    steps = _STEPS_OUTSIDE_THE_LOOP + 2 * bench.provider.policy.max_probe_rounds
    report = None
    # LangSmith would switch itself on from the environment, and send the telemetry away.
    with langsmith.tracing_context(enabled=False), time_limit() as limit:
        if bench.overrun:
            limit.replay(bench.overrun)
        for event in _graph().stream(state, {"recursion_limit": steps}, context=bench, stream_mode="tasks"):
            if "result" in event:
                report = event["result"].get("report", report)
                continue
            limit.start(f'the stage "{event["name"]}"')
            if on_stage:
                on_stage(event["name"])
    assert isinstance(report, Report)
    return report
