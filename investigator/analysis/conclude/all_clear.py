"""Whether the very thing that the alerts watch was measured. Nothing less can show that they were false."""

from collections.abc import Iterator, Sequence

from connectors.core.telemetry.identity import Identity
from investigator.analysis.conclude.outcome import Outcome
from investigator.analysis.reason.measured import SYMPTOM_NAMES, clearing
from investigator.domain import wording
from investigator.domain.finding import MEDIAN_LATENCY, Finding, FindingType, Symptom
from investigator.domain.problem import Problem
from investigator.domain.report import Gap
from investigator.domain.watched import watched_symptoms

# What must be measured and normal, before an alert on a state may be called false.
_BY_TOPIC = {check.traits.topic: check for check in FindingType if check.traits.topic}


def unmeasured(outcome: Outcome) -> list[Gap]:
    """What would have to be seen before the alerts could be called false. Empty if all of it was."""
    return [Gap(source="alert", reason=wording.one_line(reason, 300)) for reason in _unmeasured(outcome)]


def _unmeasured(outcome: Outcome) -> Iterator[str]:
    problem, subjects = outcome.manifest.problem, outcome.assessment.subjects
    name_parts = {part for service in subjects for part in (service.name, *service.place)}
    disproved = problem.rule is not None and problem.rule.holds is False
    if problem.rule and problem.rule.holds:
        return  # It was measured, and is real.
    if problem.is_local and all(about.topic in _BY_TOPIC for about in problem.about):
        yield from _of_states(problem, subjects, outcome.findings)
    elif problem.is_question:
        yield from _of_requests(SYMPTOM_NAMES, subjects, outcome.findings)
    elif disproved and problem.alert_count == 1 >= len(problem.alert_names):
        # Its own expression was measured. That the service serves at all shows that it is the right one.
        seen = [symptom for symptom in SYMPTOM_NAMES if not any(_of_requests([symptom], subjects, outcome.findings))]
        yield from () if seen else _of_requests(SYMPTOM_NAMES, subjects, outcome.findings)
    elif outcome.manifest.queries or problem.rule:
        # Whoever sent it saw its condition hold, perhaps in data that we do not read.
        if disproved:
            yield "only the first alert's condition was checked"
        elif problem.rule:
            yield "its condition could not be checked against the data that it fired on"
        else:
            yield "its condition could not be checked: its link holds no expression, and no such rule was found"
    elif absent := list(dict.fromkeys(about.in_place_of for about in problem.about if about.in_place_of)):
        yield f"it names {wording.listed(absent)}, of which the recording has nothing"
    elif problem.narrowed_by:
        yield f"it is about one {problem.narrowed_by[0]}, and only its service as a whole was measured"
    elif not problem.is_local and (symptoms := watched_symptoms(problem, name_parts)):
        yield from _of_requests(sorted(symptoms), subjects, outcome.findings)
    else:
        names = wording.listed(problem.alert_names, 3)
        yield f"{names} has no expression, and its name does not show that what we measured is what it watches"


def _of_states(problem: Problem, subjects: Sequence[Identity], findings: Sequence[Finding]) -> Iterator[str]:
    normal = {(finding.subject, finding.check) for finding in findings if finding.normal}
    for about in problem.about:
        own = [subject for subject in subjects if about.service and subject.name == about.service.name] or subjects
        if not own or not normal.issuperset((subject, _BY_TOPIC[about.topic]) for subject in own):
            yield f"the state of the {about.description} could not be read"


def _of_requests(
    symptoms: Sequence[Symptom], subjects: Sequence[Identity], findings: Sequence[Finding]
) -> Iterator[str]:
    for symptom in symptoms:
        measured = {finding.subject for finding in clearing(findings, symptom)}
        signs = [found for found in findings if found.traits.sign_of == symptom]
        measured |= {found.subject for found in signs if found.traits.is_symptom and not found.normal}
        sampled = {sign.subject for sign in signs if sign.requests is not None and sign.selection != MEDIAN_LATENCY}
        if few := [subject for subject in subjects if subject in sampled - measured]:
            yield f"too few requests of {wording.listed(few)} were seen around the alert to judge its {symptom}"
        unseen = [subject for subject in subjects if subject not in sampled | measured]
        if unseen or not (subjects or measured):
            yield f"the {symptom} of {wording.listed(unseen) or 'the services'} could not be measured"
