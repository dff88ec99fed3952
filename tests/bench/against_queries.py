"""A lab's time from webhook to stored report, against its bare queries.

That is the time that the same servers take to answer the investigation's queries, asked one after another with no
analysis. Inspections of databases are not among them.
"""

import json
import statistics
import time
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO

import httpx

from investigator.domain.manifest import Manifest
from tests.lab.base import BaseLab
from tests.lab.relay import Investigated

TARGET_RATIO = 2.5


@dataclass(frozen=True)
class Timing:
    seconds: float
    queries: int
    bare_seconds: float

    @classmethod
    def of(cls, lab: BaseLab, investigated: Investigated) -> "Timing":
        return cls(investigated.seconds, *_bare_queries(lab, investigated.recording))

    @property
    def ratio(self) -> float:
        return self.seconds / self.bare_seconds

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s; its {self.queries} queries alone {self.bare_seconds:.2f} s ({self.ratio:.1f}x)"


def meets_target(timings: Sequence[Timing]) -> bool:
    """Also prints the figures."""
    seconds, ratio = [timing.seconds for timing in timings], statistics.median(timing.ratio for timing in timings)
    print(f"Webhook to report: median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s")
    print(f"That is a median of {ratio:.2f}x the time of the bare queries (target {TARGET_RATIO}x)")
    return ratio <= TARGET_RATIO


def _bare_queries(lab: BaseLab, recording: bytes) -> tuple[int, float]:
    manifest = Manifest.model_validate_json(zipfile.ZipFile(BytesIO(recording)).read("manifest.json"))
    records = [*manifest.queries, *(record for probe in manifest.probes for record in probe.queries)]
    # A query that was never sent has only its description as its text.
    records = [record for record in records if record.text != str(record.query)]
    with httpx.Client(trust_env=False, timeout=30) as client:
        started = time.monotonic()
        for record in records:
            query = record.query
            if query.source == "metrics":
                window = {"start": query.window.start.timestamp(), "end": query.window.end.timestamp()}
                asked = {"query": record.text, "step": query.step_seconds, **window}
                reply = client.get(f"{lab.prometheus_url}/api/v1/query_range", params=asked)
            elif query.source == "traces":
                reply = client.get(lab.jaeger.url + record.text.removeprefix("GET "))
            else:
                _, path, body = record.text.split(" ", 2)
                reply = client.post(lab.opensearch.url + path, json=json.loads(body))
            reply.raise_for_status()
        return len(records), time.monotonic() - started
