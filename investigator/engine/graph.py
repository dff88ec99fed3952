"""The investigation as a LangGraph state machine. This file only wires its stages."""

from functools import cache
from typing import Any, Literal

import langsmith
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import Runtime

from investigator.analysis.gather.recorded import replayed
from investigator.domain.time_limit import OnStage, time_limit
from investigator.engine import stages
from investigator.engine.rule_review import can_review_rule, review_rule
from investigator.engine.state import IndexedResult, Inputs, State


@cache
def investigation_graph() -> CompiledStateGraph[State, Inputs, State, State]:
    graph = StateGraph(State, context_schema=Inputs)
    graph.add_sequence([stages.define, stages.gather, stages.detect, stages.hypothesize])
    graph.add_node(stages.probe).add_node("revise", stages.hypothesize).add_edge("probe", "revise")
    graph.add_sequence([stages.follow, stages.conclude])
    graph.add_sequence([stages.locate, stages.publish])
    graph.add_edge(START, "define")
    graph.add_conditional_edges("hypothesize", _probe_or_conclude)
    graph.add_conditional_edges("revise", _probe_or_conclude)
    graph.add_node(review_rule).add_conditional_edges("review_rule", _follow_or_conclude)
    graph.add_conditional_edges("conclude", _has_repositories, {True: "locate", False: "publish"})
    return graph.compile()


def _probe_or_conclude(state: State) -> Literal["probe", "review_rule", "follow", "conclude"]:
    if state["plan"].steps:
        return "probe"
    return "review_rule" if can_review_rule(state) else _follow_or_conclude(state)


def _follow_or_conclude(state: State) -> Literal["follow", "conclude"]:
    return "follow" if state["problem"].rest else "conclude"


def _has_repositories(state: State, runtime: Runtime[Inputs]) -> bool:
    return runtime.context.search_code is not None


def investigate(inputs: Inputs, on_stage: OnStage | None = None) -> IndexedResult:
    with time_limit() as limit:
        if saved := replayed(inputs.provider):
            limit.replay(saved.overrun)
        max_loop = 2 * inputs.provider.policy.max_probe_rounds
        result: IndexedResult = run(investigation_graph(), inputs, max_loop, on_stage)
    return result


def run(graph: CompiledStateGraph[Any, Any, Any, Any], inputs: object, max_loop: int, on_stage: OnStage | None) -> Any:
    """The result that its last stage returns. `max_loop` is the most steps that its loop can take."""
    # LangSmith would switch itself on from the environment, and send the telemetry away.
    with langsmith.tracing_context(enabled=False), time_limit() as limit:
        steps = len(graph.nodes) + max_loop
        for event in graph.stream({}, {"recursion_limit": steps}, context=inputs, stream_mode="tasks"):
            if "result" not in event:
                limit.start(f'the stage "{event["name"]}"')
                if on_stage:
                    on_stage(event["name"])
    return event["result"]["result"]
