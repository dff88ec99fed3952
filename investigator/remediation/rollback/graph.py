"""A request as a LangGraph state machine. It ends at an interrupt whenever it has to wait, and holds no worker.

The stored request decides each edge. A checkpoint may be a step behind it after a crash, so every node can run twice.
"""

from typing import Literal, TypedDict

import langsmith
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, interrupt

from investigator.remediation.rollback.steps import RollbackSteps

_MOST_STEPS = 10


class RollbackState(TypedDict):
    """A plain dict, so that no checkpoint holds the name of a class."""

    rollback_id: str


def advance(steps: RollbackSteps, saver: BaseCheckpointSaver[str], rollback_id: str) -> None:
    """Start the request's graph or resume it, and run it until it waits or ends."""
    graph = _graph(steps, saver)
    config: RunnableConfig = {"configurable": {"thread_id": rollback_id}, "recursion_limit": _MOST_STEPS}
    # LangSmith would switch itself on from the environment.
    with langsmith.tracing_context(enabled=False):
        if graph.get_state(config).interrupts:
            graph.invoke(Command(resume=True), config, durability="sync")
        else:  # A run that was killed may be half saved, and the stored request says where to go on.
            saver.delete_thread(rollback_id)
            graph.invoke(RollbackState(rollback_id=rollback_id), config, durability="sync")
        if not graph.get_state(config).next:
            saver.delete_thread(rollback_id)


def _graph(
    steps: RollbackSteps, saver: BaseCheckpointSaver[str]
) -> CompiledStateGraph[RollbackState, None, RollbackState, RollbackState]:
    # Resuming runs a node again from its start, so those that interrupt do nothing else.
    def await_decision(state: RollbackState) -> None:
        interrupt("a person's decision")

    def pause(state: RollbackState) -> None:
        interrupt("the next attempt, or the next check of the symptom")

    def due(state: RollbackState) -> Literal["await_decision", "act", "check", "__end__"]:
        rollback = steps.get(state["rollback_id"])
        if rollback.state == "waiting":
            return "await_decision"
        if rollback.state in ("approved", "acting"):
            return "act"
        return "check" if rollback.recovery == "checking" else "__end__"

    def pause_or_end(state: RollbackState) -> Literal["pause", "__end__"]:
        return "__end__" if due(state) == END else "pause"

    graph = StateGraph(RollbackState)
    graph.add_node(await_decision)
    graph.add_node(pause)
    graph.add_node("expire", lambda state: steps.expire(state["rollback_id"]))
    graph.add_node("act", lambda state: steps.act(state["rollback_id"]))
    graph.add_node("check", lambda state: steps.check(state["rollback_id"]))
    graph.add_edge("await_decision", "expire")
    for node in (START, "expire", "pause"):
        graph.add_conditional_edges(node, due)
    for node in ("act", "check"):
        graph.add_conditional_edges(node, pause_or_end)
    return graph.compile(saver)
