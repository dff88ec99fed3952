"""What cannot be scraped or probed, and certificates that run out."""

import re
from collections.abc import Iterator, Sequence
from datetime import timedelta

from connectors.core.telemetry.addresses import host_of, service_at
from connectors.core.telemetry.cluster_objects import BlackboxProbe, Certificate, ObjectRef, ScrapeTarget
from connectors.core.telemetry.identity import Identity
from investigator.analysis.detect.cluster.view import ClusterView, ObjectAnomaly, facts_of, told
from investigator.analysis.detect.view import TelemetryView
from investigator.domain import wording
from investigator.domain.call_graph import Edge
from investigator.domain.finding import Finding, FindingType

_SOON = timedelta(days=31)  # No common rule warns earlier.
_PROBE_FAILURES = {
    "Unresolved": "its name does not resolve",
    "WrongContent": "its reply lacks the expected text",
    "TimedOut": "it does not answer in time",
    "NoConnection": "it refuses the connection, or its TLS handshake fails",
    "Failed": "the exporter does not say why",
}
_KEEPERS = {
    "cert-manager": "The certificate {}",
    "ingress": "The ingress's certificate for {}",
    "kubelet": "The kubelet's certificate on {}",
    "client": "The certificate of a client of the API server",
    "server": "The certificate of {}",
}


def detect_targets(cluster_view: ClusterView, findings: Sequence[Finding]) -> Iterator[Finding]:
    """A target whose pod is unwell is told of by that pod."""
    unhealthy = {pod for each in findings if each.traits.stops_pods for pod in each.instances}
    for job in cluster_view.alerting("target"):
        targets = [each for each in cluster_view.cluster.targets if each.ref == job]
        down = [each for each in targets if each.down]
        if left := [each for each in down if each.pod not in unhealthy]:
            found = cluster_view.finding(job, _unscraped(cluster_view, job, left, len(targets)))
            yield found.model_copy(update={"instances": tuple(each.pod or each.instance for each in left)})
        elif targets and not down:
            summary = f"All {wording.counted(len(targets), 'target')} of the job {job.name} are up"
            yield cluster_view.finding(job, ObjectAnomaly(FindingType.TARGET_DOWN, summary, targets[0].origin), 0)


def _unscraped(cluster_view: ClusterView, job: ObjectRef, down: Sequence[ScrapeTarget], count: int) -> ObjectAnomaly:
    first = max(down, key=lambda each: bool(each.down and each.down.message))
    assert first.down is not None
    since = min((each.down.since for each in down if each.down and each.down.since and each.ever_up), default=None)
    facts = facts_of(first.down) | {"job": job.name, "pod": first.pod, "host": first.instance}
    facts["affected"] = f"The metrics of {job.name} are missing, so its own alerts cannot fire"
    if not first.instance:
        ever = (
            "any more"
            if first.ever_up
            else f"and has had none for {wording.duration(cluster_view.problem.window.seconds)}"
        )
        facts["reason"] = "Gone" if first.ever_up else "Never"
        return ObjectAnomaly(
            FindingType.TARGET_DOWN, f"The job {job.name} has no target {ever}", first.origin, since, facts
        )
    ready = any(pod.ref.name == first.pod and not pod.unready for pod in cluster_view.cluster.pods)
    summary = f"Prometheus cannot scrape {len(down)} of {wording.counted(count, 'target')} of the job {job.name}"
    summary += f", such as {first.pod or first.instance}{', which is ready' * ready}{told(first.down.message)}"
    return ObjectAnomaly(
        FindingType.TARGET_DOWN, summary, first.origin, since, facts | {"reason": "Ready" if ready else "Down"}
    )


