"""What an alert is about, from its labels and its link alone."""

from urllib.parse import urlencode

import pytest

from connectors.prometheus.promql import metrics_in, narrowed
from investigator.domain.alert import Alert
from tests.cluster.exporters import EXPORTER
from tests.cluster.stage import KUBELET
from tests.support.shop import START

POD = "cart-7d9f8b6c5d-x2k4p"
IN_SHOP = EXPORTER | {"namespace": "shop"}
NODE_EXPORTER = {
    "job": "node-exporter",
    "namespace": "monitoring",
    "pod": "node-exporter-x2k4p",
    "instance": "10.2.0.7:9100",
}
NOT_HONOURED = EXPORTER | {"exported_namespace": "shop"}

CASES = [
    ("KubePodCrashLooping", IN_SHOP | {"pod": POD, "container": "app"}, "", "pod", "shop/cart", "pods"),
    ("KubePodCrashLooping", NOT_HONOURED | {"exported_pod": POD}, "", "pod", "shop/cart", "pods"),
    ("KubePodCrashLooping", IN_SHOP | {"pod": POD, "node": "where-the-exporter-runs"}, "", "pod", "shop/cart", "pods"),
    ("KubePodCrashLooping", EXPORTER, "", "pod", "monitoring/kube-prometheus-stack-kube-state-metrics", "pods"),
    ("KubePodNotReady", {"namespace": "shop", "pod": "db-0", "cluster": "eu"}, "", "pod", "eu/shop/db", "pods"),
    ("PodRestarting", {"namespace": "shop", "pod": POD}, "", "pod", "shop/cart", "pods"),
    ("KubeDeploymentReplicasMismatch", NOT_HONOURED | {"deployment": "cart"}, "", "deployment", "shop/cart", "pods"),
    ("KubeDaemonSetRolloutStuck", IN_SHOP | {"daemonset": "agent"}, "", "daemonset", "shop/agent", "pods"),
    ("KubeJobFailed", IN_SHOP | {"job_name": "invoices-29012345"}, "", "job", "shop/invoices", "job"),
    ("KubeJobFailed", IN_SHOP | {"job_name": "migrate-42"}, "", "job", "shop/migrate-42", "job"),
    (
        "KubeHpaMaxedOut",
        IN_SHOP | {"horizontalpodautoscaler": "api"},
        "",
        "horizontalpodautoscaler",
        "shop/api",
        "autoscaler",
    ),
    ("CPUThrottlingHigh", {"namespace": "shop", "pod": POD, "container": "app"}, "", "pod", "shop/cart", "throttling"),
    (
        "Filling",
        KUBELET | {"namespace": "shop", "node": "n1", "persistentvolumeclaim": "data"},
        "",
        "persistentvolumeclaim",
        "shop/data",
        "volume",
    ),
    ("KubeNodeNotReady", EXPORTER | {"node": "n1"}, "", "node", "n1", "node"),
    ("KubeletTooManyPods", {"node": "n1"}, "", "node", "n1", "other"),
    ("NodeFilesystemSpaceFillingUp", NODE_EXPORTER, "", "node", "10.2.0.7", "other"),
    ("KubeCPUOvercommit", {}, "", "cluster", None, "other"),
    ("KubeStateMetricsListErrors", {}, "sum(rate(kube_state_metrics_list_total[5m])) > 1", "cluster", None, "other"),
    (
        "TargetDown",
        {"job": "cart", "service": "cart-metrics", "namespace": "shop"},
        "",
        "target",
        "shop/cart",
        "target",
    ),
    ("TargetDown", {"job": "kubelet", "service": "prometheus-kubelet"}, "", "target", "kubelet", "target"),
    ("KubeProxyDown", {}, 'absent(up{job="kube-proxy"} == 1)', "target", "kube-proxy", "target"),
    ("SiteDown", {"job": "blackbox", "instance": "https://shop.example/up"}, "", "probe", "shop.example", "probe"),
    (
        "SiteDown",
        {"job": "probe/a", "instance": "cart.shop.svc:80"},
        "probe_success == 0",
        "probe",
        "shop/cart",
        "probe",
    ),
    (
        "PostgresqlDown",
        {"job": "orders-db-exporter", "instance": "10.0.0.1:9187"},
        "pg_up == 0",
        "database",
        "orders-db",
        "other",
    ),
    (
        "RedisOutOfMemory",
        {"job": "redis_exporter_targets", "target": "redis://cache:6379"},
        "redis_up",
        "database",
        "cache",
        "other",
    ),
    (
        "KafkaLag",
        {"job": "kafka-exporter", "consumergroup": "mailer"},
        "kafka_consumergroup_lag > 9",
        "service",
        "mailer",
        "other",
    ),
    (
        "Ingress5xx",
        {"service": "ingress-nginx-metrics", "exported_service": "cart", "exported_namespace": "shop"},
        "",
        "service",
        "shop/cart",
        "requests",
    ),
    # These only look like alerts on the cluster.
    ("NodeApiLatency", {"service": "node-api"}, "", "service", "node-api", "requests"),
    ("HighErrorRate", {"service": "cart", "pod": POD, "node": "n1"}, "", "service", "cart", "requests"),
    (
        "Errors",
        {"service": "cart", "pod": POD},
        "rate(http_requests_total[5m]) * on (pod) kube_pod_info",
        "service",
        "cart",
        "requests",
    ),
    (
        "RedisCallsFail",
        {"service": "cart", "job": "cart"},
        "rate(cart_cache_errors_total[5m]) > 1",
        "service",
        "cart",
        "requests",
    ),
    (
        "RedisCallsFail",
        {"service": "cart", "job": "cart"},
        "rate(redis_client_errors_total[5m]) > 1",
        "service",
        "cart",
        "requests",
    ),
    (
        "KafkaLag",
        {"service": "mailer", "job": "mailer"},
        "kafka_consumer_records_lag_max > 9",
        "service",
        "mailer",
        "other",
    ),
    (
        "Errors",
        {"job": "web", "instance": "10.0.0.1:80"},
        "rate(node_http_requests_total[5m])",
        "service",
        "web",
        "requests",
    ),
    ("Errors", {"service": "web", "job_name": "web-scrape", "hpa": "true"}, "", "service", "web", "requests"),
    ("ChatroomErrors", {"service": "chat", "pod": "chat-0"}, "", "service", "chat", "requests"),
    ("TooManyPendingRequests", {"service": "cart", "pod": POD}, "", "service", "cart", "requests"),
    ("KubeClientErrors", {"job": "kube-controller-manager"}, "", "service", "kube-controller-manager", "requests"),
    ("QueueTooOld", {"service": "mailer"}, "queue_oldest_seconds > 600", "service", "mailer", "other"),
]


@pytest.mark.parametrize(("name", "labels", "expression", "kind", "service", "topic"), CASES)
def test_the_subject_is_what_the_rule_watches_and_never_its_exporter(name, labels, expression, kind, service, topic):
    link = f"/graph?{urlencode({'g0.expr': expression})}"
    about = Alert(labels={"alertname": name, **labels}, starts_at=START, generator_url=link).about()
    assert (about.ref.kind, about.service and str(about.service), about.topic) == (kind, service, topic)


def test_only_the_names_of_metrics_are_taken_from_an_expression():
    expression = 'sum by (a) (rate(one:x{b="two}"}[5m] offset 1h)) / on (c) group_left (d) three > bool 1e3 # four'
    assert metrics_in(expression) == ["one:x", "three"]


def test_a_labels_value_cannot_leave_its_string_in_a_query():
    assert narrowed("x", {"pod": 'a"}) or (y'}) == '(x) and on (pod) absent(nothing{pod="a\\"}) or (y"})'
