"""The line that says why a container ended, and the host that it names."""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from connectors.core.cluster_objects import Container, Origin, Pod, Ref
from connectors.core.log_text.reading import with_text_read
from connectors.core.tables import LOGS, SECOND, Severity, to_nanoseconds
from investigator.detect.cluster.site import RECENT, Site
from investigator.detect.lines import Lines
from investigator.detect.rise import Ints
from investigator.detect.roster import Roster
from investigator.domain import wording
from investigator.domain.error_words import host_in

_LAST_RECORDS = 12  # An error further from the end than this was survived.
_SHOWN_LINES = 20
# What runtimes and wrappers say after the error itself.
_ACCESS_LOG = re.compile(r'HTTP/[\d.]+\\?"? \d{3}\b')
_FAREWELL = re.compile(
    r"npm (ERR!|error)|ELIFECYCLE|exit(ed with)? (status|code)|(startup|run) failed\W*(exiting\W*)?$|failed to boot"
    r"|shutting down|giving up|\bmake: \*\*\*|^\W*(\w+\W+)?exiting\W*$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Said:
    line: str  # In quotes, and short.
    error: str  # Long enough for a playbook to match. Empty where the line tells of nothing wrong.
    tail: str
    origin: Origin | None  # None where it is from the logs that were gathered.
    fatal: bool = False  # An exception or a panic, which the process did not survive.

    @property
    def host(self) -> str:
        return host_in(self.error)


def last_words(site: Site, pod: Pod, container: Container) -> Said | None:
    kept = (each for each in site.cluster.last_words if (each.ref, each.container) == (pod.ref, container.name))
    texts = [(each.log, each.origin) for each in kept]
    texts += [(container.last_exit.message, pod.origin)] if container.last_exit else []
    for text, origin in texts:
        if text.strip():
            lines = _lines_of(text)
            tail = "\n".join(text.strip().splitlines()[-_SHOWN_LINES:])
            return _said(lines, np.arange(len(lines)), origin, tail, must_fail=False)
    return logged_last(site, pod.ref)


def logged_last(site: Site, ref: Ref) -> Said | None:
    """From a log store. It does not say where one run ended, so only an error counts."""
    lines, service = site.scene.lines, site.service(ref)
    if not len(lines) or not site.scene.roster.knows(service):
        return None
    own = (lines.service == site.scene.roster.number(service)) & (
        lines.time >= to_nanoseconds(site.fired_at - 4 * RECENT)
    )
    of_pod = own & (lines.table["instance"] == ref.name).to_numpy()
    rows = np.flatnonzero(of_pod if of_pod.any() else own)
    return _said(lines, rows, None, "", must_fail=True) if len(rows) else None


def _said(lines: Lines, rows: Ints, origin: Origin | None, tail: str, must_fail: bool) -> Said | None:
    last = rows[-_LAST_RECORDS:][::-1].tolist()
    telling = [row for row in last if lines.stack_trace(row) or not _FAREWELL.search(lines.quote(row))]
    errors = [row for row in telling if lines.severity[row] >= Severity.ERROR]
    if not errors and any(lines.severity[row] >= Severity.ERROR for row in last):
        errors = [row for row in telling if lines.severity[row] >= Severity.WARN]
    if not last or (must_fail and not errors):
        return None
    row = (errors or telling or last)[0]
    stack = lines.stack_trace(row) or ""
    if headline := lines.exception(row):  # A crash's trace is joined to whatever line came before it.
        return Said(f'"{headline}"', headline, tail or stack, origin, fatal=True)
    body = str(lines.table["body"][row])
    fields = lines.table["attributes"][row] if not stack else ""
    error = " ".join(filter(None, (lines.quote(row), body.partition("\n")[0][:400], fields)))
    routine = Severity.UNKNOWN < lines.severity[row] <= Severity.INFO or _ACCESS_LOG.search(body[:1000])
    fatal = bool(stack) or lines.severity[row] >= Severity.FATAL
    return Said(
        lines.quote(row), "" if routine else wording.one_line(error, 1000), tail or stack or body, origin, fatal
    )


@lru_cache(maxsize=64)  # The pods of a workload mostly say the same.
def _lines_of(text: str) -> Lines:
    bodies = [line for line in text.splitlines() if line.strip()]
    given = {"time": [SECOND + number for number in range(len(bodies))], "body": bodies}
    blank = {
        name: pl.lit("" if kind == pl.Categorical else None, kind) for name, kind in LOGS.items() if name not in given
    }
    table = pl.DataFrame(given).with_columns(**blank | {"severity": pl.lit(0, pl.Int8)}).select(LOGS.names())
    return Lines.of(with_text_read(table), None, Roster(()))
