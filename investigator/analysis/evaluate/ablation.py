"""A recording without some of its signals, to measure what each is worth."""

from collections.abc import Collection
from dataclasses import replace

from connectors.core.telemetry.tables import SOURCES, Telemetry
from investigator.analysis.gather.recording import Recording
from investigator.domain.report import Gap


def without_signals(recording: Recording, signals: Collection[str]) -> Recording:
    """As if those sources had not been set up. `calls` is the listed call graph, so traces keep their parent links."""
    telemetry, manifest = _without(recording.telemetry, signals), recording.manifest
    if manifest is None:
        return replace(recording, telemetry=telemetry)
    probes = [
        (probe, answer)
        for probe, answer in zip(manifest.probes, recording.probe_telemetry, strict=True)
        if not any(record.query.source in signals for record in probe.queries)
    ]
    gaps = (Gap(source=source, reason="the recording has none") for source in SOURCES if source in signals)
    rest = {
        "queries": tuple(record for record in manifest.queries if record.query.source not in signals),
        "probes": tuple(probe for probe, _ in probes),
        "gaps": (*(gap for gap in manifest.gaps if gap.source not in signals), *gaps),
        "reach": manifest.reach.model_copy(update={"in_call_graph": ()} if "calls" in signals else {}),
        "transcript": None,  # A model's replies cite evidence by number.
    }
    answers = [_without(answer, signals) for _, answer in probes]
    return replace(recording, telemetry=telemetry, manifest=manifest.model_copy(update=rest), probe_telemetry=answers)


def _without(telemetry: Telemetry, signals: Collection[str]) -> Telemetry:
    return replace(
        telemetry.with_tables(lambda source, table: table.clear() if source in signals else table),
        dropped_spans=telemetry.dropped_spans.clear() if "traces" in signals else telemetry.dropped_spans,
        calls=telemetry.calls.clear() if "calls" in signals else telemetry.calls,
    )
