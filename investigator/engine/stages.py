"""The nodes of the graph. Each takes the state and returns its changes to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import islice
from typing import TypedDict, TypeVar

import polars as pl
from langgraph.runtime import Runtime
from pydantic import BaseModel

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import SOURCES
from investigator.analysis.conclude.build import build_report
from investigator.analysis.conclude.code import with_code
from investigator.analysis.conclude.outcome import Outcome
from investigator.analysis.detect import detectors
from investigator.analysis.detect.blind_spots import distinct_spots, dropped_spans, find_blind_spots, incomplete_sources
from investigator.analysis.detect.cluster.targets import routes_in
from investigator.analysis.detect.coverage import coverage_of
from investigator.analysis.detect.expression_history import course_of
from investigator.analysis.detect.guard import guarded
from investigator.analysis.detect.view import TelemetryView
from investigator.analysis.gather.changes import ChangeCollector
from investigator.analysis.gather.closing import THE_REST, request_for_the_rest
from investigator.analysis.gather.playbooks import shipped_playbooks
from investigator.analysis.gather.provider import Gathered, Probed, TelemetryProvider
from investigator.analysis.gather.recording import Recording
from investigator.analysis.probes.loop import next_probes, read_probe, worth_probing
from investigator.analysis.probes.playbook_prober import PlaybookProber, implications
from investigator.analysis.reason.assessment import Assessment, assess
from investigator.analysis.reason.diagnosis import Diagnoser
from investigator.analysis.reason.impact_graph import impact_graph_of
from investigator.analysis.visuals.build import visuals_of
from investigator.analysis.visuals.inputs import VisualsInput, involved
from investigator.domain.alert import Alert
from investigator.domain.call_graph import Edge
from investigator.domain.coverage import BlindSpot
from investigator.domain.finding import Finding
from investigator.domain.guidance import Guidance, Hints
from investigator.domain.impact_graph import ImpactGraph
from investigator.domain.manifest import Manifest, ProbeRequest
from investigator.domain.overrun import Overrun
from investigator.domain.playbook import Playbook
from investigator.domain.policy import Priors
from investigator.domain.probe_result import LoopStep
from investigator.domain.problem import Problem
from investigator.domain.report import Gap, Report
from investigator.domain.source_context import CodeSearch
from investigator.domain.time_limit import current_limit
from investigator.engine.agents.conversation import Conversation
from investigator.engine.agents.predictions import Ask
from investigator.engine.agents.roles import Agents
from investigator.engine.tools.recording_index import RecordingIndex

Value = TypeVar("Value")


class State(BaseModel):
    """Small models only. The tables are on the bench."""

    name: str
    alerts: list[Alert]
    problem: Problem | None = None
    subjects: list[Identity] = []
    edges: list[Edge] = []
    routes: list[Edge] = []
    findings: list[Finding] = []
    blind_spots: list[BlindSpot] = []
    failures: list[Gap] = []
    pending: list[LoopStep] = []
    requests: list[ProbeRequest] = []
    steps: list[LoopStep] = []
    rounds: int = 0
    out_of_time: bool = False
    exploring: bool = False
    manifest: Manifest | None = None
    report: Report | None = None


class Update(TypedDict, total=False):
    problem: Problem
    subjects: list[Identity]
    edges: list[Edge]
    routes: list[Edge]
    findings: list[Finding]
    blind_spots: list[BlindSpot]
    failures: list[Gap]
    pending: list[LoopStep]
    requests: list[ProbeRequest]
    steps: list[LoopStep]
    rounds: int
    out_of_time: bool
    exploring: bool
    manifest: Manifest
    report: Report


@dataclass(frozen=True)
class Consulting:
    """A model's part in a run."""

    converse: Callable[[Report], Conversation]
    ask: Ask | None = None  # Where its probes go, if not to the feed.


