"""Answering a playbook's probes about one suspect from what was gathered, with no further query."""

from functools import cached_property

import numpy as np

from investigator.analysis.detect.samples import sketch
from investigator.analysis.detect.view import TelemetryView
from investigator.analysis.probes.change_findings import as_finding
from investigator.analysis.probes.change_judge import discount_for_lock_holder, is_worth_judging, judge_changes
from investigator.analysis.probes.change_place import Locator
from investigator.analysis.probes.comparison import Among, StepChange, StepComparison, table_in
from investigator.analysis.probes.contrast import contrast
from investigator.analysis.probes.finding_match import match_finding
from investigator.analysis.probes.probe import ProbeOutcome
from investigator.analysis.probes.requests import SuspectRequests
from investigator.analysis.reason.suspects import Suspect
from investigator.domain import wording
from investigator.domain.change_verdict import ChangeVerdict, name_of
from investigator.domain.finding import CLEAR, Finding, FindingType
from investigator.domain.playbook_probes import ChangeRule, ContrastRule, FindingRule, Rule, TraceComparisonRule
from investigator.domain.probe_result import ProbeResult

_ENOUGH_TO_DENY = 15  # Among fewer, a common value would not stand out even if all of them had it.
_NEARLY_ALWAYS = 0.85
_STEPS = {"database": "database call", "cache": "cache call", "all": "step"}
STATEMENT_WIDTH = 140


