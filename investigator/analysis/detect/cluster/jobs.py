"""Jobs that failed, or do not finish."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from connectors.core.telemetry.cluster_objects import Condition, Job, ObjectRef
from investigator.analysis.detect.cluster.crashes import with_termination_reason
from investigator.analysis.detect.cluster.pods import Outage
from investigator.analysis.detect.cluster.replicas import findings_of, refusal_of, unhealthy_among
from investigator.analysis.detect.cluster.termination import logged_last
from investigator.analysis.detect.cluster.view import ClusterView, ObjectAnomaly, colon_quote, facts_of
from investigator.domain import wording
from investigator.domain.finding import Finding, FindingType


def detect_job(view: ClusterView, top: ObjectRef, named: Sequence[ObjectRef]) -> Iterator[Finding]:
    """A CronJob keeps its old runs, so only the last that an alert names is read, or else the last of all."""
    cluster = view.cluster
    alerted = {ref for alerting in named for ref in cluster.lineage(alerting)}
    runs = (run for run in cluster.jobs if cluster.workload_of(run.ref) == top)
    if (job := max(runs, key=lambda run: (run.ref in alerted, run.ref), default=None)) is None:
        return
    failure, name = job.failure, job.ref.name
    if not failure and not job.active and not refusal_of(view, job):
        yield view.finding(top, ObjectAnomaly(FindingType.JOB_FAILED, f"The Job {name} has not failed", job.origin), 0)
        return
    state = f"The Job {name} " + (f"failed ({failure.reason})" if failure else "has not finished")
    facts = {"job": name, "outcome": "failed" if failure else "unfinished", "affected": state}
    own = (pod for pod in view.pods.get(top, ()) if job.ref in cluster.lineage(pod.ref))
    # The deadline kills its pods, so how they ended says nothing.
    timed_out = failure is not None and failure.reason == "DeadlineExceeded"
    unhealthy = unhealthy_among(view, own, alerted=True, of_a_job=True, outage=Outage())
    if unhealthy := [
        failing for failing in unhealthy if not (timed_out and failing.anomaly.check == FindingType.CRASHES)
    ]:
        last = max(unhealthy, key=lambda failing: (failing.pod.created or view.fired_at, failing.pod.ref))
        alike = [failing for failing in unhealthy if failing.anomaly.check == last.anomaly.check]
        yield from findings_of(view, top, alike, named, facts)
        return
    anomaly = refusal_of(view, job) or _as_a_whole(view, job, state)
    is_unexplained = anomaly.check == FindingType.JOB_FAILED and failure and not timed_out
    if is_unexplained and (termination := logged_last(view, top)):
        anomaly = replace(with_termination_reason(view, top.namespace, anomaly, termination), check=FindingType.CRASHES)
    yield view.finding(top, replace(anomaly, facts=facts | anomaly.facts))


def _as_a_whole(view: ClusterView, job: Job, state: str) -> ObjectAnomaly:
    why = job.failure or Condition(reason="Running")
    seconds = ((why.since or view.fired_at) - job.started).total_seconds() if job.started else 0
    after = f" after {wording.duration(seconds)}" if seconds > 0 else ""
    return ObjectAnomaly(
        FindingType.JOB_FAILED, f"{state}{after}{colon_quote(why.message)}", job.origin, why.since, facts_of(why)
    )
