"""Jobs that failed, or do not finish."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from connectors.core.telemetry.cluster_objects import Condition, Job, ObjectRef
from investigator.analysis.detect.cluster.crashes import with_last_words
from investigator.analysis.detect.cluster.replicas import findings_of, refusal_of, unhealthy_among
from investigator.analysis.detect.cluster.termination import logged_last
from investigator.analysis.detect.cluster.view import ClusterView, ObjectAnomaly, facts_of, told
from investigator.domain import wording
from investigator.domain.finding import Finding, FindingType


def detect_job(cluster_view: ClusterView, top: ObjectRef, named: Sequence[ObjectRef]) -> Iterator[Finding]:
    """A CronJob keeps its old runs, so only the last that an alert names is read, or else the last of all."""
    cluster = cluster_view.cluster
    alerted = {ref for each in named for ref in cluster.lineage(each)}
    runs = (each for each in cluster.jobs if cluster.workload_of(each.ref) == top)
    if (job := max(runs, key=lambda each: (each.ref in alerted, each.ref), default=None)) is None:
        return
    failure, name = job.failure, job.ref.name
    if not failure and not job.active and not refusal_of(cluster_view, job):
        yield cluster_view.finding(
            top, ObjectAnomaly(FindingType.JOB_FAILED, f"The Job {name} has not failed", job.origin), 0
        )
        return
    state = f"The Job {name} " + (f"failed ({failure.reason})" if failure else "has not finished")
    facts = {"job": name, "outcome": "failed" if failure else "unfinished", "affected": state}
    own = (pod for pod in cluster_view.pods.get(top, ()) if job.ref in cluster.lineage(pod.ref))
    # The deadline kills its pods, so how they ended says nothing.
    timed_out = failure is not None and failure.reason == "DeadlineExceeded"
    unhealthy = unhealthy_among(cluster_view, own, alerted=True, of_a_job=True)
    if unhealthy := [each for each in unhealthy if not (timed_out and each.trouble.check == FindingType.CRASHES)]:
        last = max(unhealthy, key=lambda each: (each.pod.created or cluster_view.fired_at, each.pod.ref))
        alike = [each for each in unhealthy if each.trouble.check == last.trouble.check]
        yield from findings_of(cluster_view, top, alike, named, facts)
        return
    trouble = refusal_of(cluster_view, job) or _as_a_whole(cluster_view, job, state)
    if (
        trouble.check == FindingType.JOB_FAILED
        and failure
        and not timed_out
        and (said := logged_last(cluster_view, top))
    ):
        trouble = replace(with_last_words(cluster_view, top.namespace, trouble, said), check=FindingType.CRASHES)
    yield cluster_view.finding(top, replace(trouble, facts=facts | trouble.facts))


def _as_a_whole(cluster_view: ClusterView, job: Job, state: str) -> ObjectAnomaly:
    why = job.failure or Condition(reason="Running")
    seconds = ((why.since or cluster_view.fired_at) - job.started).total_seconds() if job.started else 0
    after = f" after {wording.duration(seconds)}" if seconds > 0 else ""
    return ObjectAnomaly(
        FindingType.JOB_FAILED, f"{state}{after}{told(why.message)}", job.origin, why.since, facts_of(why)
    )