@dataclass
class RunContext:
    """What one run works with, and what is too large for the state."""

    provider: TelemetryProvider
    deliver: Callable[[Report, Recording], None] | None = None
    playbooks: Sequence[Playbook] = field(default_factory=shipped_playbooks)
    changes: ChangeCollector | None = None
    gaps: Sequence[Gap] = ()  # Known before it starts.
    later_changes: ChangeCollector | None = None  # For the rest of an incident that is over.
    guidance: Guidance | None = None  # None leaves a replay with what its recording holds.
    illustrated: bool = False
    on_impact_graph: Callable[[ImpactGraph], None] | None = None
    consulting: Consulting | None = None
    search_code: Callable[[Report, Outcome, pl.DataFrame], CodeSearch | None] | None = None
    overrun: Overrun | None = None  # That of the recording which it replays.
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    gathered: Gathered | None = None
    prober: PlaybookProber | None = None
    probed: dict[str, Probed] = field(default_factory=dict)
    assessments: list[Assessment] = field(default_factory=list)  # Before each round, and after the last.
    outcome: Outcome | None = None
    team: Agents | None = None
    assessed: tuple[int, int] = (-1, -1)  # How many findings and calls the last one rests on.

    @property
    def priors(self) -> Priors:
        priors = self.provider.priors
        return priors.model_copy(update={"leanings": self.guidance.leanings}) if self.guidance else priors

    def recording_index(self) -> RecordingIndex:
        """Once it has concluded."""
        return RecordingIndex(
            ready(self.outcome), ready(self.prober).view, [each.telemetry for each in self.probed.values()]
        )

    def diagnoser(self, problem: Problem) -> Diagnoser:
        return Diagnoser(self.playbooks, problem.alert_names, self.priors, ready(self.gathered).reach.aliases)


def define(state: State, runtime: Runtime[RunContext]) -> Update:
    provider, guidance = runtime.context.provider, runtime.context.guidance
    problem = provider.define(state.alerts)
    if guidance is None:
        return {"problem": problem}
    rule_out, look_at = (
        tuple(map(provider.aliases.meaning, each)) for each in (guidance.hints.rule_out, guidance.hints.look_at)
    )
    return {"problem": problem.model_copy(update={"hints": Hints(rule_out=rule_out, look_at=look_at)})}


def gather(state: State, runtime: Runtime[RunContext]) -> Update:
    bench, problem = runtime.context, ready(state.problem)
    gathered = bench.provider.gather(problem)
    bench.gathered = bench.changes.add_to(gathered, problem, bench.provider.aliases) if bench.changes else gathered
    return {}


def detect(state: State, runtime: Runtime[RunContext]) -> Update:
    bench, problem = runtime.context, ready(state.problem)
    gathered = ready(bench.gathered)
    view = TelemetryView.of(gathered.telemetry, problem)
    bench.prober = PlaybookProber(problem, view, gathered.reach, gathered.askable)
    subjects = list(dict.fromkeys(each for named in problem.subjects for each in view.service_index.meanings(named)))
    findings, failures = detectors.detect(view)
    current_limit().start("looking for missing data")
    routes = []
    with guarded("reading the routes", failures):
        routes = routes_in(view)
    blind_spots = incomplete_sources(gathered.queries, (*gathered.gaps, *bench.gaps))
    if detectors.were_cut_short():
        blind_spots += [BlindSpot(source=source, share=1) for source in SOURCES]
    with guarded("looking for missing data", failures):
        blind_spots += find_blind_spots(view, findings)
    return {
        "findings": findings,
        "blind_spots": blind_spots,
        "failures": failures,
        "edges": view.edges,
        "routes": routes,
        "subjects": subjects,
    }


