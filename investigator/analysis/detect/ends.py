"""The end of a finding that rests on several measurements: it is over when all of them are."""

from collections.abc import Iterable
from datetime import datetime

from investigator.domain.finding import Finding


def latest(ends: Iterable[datetime | None]) -> datetime | None:
    """None unless all are known."""
    distinct = set(ends)
    return None if None in distinct else max(filter(None, distinct), default=None)


def last_end(findings: Iterable[Finding]) -> datetime | None:
    return latest(finding.ended for finding in findings)


def until_all_end(finding: Finding, parts: Iterable[Finding]) -> Finding:
    return finding.model_copy(update={"ended": last_end(parts)})
