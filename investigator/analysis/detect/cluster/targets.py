"""What cannot be scraped or probed, and certificates that run out."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from connectors.core.telemetry.addresses import host_of, service_at
from connectors.core.telemetry.cluster_objects import BlackboxProbe, Certificate, ObjectRef, ScrapeTarget
from connectors.core.telemetry.identity import Identity
from investigator.analysis.detect.cluster.view import ClusterView, ObjectAnomaly, colon_quote, facts_of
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
_DESCRIPTIONS = {
    "cert-manager": "The certificate {}",
    "ingress": "The ingress's certificate for {}",
    "kubelet": "The kubelet's certificate on {}",
    "client": "The certificate of a client of the API server",
    "server": "The certificate of {}",
}


def detect_targets(view: ClusterView, findings: Sequence[Finding]) -> Iterator[Finding]:
    """A target whose pod is unhealthy is reported through that pod."""
    unhealthy = {pod for finding in findings if finding.traits.stops_pods for pod in finding.instances}
    for job in view.alerting("target"):
        targets = [target for target in view.cluster.targets if target.ref == job]
        down = [target for target in targets if target.down]
        if left := [target for target in down if target.pod not in unhealthy]:
            found = view.finding(job, _unscraped(view, job, left, len(targets)))
            yield found.model_copy(update={"instances": tuple(target.pod or target.instance for target in left)})
        elif targets and not down:
            summary = f"All {wording.counted(len(targets), 'target')} of the job {job.name} are up"
            yield view.finding(job, ObjectAnomaly(FindingType.TARGET_DOWN, summary, targets[0].origin), 0)


def _unscraped(view: ClusterView, job: ObjectRef, down: Sequence[ScrapeTarget], count: int) -> ObjectAnomaly:
    first = max(down, key=lambda target: bool(target.down and target.down.message))
    assert first.down is not None
    since = min(
        (target.down.since for target in down if target.down and target.down.since and target.ever_up), default=None
    )
    facts = facts_of(first.down) | {"job": job.name, "pod": first.pod, "host": first.instance}
    facts["affected"] = f"The metrics of {job.name} are missing, so its own alerts cannot fire"
    if not first.instance:
        window = wording.duration(view.problem.window.seconds)
        ever = "any more" if first.ever_up else f"and has had none for {window}"
        facts["reason"] = "Gone" if first.ever_up else "Never"
        return ObjectAnomaly(
            FindingType.TARGET_DOWN, f"The job {job.name} has no target {ever}", first.origin, since, facts
        )
    ready = any(pod.ref.name == first.pod and not pod.unready for pod in view.cluster.pods)
    summary = f"Prometheus cannot scrape {len(down)} of {wording.counted(count, 'target')} of the job {job.name}"
    summary += f", such as {first.pod or first.instance}{', which is ready' * ready}{colon_quote(first.down.message)}"
    return ObjectAnomaly(
        FindingType.TARGET_DOWN, summary, first.origin, since, facts | {"reason": "Ready" if ready else "Down"}
    )


def detect_probes(view: ClusterView) -> Iterator[Finding]:
    alerting = view.alerting("probe")
    expired = {certificate.ref for certificate in view.cluster.certificates if _expires_by(certificate, view.fired_at)}
    for probe in view.cluster.probes:
        failure, address = probe.failure, probe.ref.name
        recent = failure and failure.since and failure.since > view.problem.window.start + timedelta(minutes=1)
        if probe.ref in expired or not (probe.ref in alerting or recent):
            continue
        anomaly = ObjectAnomaly(FindingType.PROBE_FAILED, f"The probe of {address} succeeds", probe.origin)
        if failure:
            why = _PROBE_FAILURES.get(failure.reason, f"it answers {probe.status}")
            facts = {"reason": failure.reason, "host": host_of(address), "affected": f"{address} is down from outside"}
            anomaly = ObjectAnomaly(
                FindingType.PROBE_FAILED, f"The probe of {address} fails: {why}", probe.origin, failure.since, facts
            )
        found = view.finding(probe.ref, anomaly, float(failure is not None))
        yield found.model_copy(update={"subject": _probed(view, probe)})


def routes_in(telemetry_view: TelemetryView) -> list[Edge]:
    """The ways in from outside: from a probed address or an ingress, to the services behind it."""
    view = ClusterView(telemetry_view)
    probed = {
        (_probed(view, probe), view.service(backend)) for probe in view.cluster.probes for backend in probe.backends
    }
    routed = {(view.resolve(ingress), view.resolve(backend)) for ingress, backend in view.cluster.routes}
    return sorted(probed | routed)


def _probed(view: ClusterView, probe: BlackboxProbe) -> Identity:
    host = host_of(probe.ref.name)
    alerting = (subject.service for subject in view.about if subject.ref == probe.ref)
    return view.resolve(next(filter(None, alerting), None) or service_at(host) or Identity(host or probe.ref.name))


def detect_certificates(view: ClusterView) -> Iterator[Finding]:
    alerting, probed = view.alerting("certificate"), view.alerting("probe")
    for certificate in view.cluster.certificates:
        if certificate.ref in alerting or (certificate.ref in probed and _expires_by(certificate, view.fired_at)):
            soon = _expires_by(certificate, view.fired_at + _SOON)
            yield view.finding(
                certificate.ref, _expiring(view, certificate), float(soon or certificate.failure is not None)
            )


def _expires_by(certificate: Certificate, moment: datetime) -> bool:
    return certificate.expires is not None and certificate.expires <= moment


def _expiring(view: ClusterView, certificate: Certificate) -> ObjectAnomaly:
    ref, expires, failure = certificate.ref, certificate.expires, certificate.failure
    host = host_of(ref.name) if ref.kind == "probe" else ref.name
    when, expired = "has not been issued", False
    if expires:
        seconds = (expires - view.fired_at).total_seconds()
        span = f"{abs(seconds) / 86_400:.0f} days" if abs(seconds) >= 172_800 else wording.duration(abs(seconds))
        expired = seconds <= 0
        when = f"expired {span} before the alert" if expired else f"expires in {span}"
        when += f", on {expires:%Y-%m-%d at %H:%M} UTC"
    renewal = f". Its renewal fails ({failure.reason}){colon_quote(failure.message)}" if failure else ""
    facts = (facts_of(failure) if failure else {}) | {"reason": certificate.keeper, "host": host}
    port = re.search(r"[^/]:(\d+)(?:/|$)", ref.name)
    facts["address"] = f"{host}:{port[1] if port else 443}"
    facts["affected"] = (
        "Its clients fail" if expired or not expires else "No one yet. Its clients will fail once it expires"
    )
    summary = f"{_DESCRIPTIONS[certificate.keeper].format(host)} {when}{renewal}"
    since = expires if expired else failure.since if failure else None
    return ObjectAnomaly(FindingType.CERTIFICATE, summary, certificate.origin, since, facts)