def hypothesize(state: State, runtime: Runtime[RunContext]) -> Update:
    """Score the suspects from all findings so far, and choose the next probes."""
    bench, problem = runtime.context, ready(state.problem)
    policy, prober, assessment = bench.provider.policy, ready(bench.prober), _assess(state, bench)
    if state.rounds >= policy.max_probe_rounds:
        return {"pending": []}
    budget = policy.max_probes - len(state.steps)
    requests = next_probes(assessment, problem, prober.view, prober.askable, bench.probed, budget)
    steps = [LoopStep(name=each.name, subject=each.subject, round=state.rounds, fetch=each.key) for each in requests]
    diagnoses = [bench.diagnoser(problem).diagnose(each, state.steps) for each in worth_probing(assessment)]
    for step, request in islice(
        prober.plans(diagnoses, state.steps, policy.max_depth, state.rounds), budget - len(steps)
    ):
        steps.append(step)
        if request and request.key not in (*bench.probed, *(each.key for each in requests)):
            requests.append(request)
    if requests and (state.out_of_time or not bench.provider.has_time(state.rounds)):
        return {"pending": [each for each in steps if not each.fetch], "requests": [], "out_of_time": True}
    return {"pending": steps, "requests": requests}


def probe(state: State, runtime: Runtime[RunContext]) -> Update:
    bench = runtime.context
    prober, findings, edges, steps = ready(bench.prober), list(state.findings), set(state.edges), list(state.steps)
    blind_spots = list(state.blind_spots)
    limit = current_limit()
    if not limit.has_time_for(f"round {state.rounds + 1} of the probes"):
        steps += [step for step in state.pending if not step.fetch]
        return {"steps": steps, "rounds": bench.provider.policy.max_probe_rounds}
    bench.probed |= {each.record.key: each for each in bench.provider.probe(state.requests)}
    for step in state.pending:
        if step.fetch and not limit.unless_stuck(f'the probe "{step.name}"'):
            continue
        if step.fetch and step.rule:
            suspect = ready(bench.assessments[-1].suspect(step.subject))
            steps.append(prober.answered(step, suspect, bench.probed[step.fetch]))
            continue
        steps.append(step)
        if step.fetch:
            with guarded(f'the probe "{step.name}"', prober.gaps):
                found, seen = read_probe(bench.probed[step.fetch], prober.view)
                findings += found
                edges.update(seen)
                if len((telemetry := bench.probed[step.fetch].telemetry).dropped_spans):
                    blind_spots += dropped_spans(prober.view.beside(telemetry))
    return {
        "findings": findings,
        "blind_spots": distinct_spots(blind_spots),
        "edges": sorted(edges),
        "steps": steps,
        "rounds": state.rounds + 1,
    }


def revise(state: State, runtime: Runtime[RunContext]) -> Update:
    """Scores are worked out afresh, so the order of the probes changes nothing."""
    return hypothesize(state, runtime)


def follow(state: State, runtime: Runtime[RunContext]) -> Update:
    """Fetch the rest of an incident that is over, for its impact and its timeline."""
    bench, rest = runtime.context, ready(ready(state.problem).rest)
    if not current_limit().has_time_for(THE_REST):
        return {}
    request = request_for_the_rest(rest, ready(bench.gathered).queries, involved(bench.assessments[-1]))
    (probed,) = bench.provider.probe([request])
    if bench.later_changes:
        changes, gaps = bench.later_changes.within(rest, bench.provider.aliases)
        probed = replace(probed, telemetry=replace(probed.telemetry, changes=tuple(changes)))
        bench.gaps = [*bench.gaps, *gaps]
    bench.probed[request.key] = probed
    return {}


