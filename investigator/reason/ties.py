"""Which services can have a part in an alert.

Any cluster has other things that are broken at the time, and the loudest of them is not therefore the cause.
"""

from collections.abc import Collection, Mapping, Sequence

from connectors.core.identity import Identity
from investigator.domain.call_graph import CallGraph
from investigator.domain.finding import STATES, Finding
from investigator.domain.problem import ALERT_EXPRESSION
from investigator.reason import weights
from investigator.reason.explain import Explanation, began_together

_TELLING = 0.2  # Of several hundred findings, one always explains another a little.


def strangers(
    subjects: Sequence[Identity], explained: Mapping[Finding, Sequence[Explanation]], graph: CallGraph
) -> set[Identity]:
    """For an alert on requests: those whose pods are unwell, but that no call or symptom connects with anyone."""
    explaining = {each.by.subject for causes in explained.values() for each in causes if each.degree >= _TELLING}
    called = {each for subject in subjects for each in graph.reached_from(subject)}
    unwell = {each.subject for each in explained if each.check in STATES}
    return unwell - explaining - called - set(subjects) if subjects else set()


def coinciding(findings: Collection[Finding], subjects: Sequence[Identity]) -> set[Identity]:
    """Those that went wrong when a rule of unknown meaning did, as a queue's dead consumer would. It makes a lead."""
    moved = [each for each in findings if each.selection == ALERT_EXPRESSION and each.subject in subjects]
    clear = (each for each in findings if each.strength >= weights.EXPLAINING_STRENGTH)
    return {each.subject for each in clear if any(began_together(each, one) for one in moved)}


def tied_to(
    subjects: Sequence[Identity], explained: Mapping[Finding, Sequence[Explanation]], graph: CallGraph
) -> set[Identity]:
    """The subjects, and whatever explains their state. For one whose state shows nothing, its neighbours too."""
    tied = set(subjects)
    waiting: list[Finding] = []
    for subject in subjects:
        own = [each for each in explained if each.subject == subject]
        states = [each for each in own if each.check in STATES and each.strength >= weights.EXPLAINING_STRENGTH]
        waiting += states or own
        if not states:
            tied.update(graph.reached_from(subject), (caller for caller, callee in graph.calls if callee == subject))
    while waiting:
        for cause in {each.by.subject for each in explained[waiting.pop()] if each.degree >= _TELLING} - tied:
            tied.add(cause)
            waiting += [each for each in explained if each.subject == cause]
    return tied
