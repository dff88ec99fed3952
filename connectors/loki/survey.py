"""What a Loki holds."""

from collections.abc import Iterator

import polars as pl

from connectors.core.errors import SourceError
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import Window
from connectors.core.telemetry.survey import MAX_SURVEYED, CoverageGap, SourceSurvey
from connectors.core.telemetry.tables import IDENTITY_COLUMNS, Severity
from connectors.loki.api import LabelSet, LokiApi, LokiEntry, bounds
from connectors.loki.discovery import DiscoveredStreams
from connectors.loki.logql import Streams
from connectors.loki.naming import StreamNaming, table_of

_SAMPLE = 1000


def unnamed(indexed: frozenset[str]) -> CoverageGap:
    return CoverageGap(
        f"has no label that is known to name a service, among {', '.join(sorted(indexed)[:20])}",
        "name the label under `streams` in conventions/streams.yaml of your playbooks folder",
    )


def survey(api: LokiApi, found: DiscoveredStreams, naming: StreamNaming) -> SourceSurvey:
    if not found.named:
        fix = "check the URL and the tenant, and that streams have a label such as service_name or app"
        gap = unnamed(found.indexed) if found.indexed else CoverageGap("shows no logs", fix)
        return SourceSurvey("no logs", (), (gap,))
    sample: list[LokiEntry] = []
    origins: list[LokiEntry] = []  # A stand-in line for each stream, so that it is named just as its lines are.
    listed, parts = True, found.containing()
    for streams in parts:
        page = api.lines(streams.selector(), *bounds(found.window), limit=_SAMPLE // len(parts))
        sample += page.lines
        series = _series(api, streams, found.window)
        listed &= series is not None or len(page.lines) < page.limit
        origins += (LokiEntry(1, "-", labels) for labels in series or ())
    lines = table_of(sample, naming)
    rows = pl.concat([lines, table_of(origins, naming)]).select(IDENTITY_COLUMNS).unique().rows()
    services = sorted(Identity(*row) for row in rows)
    what = f"streams named by {', '.join(dict.fromkeys(part.label for part in found.named))}"
    if len(services) > MAX_SURVEYED:
        what += f"; only the first {MAX_SURVEYED:,} services are listed"
    return SourceSurvey(what, tuple(services[:MAX_SURVEYED]), tuple(_gaps(lines, listed)))


def _series(api: LokiApi, streams: Streams, window: Window) -> list[LabelSet] | None:
    try:
        return api.series(streams.selector(), window)
    except SourceError:  # There is no limit to ask for, so a large fleet's list may be too long or too slow.
        return None


def _gaps(lines: pl.DataFrame, listed: bool) -> Iterator[CoverageGap]:
    if not listed:
        yield CoverageGap(
            "did not list its streams, so only the services of the newest lines are shown",
            "let /loki/api/v1/series through the proxy; investigations do not need it",
        )
    if lines.is_empty():
        return
    if lines["trace_id"].null_count() == len(lines):
        yield CoverageGap(
            "none of the newest lines has a trace id", "log trace_id, in the text or as structured metadata"
        )
    if (lines["severity"] == Severity.UNKNOWN).all():
        yield CoverageGap("none of the newest lines has a level", "log a level, in the text or as a label named level")
