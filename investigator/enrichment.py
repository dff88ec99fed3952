"""The nodes of the graph in which a model works. They run only after the ranked report is published."""

from collections.abc import Iterator
from contextlib import contextmanager

from langgraph.runtime import Runtime

from investigator.agents.dossier import Dossier
from investigator.agents.predictions import Measurer
from investigator.agents.team import Team
from investigator.agents.trials import Trials
from investigator.agents.walk import Walk
from investigator.detect.guard import guarded
from investigator.domain.report import Gap
from investigator.stages import Bench, State, Update, ready
from investigator.tools.sights import Sights


def convene(state: State, runtime: Runtime[Bench]) -> Update:
    bench, report = runtime.context, ready(state.report)
    consulting, tape = ready(bench.consulting), bench.tape()
    conversation = consulting.converse(report)
    dossier = Dossier(report, Sights(tape), {each.id: each for each in report.evidence})
    measurer = Measurer(tape, consulting.ask or bench.feed.probe, "logs" in ready(bench.gathered).askable)
    trials = Trials(dossier, measurer, conversation.terms.probes)
    bench.team = Team(conversation, dossier, trials, Walk(dossier, tape.start))
    return {}


def restate(state: State, runtime: Runtime[Bench]) -> Update:
    with _at_work(runtime.context) as team:
        team.restate()
    return {}


def propose(state: State, runtime: Runtime[Bench]) -> Update:
    with _at_work(runtime.context) as team:
        team.propose()
    return {}


def explore(state: State, runtime: Runtime[Bench]) -> Update:
    is_exploring = False
    with _at_work(runtime.context) as team:
        is_exploring = team.explore()
    return {"exploring": is_exploring}


def challenge(state: State, runtime: Runtime[Bench]) -> Update:
    bench, manifest = runtime.context, ready(state.manifest)
    with _at_work(bench) as team:
        team.challenge()
    bench.probed |= team.trials.measurer.probed
    saved = {"probes": tuple(each.record for each in bench.probed.values()), "transcript": team.conversation.transcript}
    return {"report": team.report, "manifest": manifest.model_copy(update=saved)}


@contextmanager
def _at_work(bench: Bench) -> Iterator[Team]:
    """A fault of ours ends the model's part, and costs neither the report nor the replies so far."""
    team, faults = ready(bench.team), list[Gap]()
    with guarded("an agent", faults):
        yield team
    if faults:
        team.conversation.stopped = faults[0].reason
