"""Which troubles a fault in shared infrastructure can bring to those that use it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from connectors.core.telemetry.identity import Identity
from investigator.domain.error_words import CONNECTION_ERRORS, ErrorClass, is_of_class
from investigator.domain.finding import CLEAR, Finding, FindingType

_SYMPTOMS = (FindingType.ERRORS, FindingType.LATENCY, FindingType.PROBE_FAILED)
_OF_FAILED_CALLS = (
    *(
        *_SYMPTOMS,
        FindingType.CLIENT_LATENCY,
        FindingType.CANCELLED,
        FindingType.RETRIES,
        FindingType.FLOW,
        FindingType.NEW_LOG,
        FindingType.BACKLOG,
    ),
    *(
        FindingType.SILENT,
        FindingType.TRAFFIC_FALL,
        FindingType.NOT_READY,
        FindingType.FAILING_PROBE,
        FindingType.DATABASE_TIME,
    ),
)
_ERRORS = (
    FindingType.OWN_ERRORS,
    FindingType.ERROR_LOG,
    FindingType.CRASHES,
    FindingType.THIRD_PARTY_ERRORS,
    FindingType.REFUSED_CALLS,
)
_OF_THE_HOST = re.compile("SandBox|Mount|Attach|CreateContainerError")


@dataclass(frozen=True)
class _Effects:
    always: tuple[FindingType, ...]
    by_words: tuple[FindingType, ...] = ()  # An error says for itself what it is of.
    telling: ErrorClass | None = None  # Errors that point at this infrastructure, and not only allow it.


_EFFECTS = {
    FindingType.SHARED_DNS: _Effects(
        (
            *_OF_FAILED_CALLS,
            FindingType.INBOUND_GAP,
            FindingType.OUTBOUND_GAP,
            FindingType.THIRD_PARTY_TIME,
            FindingType.UNANSWERED_CALLS,
        ),
        (*_ERRORS, FindingType.DATABASE_ERRORS),
        ErrorClass.DNS,
    ),
    FindingType.SHARED_INGRESS: _Effects((*_SYMPTOMS, FindingType.SILENT, FindingType.TRAFFIC_FALL)),
    FindingType.SHARED_STORE: _Effects(
        (*_OF_FAILED_CALLS, FindingType.DATABASE_ERRORS), _ERRORS[:3], ErrorClass.DATA_STORE
    ),
    FindingType.SHARED_CALLEE: _Effects((FindingType.ERRORS, FindingType.LATENCY, FindingType.CLIENT_LATENCY)),
}
USED_BY_MANY = tuple(_EFFECTS)


def can_bring(shared: FindingType, effect: Finding) -> bool:
    effects = _EFFECTS[shared]
    by_words = effect.check in effects.by_words and (
        points_at(shared, effect) or is_of_class(effect.words, *CONNECTION_ERRORS)
    )
    wordless = (
        effect.check == FindingType.CRASHES and FindingType.CRASHES in effects.by_words and "error" not in effect.facts
    )
    return effect.check in effects.always or bool(by_words) or wordless


def is_its_own_doing(finding: Finding) -> bool:
    """Whether the kubelet's words rule out the node: it would not make a setting go missing, or a process give up."""
    if finding.check in (FindingType.OOM_KILLED, FindingType.CRASHES):
        return finding.check == FindingType.OOM_KILLED or "error" in finding.facts
    if finding.check == FindingType.CANNOT_START:
        return not _OF_THE_HOST.search(finding.facts.get("reason", "")) or "not found" in finding.words
    return finding.check == FindingType.FAILING_PROBE and "statuscode: 4" in finding.words


def with_faults_of_their_own(findings: Iterable[Finding]) -> set[Identity]:
    """Those with an exception that speaks of no other system. It accounts for their errors, whatever else is down."""
    thrown = (
        each for each in findings if each.check in (FindingType.OWN_ERRORS, FindingType.ERROR_LOG) and each.detail
    )
    clear = (each for each in thrown if each.strength >= CLEAR)
    return {
        each.subject
        for each in clear
        if not is_of_class(each.words, *CONNECTION_ERRORS, ErrorClass.DNS, ErrorClass.DATA_STORE)
    }


def points_at(shared: FindingType, effect: Finding) -> bool:
    """Whether the finding itself speaks of that infrastructure."""
    if shared == FindingType.SHARED_STORE and effect.check in (FindingType.DATABASE_ERRORS, FindingType.DATABASE_TIME):
        return True
    effects = _EFFECTS[shared]
    of_an_error = effect.check in (*effects.by_words, FindingType.UNANSWERED_CALLS)
    of_an_error &= effect.check != FindingType.CRASHES or "error" in effect.facts
    return of_an_error and effects.telling is not None and is_of_class(effect.words, effects.telling)
