"""Comparing when two anomalies began."""

from investigator.analysis.detect import thresholds
from investigator.domain.finding import Finding


def began_together(one: Finding, other: Finding) -> bool:
    """As far as their onsets are known. False where either is undated."""
    if not (one.onset and other.onset):
        return False
    lag, grace = (other.onset - one.onset).total_seconds(), thresholds.GRACE_SECONDS
    return -one.onset_error_seconds - grace <= lag <= other.onset_error_seconds + grace
