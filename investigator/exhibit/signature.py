"""What marks this fault out from others, for the memory and for follow-ups."""

import re
from collections.abc import Iterable

from investigator.detect.stack_traces import top_frame
from investigator.domain import wording
from investigator.domain.exhibits import Facet, Particulars, Signature
from investigator.domain.finding import Check, Finding
from investigator.domain.report import SURE_OF_KIND
from investigator.exhibit.material import Material

# Masks, UUIDs, a pod's suffix, and any word with a digit in it but an HTTP status.
_VARYING = re.compile(
    r"\[[a-z]+#\w{8}\]|\w{8}(?:-\w{4}){3}-\w{12}|-\w{8,10}-\w{5}\b|(?<!HTTP )\b\w*\d\w*(?:[.:,]\d\w*)*"
)
_THROWN = re.compile(r"\w*(?:Error|Exception|Timeout)\b")
# A starved or unreachable process is slow in whatever it happens to do, so its operation tells nothing.
_OF_AN_OPERATION = ("code", "config", "database", "dependency")
_MOST_MARKS = 5


def signature_of(material: Material) -> Signature:
    problem, leader = material.scene.problem, material.leader
    alerts = sorted({f"{name} on {each.description}" for name in problem.alert_names[:5] for each in problem.about[:5]})
    if leader is None:
        return Signature(alerts=alerts)
    if any(each.leaning for each in material.outcome.assessment.candidates):
        # Else feedback on the first occurrence could hide it from the second.
        leader = min(
            material.outcome.assessment.candidates,
            key=lambda each: (round(each.leaning - each.score, 4), each.identity),
        )
    mechanism = material.outcome.diagnosis(leader).mechanisms[0]
    kind = mechanism.kind if mechanism.kind != "unknown" and mechanism.share >= SURE_OF_KIND else None
    clues = [clue for clue in leader.main_clues if clue.finding.check != Check.PLAYBOOK] or leader.clues[:1]
    found, answers = [clue.finding for clue in clues], material.outcome.diagnosis(leader).answers
    errors = [each for each in found if each.check != Check.FLOW]
    facets: dict[Facet, Iterable[str | None]] = {
        "raised in": map(_raised_in, errors),
        "error": (_steady(each.said or each.facts.get("error")) for each in errors),
        "mechanism": (_steady(each.claim) for each in [each for each in answers if each.kind][:1]),
        "operation": (each.operation for each in found if kind in _OF_AN_OPERATION),
        "step": (_steady(each.said) for each in found[:1] if each.check == Check.FLOW),
    }
    marks = {name: list(dict.fromkeys(filter(None, values)))[:_MOST_MARKS] for name, values in facets.items()}
    return Signature(
        service=leader.identity,
        kind=kind,
        alerts=alerts,
        checks={clue.finding.check.value: round(clue.log_odds, 2) for clue in clues},
        facets={name: values for name, values in marks.items() if values},
    )


def particulars_of(material: Material) -> Particulars:
    if (leader := material.leader) is None:
        return Particulars()
    found = [clue.finding for clue in leader.main_clues]
    frames = (top_frame(each.detail or "") for each in found)
    callers = (each.peer for each in found if each.peer and each.check != Check.EXTRA_CALLS)
    caller = next(callers, None) or next(iter(material.outcome.assessment.graph.callers(leader.identity)), None)
    answers = material.outcome.diagnosis(leader).answers
    advising = [  # The deepest knows best.
        each for each in answers if [one for one in each.with_settled_descendants() if one.conjecture.prevent] == [each]
    ]
    rivals = (each for each in answers if each.kind and not each.conjecture.alongside)
    of_the_mechanism = [one for each in rivals for one in each.with_settled_descendants() if one.conjecture.prevent]
    # Beside a known mechanism, what is only seen with it may be its victim, as a statement is of a lock.
    advising = [each for each in advising if not (of_the_mechanism and each.kind and each not in of_the_mechanism)]
    return Particulars(
        operation=next((wording.one_line(each.operation, 80) for each in found if each.operation), None),
        error=next((wording.one_line(each.said) for each in found if each.said and each.check != Check.FLOW), None),
        frame=next((str(each) for each in frames if each), None),
        caller=caller.name if caller else None,
        prevent=list(
            dict.fromkeys(wording.one_line(each.say(each.conjecture.prevent or ""), 400) for each in advising)
        ),
        replaces_the_general=bool(of_the_mechanism),
        covers_the_change=any("change" in each.facts for each in advising),
    )


def _raised_in(finding: Finding) -> str | None:
    """Without the line number, which a release moves."""
    frame, thrown = top_frame(finding.detail or ""), _THROWN.search(finding.said or "")
    return f"{thrown[0] if thrown else 'an error'} in {frame.function or frame.file}" if frame else None


def _steady(text: str | None) -> str | None:
    return text and wording.one_line(_VARYING.sub("#", text.strip('"')), 200)
