"""Captures the recordings in tests/lab/recordings, each in a shop and a Jaeger of its own."""

import csv
import gzip
import shutil
import sys
import tempfile
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path

from investigator import Report
from investigator.analysis.gather.recording import unpack
from tests.lab.cases import ALL_FAULTS, CASES, Case, alert_port, incident_of
from tests.lab.faults import Expected
from tests.lab.lab import Lab
from tests.servers import OpenSearch, Postgres, run_jaeger, run_opensearch, run_postgres
from tests.servers.network import free_port
from tests.support.service import RunningService

RECORDINGS = Path(__file__).with_name("recordings")


def record(names: Sequence[str], calm_seconds: float) -> list[str]:
    """Return the names that could not be captured. Their old recordings stay."""
    failed = []
    with run_opensearch() as opensearch, run_postgres() as postgres:
        for name in names:
            try:
                report = _capture(CASES[name], RECORDINGS / name, calm_seconds, opensearch, postgres)
            except Exception:
                # The whole set takes over twenty minutes, so one failure should not cost the rest.
                traceback.print_exc()
                failed.append(name)
                continue
            print(f"{name:<16} {first_causes(report)}")
    write_labels(RECORDINGS, {name: ALL_FAULTS[name].expected[0] if name in ALL_FAULTS else None for name in CASES})
    return failed


def first_causes(report: Report) -> str:
    causes = ", ".join(f"{cause.service} ({cause.kind}, {cause.confidence})" for cause in report.causes[:3])
    return f"{report.verdict}: {causes or 'nothing'}"


def write_labels(folder: Path, causes: Mapping[str, Expected | None]) -> None:
    with (folder / "labels.csv").open("w", newline="") as file:
        rows = csv.writer(file, lineterminator="\n")
        rows.writerow(["recording", "service", "kind"])
        for name, cause in causes.items():
            rows.writerow([name, cause.service, cause.kind] if cause else [name, "", ""])


def save(recording: bytes, target: Path) -> None:
    """If it is not fit to publish, what is at `target` stays."""
    with tempfile.TemporaryDirectory() as folder:
        fresh = Path(folder) / "recording"
        unpack(recording, fresh)
        if files := files_with_local_paths(fresh):
            raise RuntimeError(f"a path of this machine is in {', '.join(file.name for file in files)}")
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(fresh, target)


def shrink(recording: Path) -> None:
    """Compress it as far as gzip goes, and its manifest too, which holds every query's text."""
    for file in recording.rglob("*.gz"):
        file.write_bytes(gzip.compress(gzip.decompress(file.read_bytes()), mtime=0))
    manifest = recording / "manifest.json"
    manifest.with_suffix(".json.gz").write_bytes(gzip.compress(manifest.read_bytes(), mtime=0))
    manifest.unlink()


def size_of(recording: Path) -> int:
    return sum(file.stat().st_size for file in recording.rglob("*") if file.is_file())


def files_with_local_paths(recording: Path) -> list[Path]:
    folders = (Path(__file__).parents[2], sys.prefix, sys.base_prefix, Path.home(), tempfile.gettempdir())
    # Every machine has these two.
    paths = [f"{folder}/".encode() for folder in folders if str(folder) not in ("/", "/usr")]
    found = []
    for file in filter(Path.is_file, recording.rglob("*")):
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        if any(path in content for path in paths):
            found.append(file)
    return found


def _capture(case: Case, target: Path, calm_seconds: float, opensearch: OpenSearch, postgres: Postgres) -> Report:
    port = free_port()
    webhook_url = f"http://127.0.0.1:{alert_port(case, port)}/webhooks/alertmanager"
    with (
        tempfile.TemporaryDirectory() as folder,
        run_jaeger() as jaeger,
        Lab(
            webhook_url=webhook_url, opensearch=opensearch, jaeger=jaeger, postgres=postgres, layout=case.layout
        ) as lab,
        RunningService(Path(folder), port=port, **lab.environment) as service,
    ):
        lab.wait_until_calm(calm_seconds)
        if service.incidents():
            raise RuntimeError("an alert fired before the fault was on; the machine may be too busy")
        with incident_of(case, lab, service) as incident_id:
            report = Report.model_validate(service.wait_for_report(incident_id))
            save(service.client.get(report.recording).raise_for_status().content, target)
    return report
