"""What cannot be scraped or probed, and certificates that run out."""

import re
from collections.abc import Iterator, Sequence
from datetime import timedelta

from connectors.core.addresses import host_of, service_at
from connectors.core.cluster_objects import Certificate, Probe, Ref, Target
from connectors.core.identity import Identity
from investigator.detect.cluster.site import Site, Trouble, facts_of, told
from investigator.detect.scene import Scene
from investigator.domain import wording
from investigator.domain.call_graph import Edge
from investigator.domain.finding import POD_TROUBLES, Check, Finding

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


def detect_targets(site: Site, findings: Sequence[Finding]) -> Iterator[Finding]:
    """A target whose pod is unwell is told of by that pod."""
    unwell = {pod for each in findings if each.check in POD_TROUBLES for pod in each.instances}
    for job in site.alerting("target"):
        targets = [each for each in site.cluster.targets if each.ref == job]
        down = [each for each in targets if each.down]
        if left := [each for each in down if each.pod not in unwell]:
            found = site.finding(job, _unscraped(site, job, left, len(targets)))
            yield found.model_copy(update={"instances": tuple(each.pod or each.instance for each in left)})
        elif targets and not down:
            summary = f"All {wording.counted(len(targets), 'target')} of the job {job.name} are up"
            yield site.finding(job, Trouble(Check.TARGET_DOWN, summary, targets[0].origin), 0)


def _unscraped(site: Site, job: Ref, down: Sequence[Target], count: int) -> Trouble:
    first = max(down, key=lambda each: bool(each.down and each.down.message))
    assert first.down is not None
    since = min((each.down.since for each in down if each.down and each.down.since and each.ever_up), default=None)
    facts = facts_of(first.down) | {"job": job.name, "pod": first.pod, "host": first.instance}
    facts["affected"] = f"The metrics of {job.name} are missing, so its own alerts cannot fire"
    if not first.instance:
        ever = "any more" if first.ever_up else f"and has had none for {wording.duration(site.problem.window.seconds)}"
        facts["reason"] = "Gone" if first.ever_up else "Never"
        return Trouble(Check.TARGET_DOWN, f"The job {job.name} has no target {ever}", first.origin, since, facts)
    ready = any(pod.ref.name == first.pod and not pod.unready for pod in site.cluster.pods)
    summary = f"Prometheus cannot scrape {len(down)} of {wording.counted(count, 'target')} of the job {job.name}"
    summary += f", such as {first.pod or first.instance}{', which is ready' * ready}{told(first.down.message)}"
    return Trouble(Check.TARGET_DOWN, summary, first.origin, since, facts | {"reason": "Ready" if ready else "Down"})


def detect_probes(site: Site) -> Iterator[Finding]:
    alerting = site.alerting("probe")
    expired = {each.ref for each in site.cluster.certificates if each.expires and each.expires <= site.fired_at}
    for probe in site.cluster.probes:
        failure, address = probe.failure, probe.ref.name
        recent = failure and failure.since and failure.since > site.problem.window.start + timedelta(minutes=1)
        if probe.ref in expired or not (probe.ref in alerting or recent):
            continue
        trouble = Trouble(Check.PROBE_FAILED, f"The probe of {address} succeeds", probe.origin)
        if failure:
            why = _PROBE_FAILURES.get(failure.reason, f"it answers {probe.status}")
            facts = {"reason": failure.reason, "host": host_of(address), "affected": f"{address} is down from outside"}
            trouble = Trouble(
                Check.PROBE_FAILED, f"The probe of {address} fails: {why}", probe.origin, failure.since, facts
            )
        found = site.finding(probe.ref, trouble, float(failure is not None))
        yield found.model_copy(update={"subject": _probed(site, probe)})


def routes_in(scene: Scene) -> list[Edge]:
    """The ways in from outside: from a probed address or an ingress, to the services behind it."""
    site = Site(scene)
    probed = ((_probed(site, probe), site.service(each)) for probe in site.cluster.probes for each in probe.backends)
    return sorted({*probed, *((site.resolve(ingress), site.resolve(each)) for ingress, each in site.cluster.routes)})


def _probed(site: Site, probe: Probe) -> Identity:
    host = host_of(probe.ref.name)
    alerting = (each.service for each in site.about if each.ref == probe.ref)
    return site.resolve(next(filter(None, alerting), None) or service_at(host) or Identity(host or probe.ref.name))


def detect_certificates(site: Site) -> Iterator[Finding]:
    alerting, probed = site.alerting("certificate"), site.alerting("probe")
    for each in site.cluster.certificates:
        expired = each.expires is not None and each.expires <= site.fired_at
        if each.ref in alerting or (each.ref in probed and expired):
            soon = each.expires is not None and each.expires <= site.fired_at + _SOON
            yield site.finding(each.ref, _expiring(site, each), float(soon or each.failure is not None))


def _expiring(site: Site, certificate: Certificate) -> Trouble:
    ref, expires, failure = certificate.ref, certificate.expires, certificate.failure
    host = host_of(ref.name) if ref.kind == "probe" else ref.name
    when, expired = "has not been issued", False
    if expires:
        seconds = (expires - site.fired_at).total_seconds()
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
    return Trouble(
        Check.CERTIFICATE,
        summary,
        certificate.origin,
        expires if expired else failure.since if failure else None,
        facts,
    )
