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


def _interpret(answer: ProbeData) -> Iterator[Finding]:
    gathered, subject = answer.gathered.lines, answer.record.subject
    if not (gathered.time < answer.onset).any():
        return  # With no logs from before, every error would look new.
    has_level = gathered.severity != Severity.UNKNOWN
    own = gathered.service == answer.gathered.service_index.number(subject)
    during = answer.record.queries[-1]
    if during.rows:
        yield from _new_errors(answer)
    # A search that was cut off may have stopped short of the errors.
    elif not during.capped and (gathered.time[has_level & own] >= answer.onset).any():
        summary = f"{subject} has logged no error in the time in question"
        yield Finding(
            check=FindingType.ERROR_LOG,
            subject=subject,
            strength=0,
            summary=summary,
            source="logs",
            selection="error lines",
        )


def _new_errors(answer: ProbeData) -> Iterator[Finding]:
    lines = answer.found.lines
    during = lines.time >= answer.onset
    sampled = int(during.sum())
    unseen = ~np.isin(lines.time, answer.gathered.lines.time[answer.gathered.lines.severity >= Severity.ERROR])
    for template in np.setdiff1d(lines.template[during], lines.template[~during]).tolist():
        rows = np.flatnonzero(lines.template == template)
        if len(rows) >= MIN_NEW:
            summary = (
                f"{answer.record.subject} logs {lines.quote(int(rows[0]))} in {len(rows)} of its last "
                f"{wording.counted(sampled, 'error line')}, and not in {answer.baseline}"
            )
            strength = answer.strength(lines.time[rows], float(np.mean(unseen[rows])), sampled)
            yield line_finding(answer.found, rows, FindingType.ERROR_LOG, strength, summary)


ERROR_LOGS = Probe("error logs", "logs", _queries, _interpret)
