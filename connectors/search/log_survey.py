"""What a sample of lines says about the logs: which layouts they have, and what they lack."""

from collections.abc import Iterator, Sequence

import polars as pl

from connectors.core.telemetry.survey import CoverageGap
from connectors.core.telemetry.tables import Severity
from connectors.search.layouts import LogLayout
from connectors.search.lines import LogDocument
from connectors.search.service_list import families

_ADD_A_LAYOUT = "add a layout that names the field as `{}`, in conventions/ of your playbooks folder"


def found(lines: Sequence[LogDocument], layouts: Sequence[LogLayout], searched: str) -> str:
    read = {layout.name: set(layout.read) for layout in layouts}
    known = [line for line in lines if line.has_message]
    names = sorted({max(read, key=lambda name: len(read[name] & line.fields.keys())) for line in known})
    if not names:
        return f"no lines of a known layout in {searched}"
    return f"{' and '.join(names)} lines in {families(line.key[0] for line in known)}"


def gaps(lines: Sequence[LogDocument], table: pl.DataFrame, searched: str) -> Iterator[CoverageGap]:
    if not lines:
        fix = f"check the shipper, or set elasticsearch.index; if the time is not in @timestamp, {_ADD_A_LAYOUT}"
        yield CoverageGap(f"no recent line is in {searched}", fix.format("time"))
        return
    if count := sum(not line.has_message for line in lines):
        problem = f"{count} of the newest {len(lines)} lines hold their text in no known field"
        yield CoverageGap(problem, f"if they are logs, {_ADD_A_LAYOUT.format('message')}")
    if count := sum(not line.names for line in lines):
        fix = f"have the shipper add service.name or Kubernetes metadata, or {_ADD_A_LAYOUT.format('service')}"
        yield CoverageGap(f"{count} of the newest {len(lines)} lines name no service", fix)
    if (table["severity"] == Severity.UNKNOWN).all():
        fix = f"log a level with each line, or {_ADD_A_LAYOUT.format('level')}"
        yield CoverageGap(
            f"none of the newest {len(lines)} lines has a level, so only exceptions and failure words count as errors",
            fix,
        )
    if table["trace_id"].is_null().all():
        fix = f"have the logging library add trace_id, or {_ADD_A_LAYOUT.format('trace_id')}"
        yield CoverageGap(
            f"none of the newest {len(lines)} lines has a trace id, so they cannot be tied to traces", fix
        )
