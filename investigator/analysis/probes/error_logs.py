"""Which errors does the suspect log that it did not log before, and with what stack trace?"""

from collections.abc import Iterator

import numpy as np

from connectors.core.telemetry.queries import LogQuery
from connectors.core.telemetry.tables import Severity
from investigator.analysis.detect.logs import line_finding
from investigator.analysis.probes.probe import MIN_NEW, Probe, ProbeData, ProbeTarget
from investigator.domain import wording
from investigator.domain.finding import Finding, FindingType

_LINES = 200


def _queries(target: ProbeTarget) -> Iterator[LogQuery]:
    for window in (target.before, target.during):
        yield LogQuery(services=(target.service,), window=window, limit=_LINES, errors_only=True)


def _interpret(data: ProbeData) -> Iterator[Finding]:
    gathered, subject = data.gathered.lines, data.record.subject
    if not (gathered.time < data.onset).any():
        return  # With no logs from before, every error would look new.
    has_level = gathered.severity != Severity.UNKNOWN
    own = gathered.service == data.gathered.service_index.number(subject)
    during = data.record.queries[-1]
    if during.rows:
        yield from _new_errors(data)
    # A search that was cut off may have stopped short of the errors.
    elif not during.capped and (gathered.time[has_level & own] >= data.onset).any():
        yield Finding(
            check=FindingType.ERROR_LOG,
            subject=subject,
            strength=0,
            summary=f"{subject} has logged no error in the time in question",
            source="logs",
            selection="error lines",
        )


def _new_errors(data: ProbeData) -> Iterator[Finding]:
    lines = data.found.lines
    during = lines.time >= data.onset
    sampled = int(during.sum())
    unseen = ~np.isin(lines.time, data.gathered.lines.time[data.gathered.lines.severity >= Severity.ERROR])
    for template in np.setdiff1d(lines.template[during], lines.template[~during]).tolist():
        rows = np.flatnonzero(lines.template == template)
        if len(rows) >= MIN_NEW:
            summary = (
                f"{data.record.subject} logs {lines.quote(int(rows[0]))} in {len(rows)} of its last "
                f"{wording.counted(sampled, 'error line')}, and not in {data.baseline}"
            )
            strength = data.strength(lines.time[rows], float(np.mean(unseen[rows])), sampled)
            yield line_finding(data.found, rows, FindingType.ERROR_LOG, strength, summary)


ERROR_LOGS = Probe("error logs", "logs", _queries, _interpret)
