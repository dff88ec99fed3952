"""A run of GitHub Actions: its logs and test reports, and running it again."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from pydantic import BaseModel, Field

from connectors.core.errors import SourceError
from connectors.github.api import GitHub, GitHubError
from connectors.github.events import FAILED, SHA, RepositoryRef, WorkflowRun

_MOST_JOBS, _MOST_ARTIFACTS, _MOST_FILES = 5, 5, 200
_MOST_BYTES, _LOG_BYTES = 16 * 2**20, 2**19
_COMPRESSIONS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_OF_TESTS = re.compile(r"junit|test|report|result|surefire", re.IGNORECASE)
_TIMESTAMP = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE)


class _Job(BaseModel):
    id: int
    conclusion: str | None = None


class _Artifact(BaseModel):
    id: int
    name: str
    size_in_bytes: int
    expired: bool = False


class _EarlierRun(BaseModel):
    head_sha: str = Field(pattern=SHA)
    head_repository: RepositoryRef | None = None


@dataclass
class RunArtifacts:
    logs: list[str] = field(default_factory=list)
    reports: list[bytes] = field(default_factory=list)  # XML files, which may be JUnit's.
    gaps: list[str] = field(default_factory=list)


def artifacts_of(github: GitHub, run: WorkflowRun) -> RunArtifacts:
    """What has expired or is refused is a gap."""
    found, path = RunArtifacts(), f"/actions/runs/{run.id}"
    try:
        jobs = github.paginate(_Job, f"{path}/attempts/{run.run_attempt}/jobs", "jobs")
        for job in islice((job for job in jobs if job.conclusion in FAILED), _MOST_JOBS):
            log = github.download(f"/actions/jobs/{job.id}/logs")[-_LOG_BYTES:]
            found.logs.append(_TIMESTAMP.sub("", log.decode(errors="replace")))
    except SourceError as error:
        found.gaps.append(f"A job's log could not be read: {error}")
    try:
        artifacts = github.paginate(_Artifact, f"{path}/artifacts", "artifacts")
        useful = (item for item in artifacts if _OF_TESTS.search(item.name) and item.size_in_bytes <= _MOST_BYTES)
        for artifact in islice((artifact for artifact in useful if not artifact.expired), _MOST_ARTIFACTS):
            found.reports += _xml_in(github.download(f"/actions/artifacts/{artifact.id}/zip"))
    except (SourceError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        found.gaps.append(f"The test reports could not be read: {error}")
    return found


def last_good(github: GitHub, run: WorkflowRun) -> list[str]:
    """The commits on which the same workflow passed lately, the newest first."""
    branch = {"branch": run.head_branch} if run.head_branch else {}
    found = github.paginate(
        _EarlierRun, f"/actions/workflows/{run.workflow_id}/runs", "workflow_runs", status="success", **branch
    )
    return [earlier.head_sha for earlier in islice(found, 20) if earlier.head_repository == run.repository]


def rerun_once(github: GitHub, run: WorkflowRun) -> bool:
    """False if it has had its second attempt. GitHub's own count decides, so no state of ours can be lost."""
    if run.run_attempt > 1:
        return False
    if github.get(WorkflowRun, f"/actions/runs/{run.id}").run_attempt == 1:
        try:
            github.post(object, f"/actions/runs/{run.id}/rerun-failed-jobs", {})
        except GitHubError as refused:
            if "already running" not in str(refused):
                raise
    return True


def _xml_in(packed: bytes) -> Iterator[bytes]:
    room = _MOST_BYTES
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        usual = (member for member in archive.infolist() if member.compress_type in _COMPRESSIONS)
        for member in islice((member for member in usual if member.filename.lower().endswith(".xml")), _MOST_FILES):
            if member.file_size <= room:
                room -= member.file_size
                with archive.open(member) as file:
                    yield file.read(member.file_size)
