"""Jobs that failed, or do not finish."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from connectors.core.cluster_objects import Condition, Job, Ref
from investigator.detect.cluster.crashes import with_last_words
from investigator.detect.cluster.last_words import logged_last
from investigator.detect.cluster.replicas import findings_of, refusal_of, unwell_among
from investigator.detect.cluster.site import Site, Trouble, facts_of, told
from investigator.domain import wording
from investigator.domain.finding import Check, Finding


def detect_job(site: Site, top: Ref, named: Sequence[Ref]) -> Iterator[Finding]:
    """A CronJob keeps its old runs, so only the last that an alert names is read, or else the last of all."""
    cluster = site.cluster
    alerted = {ref for each in named for ref in cluster.lineage(each)}
    runs = (each for each in cluster.jobs if cluster.workload_of(each.ref) == top)
    if (job := max(runs, key=lambda each: (each.ref in alerted, each.ref), default=None)) is None:
        return
    failure, name = job.failure, job.ref.name
    if not failure and not job.active and not refusal_of(site, job):
        yield site.finding(top, Trouble(Check.JOB_FAILED, f"The Job {name} has not failed", job.origin), 0)
        return
    state = f"The Job {name} " + (f"failed ({failure.reason})" if failure else "has not finished")
    facts = {"job": name, "affected": state}
    own = (pod for pod in site.pods.get(top, ()) if job.ref in cluster.lineage(pod.ref))
    # The deadline kills its pods, so how they ended says nothing.
    timed_out = failure is not None and failure.reason == "DeadlineExceeded"
    unwell = unwell_among(site, own, alerted=True, of_a_job=True)
    if unwell := [each for each in unwell if not (timed_out and each.trouble.check == Check.CRASHES)]:
        last = max(unwell, key=lambda each: (each.pod.created or site.fired_at, each.pod.ref))
        alike = [each for each in unwell if each.trouble.check == last.trouble.check]
        yield from findings_of(site, top, alike, named, facts)
        return
    trouble = refusal_of(site, job) or _as_a_whole(site, job, state)
    if trouble.check == Check.JOB_FAILED and failure and not timed_out and (said := logged_last(site, top)):
        trouble = replace(with_last_words(site, top.namespace, trouble, said), check=Check.CRASHES)
    yield site.finding(top, replace(trouble, facts=facts | trouble.facts))


def _as_a_whole(site: Site, job: Job, state: str) -> Trouble:
    why = job.failure or Condition(reason="Running")
    seconds = ((why.since or site.fired_at) - job.started).total_seconds() if job.started else 0
    after = f" after {wording.duration(seconds)}" if seconds > 0 else ""
    return Trouble(Check.JOB_FAILED, f"{state}{after}{told(why.message)}", job.origin, why.since, facts_of(why))
