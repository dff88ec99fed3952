"""Scrape targets, probes and certificates."""

from tests.cluster.stage import KUBELET, MINUTES, NODE, ONSET, during, flat
from tests.cluster.troubles.expected import Expected, Told, trouble


def _target(stage, address, pod=""):
    labels = {"job": stage.namespace, "service": "stock-metrics", "instance": address, "pod": pod}
    stage.export("up", during(0, 1), **labels)
    return labels


@trouble
def target_on_a_closed_port(stage):
    _target(stage, stage.closed_port, stage.healthy("stock")[0])
    told = Told("config", ("does not listen on the port", "connection refused"), "kubectl describe pod/stock-")
    return Expected("TargetDown", "stock", told, api=False, labels={"job": stage.namespace})


@trouble
def target_with_a_wrong_path(stage):
    _target(stage, stage.wrong_path, stage.healthy("stock")[0])
    told = Told("config", ("set up wrongly", "server returned HTTP status 404 Not Found"), "curl")
    return Expected("TargetDown", "stock", told, api=False, labels={"job": stage.namespace})


@trouble
def target_that_crashes(stage):
    (pod,) = stage.workload("stock")
    stage.crash(pod, code=137, reason="OOMKilled")
    _target(stage, stage.closed_port, pod)
    told = Told("memory", ("OOMKilled",), "kubectl set resources deployment/stock")
    return Expected("TargetDown", "stock", told, api=False, labels={"job": stage.namespace})


@trouble
def hidden_scheduler(stage):
    told = Told("config", ("never been scraped",), "kubectl get servicemonitors")
    return Expected("KubeSchedulerDown", "kube-scheduler", told, api=False, labels={"alertname": "KubeSchedulerDown"})


@trouble
def certificate_that_is_not_renewed(stage):
    said = "The certificate request has failed to complete: order is in invalid state: 403 urn:ietf:params:acme:error"
    failed = {"type": "Issuing", "status": "False", "reason": "Failed", "message": said}
    status = {"notAfter": stage.at(5 * 24 * 60), "conditions": [failed]}
    stage.create("certificates", "shop-tls", apiVersion="cert-manager.io/v1", kind="Certificate", status=status)
    labels = {
        "namespace": "cert-manager",
        "exported_namespace": stage.namespace,
        "job": "cert-manager",
        "name": "shop-tls",
    }
    stage.export(
        "certmanager_certificate_expiration_timestamp_seconds", flat(stage.now.timestamp() + 5 * 86400), **labels
    )
    told = Told("config", ("expires in 5 days", "order is in invalid state"), "--namespace=$namespace")
    alone = Told("config", ("expires in 5 days",), told.command)
    return Expected("CertManagerCertExpirySoon", "shop-tls", told, prometheus=alone, labels={"name": "shop-tls"})


def _probe(stage, address, **metrics):
    for name, values in metrics.items():
        stage.export(f"probe_{name}", values, job="blackbox", instance=address, service="blackbox-exporter")
    return {"instance": address}


@trouble
def served_certificate(stage):
    labels = _probe(
        stage,
        "https://pay.example:8443/health",
        success=flat(1),
        ssl_earliest_cert_expiry=flat(stage.now.timestamp() + 3 * 86400),
    )
    told = Told("config", ("expires in 3 days",), "openssl s_client -connect pay.example:8443")
    return Expected("BlackboxSslCertificateWillExpireSoon", "pay.example", told, api=False, labels=labels)


@trouble
def probe_that_meets_an_expired_certificate(stage):
    expiry = flat(stage.now.timestamp() + ONSET * 60)
    labels = _probe(stage, "https://old.example", success=during(0, 1), ssl_earliest_cert_expiry=expiry)
    told = Told("config", ("expired 20 min before the alert",), "openssl s_client -connect old.example:443")
    return Expected("BlackboxProbeFailed", "old.example", told, api=False, labels=labels)


@trouble
def probe_of_a_service_that_crashes(stage):
    stage.crash(stage.workload("blog")[0], code=137, reason="OOMKilled")
    address = f"http://blog.{stage.namespace}.svc.cluster.local/health"
    labels = _probe(stage, address, success=during(0, 1), http_status_code=during(0, 200), duration_seconds=flat(0.01))
    return Expected(
        "BlackboxProbeFailed", "blog", Told("memory", ("OOMKilled",), "deployment/blog"), api=False, labels=labels
    )


@trouble
def kubelet_certificate(stage):
    stage.export("kubelet_certificate_manager_client_ttl_seconds", 4 * 86400 - MINUTES * 60.0, **KUBELET, node=NODE)
    told = Told("config", ("has not rotated", "expires in 4 days"), "kubectl get certificatesigningrequests")
    return Expected("KubeletClientCertificateExpiration", NODE, told, api=False)


@trouble
def probe_with_secrets_in_its_address(stage):
    address = "https://monitor:hunter2@vault.example/health?token=s3cr3tvalue"
    labels = _probe(stage, address, success=during(0, 1), ip_protocol=during(0, 4))
    told = Told("network", ("vault.example does not resolve",), "dig vault.example")
    return Expected("BlackboxProbeFailed", "vault.example", told, api=False, labels=labels)
