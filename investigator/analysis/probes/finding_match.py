"""Whether a finding is what a playbook's `finding` probe looks for."""

from investigator.domain.error_words import is_of_class
from investigator.domain.finding import Finding, is_among
from investigator.domain.playbook_probes import FindingRule
from investigator.domain.time_limit import current_limit

_SEARCHED_CHARACTERS = 2000  # Of each end of a stack trace.

Groups = dict[str, str | None]


def match_finding(rule: FindingRule, finding: Finding) -> Groups | None:
    """The named groups, if it is known to match."""
    if not is_among(finding.check, rule.checks):
        return None
    detail = finding.detail or ""
    stack = f"\n{detail[:_SEARCHED_CHARACTERS]}\n{detail[-_SEARCHED_CHARACTERS:]}"
    if rule.error_class and not is_of_class(finding.error + stack, *rule.error_class):
        return None
    error = ": ".join(filter(None, (finding.operation, finding.error))) if finding.error else ""
    facts = ((pattern, finding.facts.get(name, "")) for name, pattern in rule.where.items())
    searched = [(rule.matching, finding.summary + stack), (rule.error, error + stack), *facts]
    signals = [movement.signal for movement in rule.moved if movement.direction == finding.direction]
    found = (_search([*searched, (signal, finding.signal)]) for signal in (signals if rule.moved else [None]))
    return next((groups for groups in found if groups is not None), None)


def _search(searched: list[tuple[str | None, str]]) -> Groups | None:
    """A pattern that ran out of time is a gap in the report."""
    groups: Groups = {}
    for pattern, text in searched:
        try:
            found = current_limit().search(pattern, text) if pattern else {}
        except TimeoutError:
            return None
        if found is None:
            return None
        groups |= found
    return groups
