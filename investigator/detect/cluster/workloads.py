"""Workloads whose pods do not run, and how much that matters to the alert."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

from connectors.core.cluster_objects import Condition, Pod, Ref, Workload
from connectors.core.identity import Identity
from investigator.detect.cluster.crashes import growth_in_words, last_climb, with_last_words
from investigator.detect.cluster.last_words import logged_last
from investigator.detect.cluster.pods import trouble_of
from investigator.detect.cluster.site import Site, Trouble, facts_of, told
from investigator.domain import wording
from investigator.domain.finding import Check, Finding

# For a workload that no alert is about. Any cluster has some that have been broken for long, and hurt no one.
_OLD, _OLD_FACTOR = timedelta(hours=2), 0.1
_ONE_BACK_OFF = timedelta(minutes=6)  # Trouble that shows this soon in the window was there before it.
_HARMLESS = 0.1  # Other pods serve in its place.
_DROPS_REQUESTS = 0.7  # It served, and died at work.
_WHILE_SERVING = (Check.OOM_KILLED, Check.CRASHES, Check.FAILING_PROBE)


def detect_workloads(site: Site, needed: set[Identity]) -> Iterator[Finding]:
    """`needed` are those that an alerting workload says it cannot reach. They count as if an alert named them."""
    named = site.alerting("pods", "job", "target")
    tops = {site.cluster.workload_of(each) for each in named if each.kind != "target"}
    services = needed | {site.service(each) for each in named if each.kind in ("target", "service")}
    for top in sorted({*site.pods, *site.workloads, *tops}):
        alerted = top in tops or site.service(top) in services
        if top.kind not in ("job", "cronjob"):
            yield from _workload(site, top, alerted, named)
        elif alerted:
            yield from _jobs(site, top, named)


def _workload(site: Site, top: Ref, alerted: bool, named: Sequence[Ref]) -> Iterator[Finding]:
    workload, pods = site.workloads.get(top), site.pods.get(top, [])
    troubles = [(pod, found) for pod in pods if (found := trouble_of(site, pod, alerted, of_a_job=False))]
    running = [pod for pod in pods if not pod.ending and not pod.failure]
    ready, wanted = (
        (workload.ready, workload.wanted) if workload else (sum(not pod.unready for pod in running), len(running))
    )
    facts = {"affected": f"{site.service(top)} has {ready} of {wanted} pods ready"}
    if workload and (workload.stalled or workload.updated < wanted or (troubles and len(running) > wanted)):
        facts["rollout"] = f"{workload.updated} of {wording.counted(wanted, 'pod')} updated"
    lost = 1 - min(1, ready / wanted) if wanted else 0
    alerts_pod = {trouble.check for pod, trouble in troubles if pod.ref in named}
    for check in dict.fromkeys(trouble.check for _, trouble in troubles):
        alike = [each for each in troubles if each[1].check == check]
        matters = alerted and (check in alerts_pod or not alerts_pod)
        yield from _of_pods(
            site, top, alike, named, facts, None if matters else lost, served=ready < wanted or "rollout" not in facts
        )
    if workload and not troubles and (trouble := _of_workload(site, workload, alerted)):
        yield site.finding(
            top, replace(trouble, facts=facts | trouble.facts), 1 if alerted else _strength(site, trouble, lost)
        )
    elif not troubles and running and ready >= wanted:
        summary = f"{facts['affected']}, and none has crashed lately"
        yield site.finding(top, Trouble(Check.CRASHES, summary, (workload or running[0]).origin), 0)


def _of_pods(
    site: Site,
    top: Ref,
    alike: Sequence[tuple[Pod, Trouble]],
    named: Sequence[Ref],
    facts: dict[str, str],
    lost: float | None,
    served: bool = True,
) -> Iterator[Finding]:
    """For the pods that have one trouble. `lost` is the share of pods that are missing, if no alert is on them."""
    pod, trouble = min(alike, key=lambda each: ("line" not in each[1].facts, each[0].ref not in named, each[0].ref))
    more = f". In all, {len(alike)} pods have this trouble" if alike[1:] else ""
    since = min((each.since for _, each in alike if each.since), default=None)
    trouble = replace(trouble, summary=trouble.summary + more, since=since, facts=facts | trouble.facts)
    strength = 1 if lost is None else _strength(site, trouble, lost, served)
    yield site.finding(top, trouble, strength).model_copy(
        update={"instances": tuple(each.ref.name for each, _ in alike)}
    )
    container = next((each for each in pod.containers if each.name == trouble.facts.get("container")), None)
    if trouble.check == Check.OOM_KILLED and container and (climb := last_climb(site, pod, container)):
        limit = f", against a limit of {trouble.facts['limit']}" if trouble.facts.get("limit") else ""
        summary = f"In {pod.ref.name}, the memory of the container {container.name} {growth_in_words(climb)}{limit}"
        yield site.finding(top, Trouble(Check.MEMORY_LIMIT, summary, climb.origin, since, trouble.facts), strength)


def _strength(site: Site, trouble: Trouble, lost: float, served: bool = False) -> float:
    harm = max(min(1.0, 1.5 * lost), _DROPS_REQUESTS if served and trouble.check in _WHILE_SERVING else _HARMLESS)
    start = max(site.fired_at - _OLD, site.problem.window.start + _ONE_BACK_OFF)
    return harm * (_OLD_FACTOR if trouble.since is None or trouble.since <= start else 1)


def _of_workload(site: Site, workload: Workload, alerted: bool) -> Trouble | None:
    """What holds it up, where no pod shows anything."""
    ref = workload.ref
    if (workload.ready < workload.wanted or workload.updated < workload.wanted) and (
        found := _refusal(site, ref, workload.refused)
    ):
        return replace(found, origin=workload.origin) if workload.refused else found
    updated = f"{workload.updated} of {wording.counted(workload.wanted, 'pod')} updated"
    if workload.paused and workload.updated < workload.wanted and alerted:
        return Trouble(
            Check.STUCK_ROLLOUT,
            f"The rollout of {ref} is paused, with {updated}",
            workload.origin,
            None,
            {"reason": "Paused"},
        )
    if stalled := workload.stalled:
        summary = f"The rollout of {ref} has stalled, with {updated} ({stalled.reason}){told(stalled.message)}"
        return Trouble(Check.STUCK_ROLLOUT, summary, workload.origin, stalled.since, facts_of(stalled))
    return None


def _refusal(site: Site, ref: Ref, condition: Condition | None) -> Trouble | None:
    events = site.events(ref, "FailedCreate")
    condition = condition or next(
        (Condition(reason=each.reason, message=each.message, since=each.first) for each in events), None
    )
    if condition is None:
        return None
    summary = f"The API server refuses to create the pods of {ref}{told(condition.message)}"
    origin = events[0].origin if events else site.workloads[ref].origin
    return Trouble(Check.CANNOT_CREATE, summary, origin, condition.since, facts_of(condition))


def _jobs(site: Site, top: Ref, named: Sequence[Ref]) -> Iterator[Finding]:
    """A CronJob keeps its old runs, so only the ones that the alerts name are read, or else the last."""
    cluster = site.cluster
    runs = sorted(
        (each for each in cluster.jobs if cluster.workload_of(each.ref) == top), key=lambda each: each.ref.name
    )
    lines = {ref for each in named for ref in cluster.lineage(each)}
    for job in [each for each in runs if each.ref in lines][-1:] or runs[-1:]:
        failure, name = job.failure, job.ref.name
        state = f"failed ({failure.reason})" if failure else "has not finished"
        facts = {"job": name, "affected": f"The Job {name} {state}"}
        own = (pod for pod in site.pods.get(top, ()) if job.ref in cluster.lineage(pod.ref))
        troubles = [(pod, found) for pod in own if (found := trouble_of(site, pod, alerted=True, of_a_job=True))]
        timed_out = failure is not None and failure.reason == "DeadlineExceeded"
        # The deadline kills its pods, so how they ended says nothing.
        troubles = [each for each in troubles if not (timed_out and each[1].check == Check.CRASHES)]
        if troubles and (failure or job.active):
            last = max(troubles, key=lambda each: (each[0].created or site.fired_at, each[0].ref))[1].check
            yield from _of_pods(site, top, [each for each in troubles if each[1].check == last], named, facts, None)
        elif refusal := _refusal(site, job.ref, None):
            yield site.finding(top, replace(refusal, facts=facts | refusal.facts))
        elif failure or job.active:
            ran = (failure and failure.since) or site.fired_at
            after = (
                f" after {wording.duration((ran - job.started).total_seconds())}"
                if job.started and ran > job.started
                else ""
            )
            why = failure or Condition(reason="Running")
            trouble = Trouble(
                Check.JOB_FAILED,
                f"The Job {name} {state}{after}{told(why.message)}",
                job.origin,
                why.since,
                facts | facts_of(why),
            )
            if failure and not timed_out and (said := logged_last(site, top)):
                trouble = replace(with_last_words(site, top.namespace, trouble, said), check=Check.CRASHES)
            yield site.finding(top, trouble)
        else:
            yield site.finding(top, Trouble(Check.JOB_FAILED, f"The Job {name} has not failed", job.origin), 0)