def conclude(state: State, runtime: Runtime[RunContext]) -> Update:
    bench, problem = runtime.context, ready(state.problem)
    gathered, prober = ready(bench.gathered), ready(bench.prober)
    limit = current_limit()
    last_fetch = max((step.round + 1 for step in state.steps if step.fetch), default=0)
    manifest = Manifest(
        clock=bench.started,
        problem=problem,
        settings=bench.provider.policy,
        priors=bench.priors,
        queries=gathered.queries,
        gaps=(*gathered.gaps, *bench.gaps),
        probes=tuple(each.record for each in bench.probed.values()),
        out_of_time_after_rounds=last_fetch if state.out_of_time else None,
        overrun=limit.overrun,
        reach=gathered.reach,
        playbooks=tuple(bench.playbooks),
    )
    verdicts = {each.identity: prober.verdicts(each, state.steps) for each in worth_probing(bench.assessments[-1])}
    limit.start("writing the report")
    course = None
    with guarded("describing the alert's expression", prober.gaps):
        course = course_of(prober.view)
    bench.outcome = outcome = Outcome(
        manifest=manifest,
        assessments=bench.assessments,
        findings=state.findings,
        steps=state.steps,
        diagnoser=bench.diagnoser(problem),
        changes=prober.changes,
        changes_elsewhere=prober.locator.elsewhere(),
        locate=prober.locator.locate,
        verdicts=verdicts,
        coverage=coverage_of(prober.view, state.subjects),
        failures=[*state.failures, *prober.gaps, *manifest.overrun.gaps()],
        cluster=gathered.telemetry.cluster,
        course=course,
    )
    report = build_report(state.name, outcome)
    if bench.illustrated and limit.unless_stuck("drawing the charts"):
        exhibits = visuals_of(VisualsInput(report, outcome, prober.view, bench.probed))
        report = report.model_copy(update={"exhibits": exhibits})
    if bench.on_impact_graph and limit.unless_stuck("mapping the impact"):
        seen = (bench.assessments[-1], state.findings, gathered.beyond, state.routes)
        bench.on_impact_graph(
            impact_graph_of(problem, *seen, bench.provider.policy.confidence_threshold, bench.provider.aliases)
        )
    return {"manifest": manifest, "report": report}


def locate(state: State, runtime: Runtime[RunContext]) -> Update:
    """Follow the leading cause into its repository."""
    bench, report, manifest, faults = runtime.context, ready(state.report), ready(state.manifest), list[Gap]()
    found: CodeSearch | None = CodeSearch(gap="the repository was not read within the time limit (limits.max_seconds)")
    if current_limit().unless_stuck("reading the repository"):
        with guarded("reading the repository", faults):
            found = ready(bench.search_code)(report, ready(bench.outcome), ready(bench.gathered).telemetry.traces)
    found = CodeSearch(gap=faults[0].reason) if faults else found
    manifest = manifest.model_copy(update={"code": found})
    bench.outcome = replace(ready(bench.outcome), manifest=manifest)
    return {"manifest": manifest, "report": with_code(report, found, manifest.settings.confidence_threshold)}


def publish(state: State, runtime: Runtime[RunContext]) -> Update:
    bench = runtime.context
    if bench.deliver:
        probe_telemetry = [each.telemetry for each in bench.probed.values()]
        recording = Recording(state.alerts, ready(bench.gathered).telemetry, state.manifest, probe_telemetry)
        bench.deliver(ready(state.report), recording)
    return {}


def _assess(state: State, bench: RunContext) -> Assessment:
    findings = [*state.findings, *implications(state.steps)]
    if (sizes := (len(findings) + len(state.blind_spots), len(state.edges))) == bench.assessed:  # All only grow.
        assessment = bench.assessments[-1]
    else:
        problem, provider = ready(state.problem), bench.provider
        scoring = bench.priors, problem.symptom, provider.policy.calibration
        assessment = assess(
            findings,
            state.edges,
            state.subjects,
            *scoring,
            routes=state.routes,
            local=problem.is_local,
            hints=problem.hints,
            blind_spots=state.blind_spots,
            in_call_graph=ready(bench.gathered).reach.in_call_graph,
        )
        ready(bench.prober).follow(assessment)
    bench.assessed = sizes
    bench.assessments.append(assessment)
    return assessment


def ready(value: Value | None) -> Value:
    assert value is not None, "an earlier stage sets this"
    return value
