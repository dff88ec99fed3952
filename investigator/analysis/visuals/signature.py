"""What marks this fault out from others, for the incident history and for follow-ups."""

import re
from collections.abc import Iterable

from connectors.core.parsing.logs.stacks import top_frame
from investigator.analysis.reason.branches import Branch
from investigator.analysis.visuals.inputs import VisualsInput
from investigator.domain import wording
from investigator.domain.finding import Finding, FindingType
from investigator.domain.visuals import CauseDetails, Facet, Signature

# Masks, UUIDs, a pod's suffix, and any word with a digit in it but an HTTP status.
_VARYING = re.compile(
    r"\[[a-z]+#\w{8}\]|\w{8}(?:-\w{4}){3}-\w{12}|-\w{8,10}-\w{5}\b|(?<!HTTP )\b\w*\d\w*(?:[.:,]\d\w*)*"
)
_THROWN = re.compile(r"\w*(?:Error|Exception|Timeout)\b")
# A starved or unreachable process is slow in whatever it happens to do, so its operation tells nothing.
_OF_AN_OPERATION = ("code", "config", "database", "dependency")
_MOST_MARKS = 5


def signature_of(inputs: VisualsInput) -> Signature:
    problem, leader = inputs.view.problem, inputs.leader
    names, subjects = problem.alert_names[:5], problem.about[:5]
    alerts = sorted({f"{name} on {subject.description}" for name in names for subject in subjects})
    if leader is None:
        return Signature(alerts=alerts)
    candidates = inputs.outcome.assessment.candidates
    if any(candidate.adjustment for candidate in candidates):
        # Else feedback on the first occurrence could hide it from the second.
        leader = min(candidates, key=lambda rival: (round(rival.adjustment - rival.score, 4), rival.identity))
    diagnosis = inputs.outcome.diagnosis(leader)
    kind, answers = diagnosis.sure_kind, diagnosis.answers
    found = [finding for finding in leader.main_findings if finding.traits.view != "playbook"]
    found = found or leader.findings[:1]
    log_odds = {weighted.finding: weighted.log_odds for weighted in leader.weighted_findings}
    errors = [finding for finding in found if finding.check != FindingType.FLOW]
    facets: dict[Facet, Iterable[str | None]] = {
        "raised in": map(_raised_in, errors),
        "error": (_normalized(error.said or error.facts.get("error")) for error in errors),
        "mechanism": (_normalized(branch.claim) for branch in [answer for answer in answers if answer.kind][:1]),
        "operation": (finding.operation for finding in found if kind in _OF_AN_OPERATION),
        "step": (_normalized(finding.said) for finding in found[:1] if finding.check == FindingType.FLOW),
    }
    marks = {name: list(dict.fromkeys(filter(None, values)))[:_MOST_MARKS] for name, values in facets.items()}
    return Signature(
        service=leader.identity,
        kind=kind,
        alerts=alerts,
        checks={finding.check.value: round(log_odds[finding], 2) for finding in found},
        facets={name: values for name, values in marks.items() if values},
    )


def cause_details_of(inputs: VisualsInput) -> CauseDetails:
    if (leader := inputs.leader) is None:
        return CauseDetails()
    found = leader.main_findings
    frames = (top_frame(finding.detail or "") for finding in found)
    callers = (finding.peer for finding in found if finding.peer and finding.check != FindingType.EXTRA_CALLS)
    caller = next(callers, None) or next(iter(inputs.outcome.assessment.graph.callers(leader.identity)), None)
    answers = inputs.outcome.diagnosis(leader).answers
    advising = [answer for answer in answers if _with_prevention(answer) == [answer]]  # The deepest knows best.
    rivals = (answer for answer in answers if answer.kind and not answer.playbook_hypothesis.alongside)
    of_the_mechanism = [branch for rival in rivals for branch in _with_prevention(rival)]
    if of_the_mechanism:  # What is only seen beside a known mechanism may be its victim, as a statement is of a lock.
        advising = [answer for answer in advising if not answer.kind or answer in of_the_mechanism]
    errors = (finding.said for finding in found if finding.said and finding.check != FindingType.FLOW)
    prevent = (wording.one_line(answer.say(answer.playbook_hypothesis.prevent or ""), 400) for answer in advising)
    return CauseDetails(
        operation=next((wording.one_line(finding.operation, 80) for finding in found if finding.operation), None),
        error=next(map(wording.one_line, errors), None),
        frame=next((wording.one_line(str(frame)) for frame in frames if frame), None),
        caller=caller.name if caller else None,
        prevent=list(dict.fromkeys(prevent)),
        replaces_the_general=bool(of_the_mechanism),
        covers_the_change=any("change" in answer.facts for answer in advising),
    )


def _with_prevention(answer: Branch) -> list[Branch]:
    return [branch for branch in answer.with_settled_descendants() if branch.playbook_hypothesis.prevent]


def _raised_in(finding: Finding) -> str | None:
    """Without the line number, which a release moves."""
    frame, thrown = top_frame(finding.detail or ""), _THROWN.search(finding.said or "")
    return f"{thrown[0] if thrown else 'an error'} in {frame.function or frame.file}" if frame else None


def _normalized(text: str | None) -> str | None:
    return text and wording.one_line(_VARYING.sub("#", text.strip('"')), 200)
