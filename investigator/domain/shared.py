"""Which troubles a fault in shared infrastructure can bring to those that use it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from connectors.core.identity import Identity
from investigator.domain.error_words import OF_A_STORE, UNREACHED, UNRESOLVED
from investigator.domain.finding import CLEAR, Check, Finding

_SYMPTOMS = (Check.ERRORS, Check.LATENCY, Check.PROBE_FAILED)
_OF_FAILED_CALLS = (
    *(*_SYMPTOMS, Check.CLIENT_LATENCY, Check.CANCELLED, Check.RETRIES, Check.FLOW, Check.NEW_LOG, Check.BACKLOG),
    *(Check.SILENT, Check.TRAFFIC_FALL, Check.NOT_READY, Check.FAILING_PROBE, Check.DATABASE_TIME),
)
_ERRORS = (Check.OWN_ERRORS, Check.ERROR_LOG, Check.CRASHES, Check.THIRD_PARTY_ERRORS, Check.REFUSED_CALLS)
_OF_THE_HOST = re.compile("SandBox|Mount|Attach|CreateContainerError")


@dataclass(frozen=True)
class _Effects:
    always: tuple[Check, ...]
    by_words: tuple[Check, ...] = ()  # An error says for itself what it is of.
    telling: re.Pattern[str] | None = None  # Words that point at this infrastructure, and not only allow it.


_EFFECTS = {
    Check.SHARED_DNS: _Effects(
        (*_OF_FAILED_CALLS, Check.INBOUND_GAP, Check.OUTBOUND_GAP, Check.THIRD_PARTY_TIME, Check.UNANSWERED_CALLS),
        (*_ERRORS, Check.DATABASE_ERRORS),
        UNRESOLVED,
    ),
    Check.SHARED_INGRESS: _Effects((*_SYMPTOMS, Check.SILENT, Check.TRAFFIC_FALL)),
    Check.SHARED_STORE: _Effects((*_OF_FAILED_CALLS, Check.DATABASE_ERRORS), _ERRORS[:3], OF_A_STORE),
    Check.SHARED_CALLEE: _Effects((Check.ERRORS, Check.LATENCY, Check.CLIENT_LATENCY)),
}
USED_BY_MANY = tuple(_EFFECTS)


def can_bring(shared: Check, effect: Finding) -> bool:
    effects = _EFFECTS[shared]
    by_words = effect.check in effects.by_words and (points_at(shared, effect) or UNREACHED.search(effect.words))
    wordless = effect.check == Check.CRASHES and Check.CRASHES in effects.by_words and "error" not in effect.facts
    return effect.check in effects.always or bool(by_words) or wordless


def is_its_own_doing(finding: Finding) -> bool:
    """Whether the kubelet's words rule out the node: it would not make a setting go missing, or a process give up."""
    if finding.check in (Check.OOM_KILLED, Check.CRASHES):
        return finding.check == Check.OOM_KILLED or "error" in finding.facts
    if finding.check == Check.CANNOT_START:
        return not _OF_THE_HOST.search(finding.facts.get("reason", "")) or "not found" in finding.words
    return finding.check == Check.FAILING_PROBE and "statuscode: 4" in finding.words


def with_faults_of_their_own(findings: Iterable[Finding]) -> set[Identity]:
    """Those with an exception that speaks of no other system. It accounts for their errors, whatever else is down."""
    thrown = (each for each in findings if each.check in (Check.OWN_ERRORS, Check.ERROR_LOG) and each.detail)
    clear = (each for each in thrown if each.strength >= CLEAR)
    return {
        each.subject
        for each in clear
        if not any(words.search(each.words) for words in (UNREACHED, UNRESOLVED, OF_A_STORE))
    }


def points_at(shared: Check, effect: Finding) -> bool:
    """Whether the finding itself speaks of that infrastructure."""
    if shared == Check.SHARED_STORE and effect.check in (Check.DATABASE_ERRORS, Check.DATABASE_TIME):
        return True
    effects = _EFFECTS[shared]
    of_an_error = effect.check in (*effects.by_words, Check.UNANSWERED_CALLS)
    of_an_error &= effect.check != Check.CRASHES or "error" in effect.facts
    return of_an_error and effects.telling is not None and effects.telling.search(effect.words) is not None
