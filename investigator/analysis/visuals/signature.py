"""What marks this fault out from others, for the memory and for follow-ups."""

import re
from collections.abc import Iterable

from connectors.core.parsing.logs.stacks import top_frame
from investigator.analysis.visuals.inputs import VisualsInput
from investigator.domain import wording
from investigator.domain.finding import Finding, FindingType
from investigator.domain.report import SURE_OF_KIND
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
    alerts = sorted({f"{name} on {subject.description}" for name in problem.alert_names[:5] for subject in problem.about[:5]})
    if leader is None:
        return Signature(alerts=alerts)
    if any(candidate.adjustment for candidate in inputs.outcome.assessment.candidates):
        # Else feedback on the first occurrence could hide it from the second.
        leader = min(
            inputs.outcome.assessment.candidates,
            key=lambda candidate: (round(candidate.adjustment - candidate.score, 4), candidate.identity),
        )
    mechanism = inputs.outcome.diagnosis(leader).mechanisms[0]
    kind = mechanism.kind if mechanism.kind != "unknown" and mechanism.share >= SURE_OF_KIND else None
    weighted_findings = [
        weighted for weighted in leader.main_findings if weighted.finding.check != FindingType.PLAYBOOK
    ] or leader.weighted_findings[:1]
    found, answers = [weighted.finding for weighted in weighted_findings], inputs.outcome.diagnosis(leader).answers
    errors = [finding for finding in found if finding.check != FindingType.FLOW]
    facets: dict[Facet, Iterable[str | None]] = {
        "raised in": map(_raised_in, errors),
        "error": (_steady(error.said or error.facts.get("error")) for error in errors),
        "mechanism": (_steady(branch.claim) for branch in [answer for answer in answers if answer.kind][:1]),
        "operation": (finding.operation for finding in found if kind in _OF_AN_OPERATION),
        "step": (_steady(finding.said) for finding in found[:1] if finding.check == FindingType.FLOW),
    }
    marks = {name: list(dict.fromkeys(filter(None, values)))[:_MOST_MARKS] for name, values in facets.items()}
    return Signature(
        service=leader.identity,
        kind=kind,
        alerts=alerts,
        checks={weighted.finding.check.value: round(weighted.log_odds, 2) for weighted in weighted_findings},
        facets={name: values for name, values in marks.items() if values},
    )


def particulars_of(inputs: VisualsInput) -> CauseDetails:
    if (leader := inputs.leader) is None:
        return CauseDetails()
    found = [weighted.finding for weighted in leader.main_findings]
    frames = (top_frame(finding.detail or "") for finding in found)
    callers = (finding.peer for finding in found if finding.peer and finding.check != FindingType.EXTRA_CALLS)
    caller = next(callers, None) or next(iter(inputs.outcome.assessment.graph.callers(leader.identity)), None)
    answers = inputs.outcome.diagnosis(leader).answers
    advising = [  # The deepest knows best.
        answer
        for answer in answers
        if [one for one in answer.with_settled_descendants() if one.playbook_hypothesis.prevent] == [answer]
    ]
    rivals = (answer for answer in answers if answer.kind and not answer.playbook_hypothesis.alongside)
    of_the_mechanism = [
        one for rival in rivals for one in rival.with_settled_descendants() if one.playbook_hypothesis.prevent
    ]
    # Beside a known mechanism, what is only seen with it may be its victim, as a statement is of a lock.
    advising = [answer for answer in advising if not (of_the_mechanism and answer.kind and answer not in of_the_mechanism)]
    return CauseDetails(
        operation=next((wording.one_line(finding.operation, 80) for finding in found if finding.operation), None),
        error=next(
            (wording.one_line(finding.said) for finding in found if finding.said and finding.check != FindingType.FLOW), None
        ),
        frame=next((wording.one_line(str(frame)) for frame in frames if frame), None),
        caller=caller.name if caller else None,
        prevent=list(
            dict.fromkeys(wording.one_line(answer.say(answer.playbook_hypothesis.prevent or ""), 400) for answer in advising)
        ),
        replaces_the_general=bool(of_the_mechanism),
        covers_the_change=any("change" in answer.facts for answer in advising),
    )


def _raised_in(finding: Finding) -> str | None:
    """Without the line number, which a release moves."""
    frame, thrown = top_frame(finding.detail or ""), _THROWN.search(finding.said or "")
    return f"{thrown[0] if thrown else 'an error'} in {frame.function or frame.file}" if frame else None


def _steady(text: str | None) -> str | None:
    return text and wording.one_line(_VARYING.sub("#", text.strip('"')), 200)