class LocalProbeRunner:
    def __init__(self, suspect: Suspect, view: TelemetryView, locator: Locator) -> None:
        self.suspect, self.view, self._locator = suspect, view, locator
        self._answers: dict[str, ProbeResult | None] = {}

    def read(self, rule: Rule) -> ProbeResult | None:
        """None where the telemetry cannot tell, or the rule needs a query."""
        if isinstance(rule, FindingRule):
            return self._finding(rule)  # Not kept, since other probes add findings.
        if rule.question not in self._answers:
            self._answers[rule.question] = self._answer(rule)
        return self._answers[rule.question]

    def _answer(self, rule: Rule) -> ProbeResult | None:
        match rule:
            case ContrastRule():
                return self._contrast(rule)
            case TraceComparisonRule() if outcome := self._compare(rule):
                selection = (
                    f"{_STEPS[rule.among]}s in the slow requests to {self.suspect.identity}, beside those before"
                )
                return self._of_traces(outcome, selection, variant=rule.shows if outcome.found else "")
            case ChangeRule():
                return self._change(rule)
        return None

    @cached_property
    def requests(self) -> SuspectRequests | None:
        return SuspectRequests.of(self.suspect, self.view)

    @cached_property
    def comparison(self) -> StepComparison | None:
        comparison = StepComparison(self.requests) if self.requests else None
        return comparison if comparison and comparison.possible else None

    @property
    def verdicts(self) -> list[ChangeVerdict]:
        return self._verdicts if is_worth_judging(self.suspect) else []

    @cached_property
    def _verdicts(self) -> list[ChangeVerdict]:
        is_changed = self._locator.own_changes(self.suspect.identity)
        return judge_changes(self.suspect, self.view, self.requests, self._locator) if is_changed else []

    @property
    def outsider(self) -> str | None:
        """Another application that was seen to hold a lock which the suspect waits for."""
        return next(filter(None, (finding.facts.get("outsider") for finding in self.suspect.findings)), None)

    @cached_property
    def slow_statement(self) -> str | None:
        step = self.comparison.slower("database") if self.comparison else None
        slow = (finding.detail for finding in self.suspect.findings if finding.check == FindingType.DATABASE_TIME)
        return step.statement if step else next(filter(None, slow), None)

    def _finding(self, rule: FindingRule) -> ProbeResult | None:
        for weighted in self.suspect.weighted_findings:
            finding = weighted.finding
            if weighted.strength >= CLEAR and (groups := match_finding(rule, finding)) is not None:
                facts = {"operation": finding.operation, "instance": finding.instance, "peer": finding.peer}
                named = (facts | {"signal": finding.signal} | groups).items()
                short = {name: wording.one_line(str(value), 80) for name, value in named if value}
                return ProbeResult(finding=finding, facts=finding.facts | short)
        return None

    def _contrast(self, rule: ContrastRule) -> ProbeResult | None:
        requests, service = self.requests, self.suspect.identity
        if requests is None:
            return None
        chosen, which = requests.bad, "bad requests"
        if rule.requests == "first_in_queue":
            queues = self.comparison.queues("all") if self.comparison else None
            chosen, which = (queues.heads, "requests at the head of a queue") if queues else (chosen, which)
        values = contrast(requests, chosen)
        if values is None:
            return None
        selection = f"attributes of the {which} to {service}"
        if not values and np.count_nonzero(chosen) < _ENOUGH_TO_DENY:
            return None
        if not values:
            return self._of_traces(ProbeOutcome(False, f"No attribute sets {service}'s {which} apart"), selection)
        (bad, all_bad), (good, all_good) = values[0].bad, values[0].good
        among = f", among those with {wording.listed(values[1:])}" if values[1:] else ""
        summary = f"{bad} of {all_bad} {which} have {values[0]}, against {good} of {all_good} others{among}"
        return self._of_traces(ProbeOutcome(True, summary, {"values": wording.listed(values)}, None, chosen), selection)

    def _compare(self, rule: TraceComparisonRule) -> ProbeOutcome | None:
        comparison, service = self.comparison, self.suspect.identity
        if comparison is None or not comparison.has(rule.among):
            return None
        if rule.shows in ("queued", "held"):
            return self._queues(comparison, rule.among, held=rule.shows == "held")
        if rule.shows == "cache_misses":
            return self._misses(comparison)
        step = comparison.more_often(rule.among) if rule.shows == "more_often" else comparison.slower(rule.among)
        if step is None:
            if rule.shows == "more_often":
                return None  # Seldom so, and not worth a line each time.
            return ProbeOutcome(False, f"{service}'s slow requests do not lose their time in {_STEPS[rule.among]}s")
        name = wording.one_line(step.statement if rule.among == "database" else step.operation, STATEMENT_WIDTH)
        if rule.shows == "more_often":
            runs = f"{wording.number(step.runs[1])} times, up from {wording.number(step.runs[0])}"
            summary = f"{service}'s slow requests run `{name}` {runs}"
        elif rule.shows == "always_slower":
            runs = f"{wording.percent(step.slow_share)} of its runs"
            if step.slow_share < _NEARLY_ALWAYS:
                return ProbeOutcome(False, f"`{name}` is slow in only {runs}")
            summary = f"`{name}` is slow in {runs}"
        else:
            took = f"{wording.duration(step.seconds[1])} in `{name}`, up from {wording.duration(step.seconds[0])}"
            summary = f"{service}'s slow requests spend {took}"
        return ProbeOutcome(True, summary, _facts_of(step), step.statement)

    def _misses(self, comparison: StepComparison) -> ProbeOutcome | None:
        if (step := comparison.cache_misses()) is None:
            return None
        facts, (before, now) = _facts_of(step), (wording.percent(min(1, run)) for run in step.runs)
        summary = f"{now} of the slow requests go on from the cache to `{facts['statement']}`, against {before} before"
        return ProbeOutcome(True, summary, facts, step.statement)

    def _queues(self, comparison: StepComparison, among: Among, held: bool) -> ProbeOutcome | None:
        service, queues = self.suspect.identity, comparison.queues(among)
        if queues is None:
            summary = f"{service}'s slow requests do not end together, as those in a queue would"
            return None if held else ProbeOutcome(False, summary)
        facts = {"statement": wording.one_line(queues.waiting_statement, STATEMENT_WIDTH)}
        facts["table"] = table_in(queues.waiting_statement)
        if not held:
            summary = (
                f"{queues.queued} of {service}'s {len(comparison.slow)} slow requests begin apart and end together, "
                f"in {wording.counted(queues.count, 'queue')}, waiting in `{facts['statement']}`"
            )
            return ProbeOutcome(True, summary, facts, queues.waiting_statement)
        if queues.head_statement == queues.waiting_statement:
            return None  # The first may be only the first to wait, for a holder that leaves no span.
        facts["blocker"] = wording.one_line(queues.head_statement, STATEMENT_WIDTH)
        summary = f"The queues in {service} begin with `{facts['blocker']}`, and end when it does"
        return ProbeOutcome(True, summary, facts, queues.head_statement, queues.heads)

    def _change(self, rule: ChangeRule) -> ProbeResult | None:
        verdicts = discount_for_lock_holder(self.verdicts, self.outsider)
        verdicts = [verdict for verdict in verdicts if verdict.role_if_confirmed is None]
        verdicts = [verdict for verdict in verdicts if not rule.types or verdict.change.type in rule.types]
        found = [verdict for verdict in verdicts if verdict.role == rule.role]
        if not found and (not verdicts or rule.role != "began"):
            return None
        verdict = (found or verdicts)[-1]
        change, name = verdict.change, name_of(verdict.change)
        facts = {"change": name, "version": change.version, "previous_version": change.previous_version}
        finding = as_finding(verdict, self.suspect.identity, FindingType.PLAYBOOK, float(bool(found)))
        short = {key: wording.one_line(value, 120) for key, value in facts.items() if value and found}
        return ProbeResult(finding=finding, facts=short)

    def _of_traces(self, outcome: ProbeOutcome, selection: str, variant: str = "") -> ProbeResult:
        assert self.requests is not None
        spans, examples = self.requests.spans, self.requests.bad if outcome.examples is None else outcome.examples
        finding = Finding(
            check=FindingType.PLAYBOOK,
            subject=self.suspect.identity,
            strength=float(outcome.found),
            summary=outcome.summary,
            source="traces",
            selection=selection,
            onset=self.suspect.onset,
            traces=sketch(spans, spans.trace[self.requests.during[examples]])[:1] if outcome.found else (),
            detail=outcome.detail if len(outcome.detail or "") > STATEMENT_WIDTH else None,
            variant=variant,
        )
        return ProbeResult(finding=finding, facts=outcome.facts)


def _facts_of(step: StepChange) -> dict[str, str]:
    statement = wording.one_line(step.statement, STATEMENT_WIDTH)
    return {"operation": wording.one_line(step.operation, 80), "statement": statement, "table": step.table}
