"""What the investigation could not see. A source that failed is never evidence that all is well."""

from collections import Counter
from collections.abc import Iterator, Sequence

from connectors.core.tables import SOURCES
from investigator.domain import wording
from investigator.domain.coverage import Blackout, Coverage
from investigator.domain.manifest import ProbeRecord, QueryRecord
from investigator.domain.report import Gap

_MOST_REASONS = 3  # For each source. A cap that was hit is always told.


def blind_spots(queries: Sequence[QueryRecord], probes: Sequence[ProbeRecord], coverage: Coverage) -> list[Gap]:
    """The gaps that forbid saying that nothing is wrong."""
    return list(dict.fromkeys([*_failures(queries, probes), *_holes(coverage)]))


def silent_sources(queries: Sequence[QueryRecord], coverage: Coverage) -> Iterator[Gap]:
    for source in SOURCES:
        statuses = {record.status for record in queries if record.query.source == source}
        if statuses and "failed" not in statuses and source not in coverage.present:
            yield Gap(source=source, reason="the source answered, but has nothing for these services at this time")


def _failures(queries: Sequence[QueryRecord], probes: Sequence[ProbeRecord]) -> Iterator[Gap]:
    for source in SOURCES:
        asked = [record for record in queries if record.query.source == source]
        counts = Counter((record.reason, record.status) for record in asked if record.reason)
        for number, ((reason, status), count) in enumerate(counts.items(), 1):
            part = f" ({count} of {len(asked)} queries)" if count < len(asked) and status != "empty" else ""
            partly = "answered only in part: " if status == "partial" else ""
            if number <= _MOST_REASONS or "(limits." in reason:
                yield Gap(source=source, reason=wording.one_line(f"{partly}{reason}", 300) + part)
    for probe in probes:
        if failure := probe.failure:
            reason = f'the probe "{probe.name}" of {probe.subject} failed: {failure[1]}'
            yield Gap(source=failure[0], reason=wording.one_line(reason, 300))


def blackout_in_words(blackout: Blackout) -> str:
    what = "telemetry" if blackout.total else "metrics"
    whose = (
        f"{len(blackout.services)} of {blackout.reporting}"
        if len(blackout.services) < blackout.reporting
        else f"all {blackout.reporting}"
    )
    return f"the {what} of {whose} services stopped at once, at {blackout.since:%H:%M:%S} UTC"


def _holes(coverage: Coverage) -> Iterator[Gap]:
    if coverage.blackout:
        yield Gap(source="monitoring", reason=f"{blackout_in_words(coverage.blackout)}, which is a gap in monitoring")
    for source, reason in coverage.holes.items():
        yield Gap(source=source, reason=reason)
    if coverage.unseen_subjects and coverage.present:
        names = wording.one_line(wording.listed(coverage.unseen_subjects))
        hint = wording.one_line(wording.listed(coverage.lookalikes))
        reason = f"no telemetry was found under the name {names}" + (
            f", though there is some of {hint}" if hint else ""
        )
        yield Gap(source="alert", reason=reason)
