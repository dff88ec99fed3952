"""The nodes of the graph in which a model works. They run only after the ranked report is published."""

from collections.abc import Iterator
from contextlib import contextmanager

from langgraph.runtime import Runtime

from investigator.analysis.detect.guard import guarded
from investigator.domain.report import Gap
from investigator.engine.agents.evidence import CitableEvidence
from investigator.engine.agents.hypothesis_tester import HypothesisTester
from investigator.engine.agents.predictions import PredictionChecker
from investigator.engine.agents.roles import Agents
from investigator.engine.agents.tool_session import ToolSession
from investigator.engine.stages import RunContext, State, Update, ready
from investigator.engine.tools.bookmarks import BookmarkResolver


def convene(state: State, runtime: Runtime[RunContext]) -> Update:
    bench, report = runtime.context, ready(state.report)
    consulting, recording_index = ready(bench.consulting), bench.recording_index()
    conversation = consulting.converse(report)
    citable = CitableEvidence(report, BookmarkResolver(recording_index), {each.id: each for each in report.evidence})
    measurer = PredictionChecker(
        recording_index, consulting.ask or bench.provider.probe, "logs" in ready(bench.gathered).askable
    )
    trials = HypothesisTester(citable, measurer, conversation.terms.probes)
    bench.team = Agents(conversation, citable, trials, ToolSession(citable, recording_index.start))
    return {}


def restate(state: State, runtime: Runtime[RunContext]) -> Update:
    with _at_work(runtime.context) as team:
        team.restate()
    return {}


def propose(state: State, runtime: Runtime[RunContext]) -> Update:
    with _at_work(runtime.context) as team:
        team.propose()
    return {}


def explore(state: State, runtime: Runtime[RunContext]) -> Update:
    is_exploring = False
    with _at_work(runtime.context) as team:
        is_exploring = team.explore()
    return {"exploring": is_exploring}


def challenge(state: State, runtime: Runtime[RunContext]) -> Update:
    bench, manifest = runtime.context, ready(state.manifest)
    with _at_work(bench) as team:
        team.challenge()
    bench.probed |= team.trials.measurer.probed
    saved = {"probes": tuple(each.record for each in bench.probed.values()), "transcript": team.conversation.transcript}
    return {"report": team.report, "manifest": manifest.model_copy(update=saved)}


@contextmanager
def _at_work(bench: RunContext) -> Iterator[Agents]:
    """A fault of ours ends the model's part, and costs neither the report nor the replies so far."""
    team, faults = ready(bench.team), list[Gap]()
    with guarded("an agent", faults):
        yield team
    if faults:
        team.conversation.stopped = faults[0].reason