def detect_probes(cluster_view: ClusterView) -> Iterator[Finding]:
    alerting = cluster_view.alerting("probe")
    expired = {
        each.ref for each in cluster_view.cluster.certificates if each.expires and each.expires <= cluster_view.fired_at
    }
    for probe in cluster_view.cluster.probes:
        failure, address = probe.failure, probe.ref.name
        recent = failure and failure.since and failure.since > cluster_view.problem.window.start + timedelta(minutes=1)
        if probe.ref in expired or not (probe.ref in alerting or recent):
            continue
        trouble = ObjectAnomaly(FindingType.PROBE_FAILED, f"The probe of {address} succeeds", probe.origin)
        if failure:
            why = _PROBE_FAILURES.get(failure.reason, f"it answers {probe.status}")
            facts = {"reason": failure.reason, "host": host_of(address), "affected": f"{address} is down from outside"}
            trouble = ObjectAnomaly(
                FindingType.PROBE_FAILED, f"The probe of {address} fails: {why}", probe.origin, failure.since, facts
            )
        found = cluster_view.finding(probe.ref, trouble, float(failure is not None))
        yield found.model_copy(update={"subject": _probed(cluster_view, probe)})


def routes_in(view: TelemetryView) -> list[Edge]:
    """The ways in from outside: from a probed address or an ingress, to the services behind it."""
    cluster_view = ClusterView(view)
    probed = (
        (_probed(cluster_view, probe), cluster_view.service(each))
        for probe in cluster_view.cluster.probes
        for each in probe.backends
    )
    return sorted(
        {
            *probed,
            *(
                (cluster_view.resolve(ingress), cluster_view.resolve(each))
                for ingress, each in cluster_view.cluster.routes
            ),
        }
    )


def _probed(cluster_view: ClusterView, probe: BlackboxProbe) -> Identity:
    host = host_of(probe.ref.name)
    alerting = (each.service for each in cluster_view.about if each.ref == probe.ref)
    return cluster_view.resolve(
        next(filter(None, alerting), None) or service_at(host) or Identity(host or probe.ref.name)
    )


def detect_certificates(cluster_view: ClusterView) -> Iterator[Finding]:
    alerting, probed = cluster_view.alerting("certificate"), cluster_view.alerting("probe")
    for each in cluster_view.cluster.certificates:
        expired = each.expires is not None and each.expires <= cluster_view.fired_at
        if each.ref in alerting or (each.ref in probed and expired):
            soon = each.expires is not None and each.expires <= cluster_view.fired_at + _SOON
            yield cluster_view.finding(each.ref, _expiring(cluster_view, each), float(soon or each.failure is not None))


def _expiring(cluster_view: ClusterView, certificate: Certificate) -> ObjectAnomaly:
    ref, expires, failure = certificate.ref, certificate.expires, certificate.failure
    host = host_of(ref.name) if ref.kind == "probe" else ref.name
    when, expired = "has not been issued", False
    if expires:
        seconds = (expires - cluster_view.fired_at).total_seconds()
        span = f"{abs(seconds) / 86_400:.0f} days" if abs(seconds) >= 172_800 else wording.duration(abs(seconds))
        expired = seconds <= 0
        when = (
            f"expired {span} before the alert" if expired else f"expires in {span}"
        ) + f", on {expires:%Y-%m-%d at %H:%M} UTC"
    renewal = f". Its renewal fails ({failure.reason}){told(failure.message)}" if failure else ""
    facts = (facts_of(failure) if failure else {}) | {"reason": certificate.keeper, "host": host}
    port = re.search(r"[^/]:(\d+)(?:/|$)", ref.name)
    facts["address"] = f"{host}:{port[1] if port else 443}"
    facts["affected"] = (
        "Its clients fail" if expired or not expires else "No one yet. Its clients will fail once it expires"
    )
    summary = f"{_KEEPERS[certificate.keeper].format(host)} {when}{renewal}"
    return ObjectAnomaly(
        FindingType.CERTIFICATE,
        summary,
        certificate.origin,
        expires if expired else failure.since if failure else None,
        facts,
    )
