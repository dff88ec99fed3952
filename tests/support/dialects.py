"""One made-up system's history, as each kind of stack would name it. The names come from the producers' manuals."""

from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from tests.servers.remote_write import Native, Series

STEP = 30
SECONDS = np.arange(-3900, 1201, STEP)
ONSET = 420
RATE = 10  # Requests a second, for each pod.
BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0)
_TAILS = ("x2k4p", "q7wzn", "b5m8d", "t9vcf")


@dataclass(frozen=True)
class Service:
    name: str
    namespace: str = "shop"
    cluster: str = ""
    callers: tuple = ()
    seconds: float = 0.02
    added: float = 0  # From the onset on.
    failing: float = 0
    busy: bool = False
    pods: int = 2
    routes: int = 1
    which: tuple = field(default=())  # Of its pods, where not all.

    @property
    def pod_names(self):
        return [f"{self.name}-7d9f8b6c5d-{_TAILS[n]}" for n in self.which or range(self.pods)]


def shop(namespace="shop", broken="payment", cluster=""):
    """`broken` fails and slows down, and its callers with it. An unrelated service has always been slow."""
    chain = ["gateway", "checkout", "payment", "ledger"]
    suffering = chain[: chain.index(broken) + 1] if broken else []
    callers = {callee: (caller,) for caller, callee in pairwise(chain)} | {"catalog": ("gateway",)}
    usual = {"gateway": 0.08, "checkout": 0.06, "payment": 0.04, "ledger": 0.02, "catalog": 0.02, "reports": 0.9}
    return [
        Service(name, namespace, cluster, callers.get(name, ()), seconds, **trouble)
        for name, seconds in usual.items()
        for trouble in [{"added": 0.6, "failing": 0.3} if name in suffering else {}]
    ]


def _counter(per_second):
    return np.cumsum(np.broadcast_to(per_second, SECONDS.shape) * STEP).astype(float)


def _during(value, usual=0.0):
    return np.where(SECONDS > ONSET, value, usual)


def _outcomes(service):
    """For good and for failed requests: how many a second, and how long each takes."""
    seconds = service.seconds + _during(service.added)
    yield False, RATE * (1 - _during(service.failing)), seconds
    if service.failing:
        yield True, RATE * _during(service.failing), seconds


def _durations(metric, labels, rate, seconds, form, per_second=1):
    count, total = _counter(rate), _counter(rate * seconds * per_second)
    if form == "native":
        bucket = np.ceil(np.log2(seconds * per_second)).astype(int)
        yield Series(
            metric, labels, Native({n: _counter(rate * (bucket == n)).round() for n in set(bucket.tolist())}, total)
        )
        return
    yield Series(f"{metric}_count", labels, count)
    yield Series(f"{metric}_sum", labels, total)
    if form == "summary":
        yield Series(metric, labels | {"quantile": "0.5"}, seconds * per_second)
        return
    for bound in BOUNDS:
        yield Series(
            f"{metric}_bucket", labels | {"le": f"{bound * per_second:g}"}, _counter(rate * (seconds <= bound))
        )
    yield Series(f"{metric}_bucket", labels | {"le": "+Inf"}, count)


def _address(pod):
    return f"10.0.{sum(pod.encode()) % 250}.{len(pod)}:8080"


def by_job(service, pod):
    return {"job": service.name, "instance": pod, "namespace": service.namespace, "cluster": service.cluster}


def by_otlp(service, pod):
    return {"job": f"{service.namespace}/{service.name}", "instance": pod}


def _in_kubernetes(service, pod):
    return {"namespace": service.namespace, "cluster": service.cluster, "pod": pod, "instance": _address(pod)}


def by_service_monitor(service, pod):
    return _in_kubernetes(service, pod) | {
        "job": f"{service.name}-svc",
        "service": f"{service.name}-svc",
        "container": "app",
    }


def by_pod_monitor(service, pod):
    return _in_kubernetes(service, pod) | {"job": "monitoring/applications", "container": "app"}


def by_annotations(service, pod):
    return _in_kubernetes(service, pod) | {"job": "kubernetes-pods", "app": service.name}


_COLLECTOR = {
    **dict.fromkeys(("job", "service"), "otel-collector"),
    "namespace": "monitoring",
    "pod": "otel-collector-5c8d7f9b6-h4n2s",
    "instance": "10.1.0.9:8889",
}


def through_collector(service, pod):
    return _COLLECTOR | {f"exported_{key}": value for key, value in by_otlp(service, pod).items()}


def through_collector_with_honoured_labels(service, pod):
    return _COLLECTOR | by_otlp(service, pod)


def http(metric, status, form="classic", per_second=1, origin=by_job):
    def dialect(service):
        for pod in service.pod_names:
            yield Series("up", origin(service, pod), np.ones(len(SECONDS)))
            for route in range(service.routes):
                for failed, rate, seconds in _outcomes(service):
                    labels = origin(service, pod) | {status: "503" if failed else "200", "route": f"/{route}"}
                    yield from _durations(metric, labels, rate / service.routes, seconds, form, per_second)

    return dialect


def spans(counter, durations, name_label, per_second, form="classic"):
    def dialect(service):
        for failed, rate, seconds in _outcomes(service):
            for kind in ("SERVER", "INTERNAL"):
                status = "STATUS_CODE_ERROR" if failed else "STATUS_CODE_UNSET"
                labels = _COLLECTOR | {
                    name_label: service.name,
                    "span_kind": f"SPAN_KIND_{kind}",
                    "status_code": status,
                }
                yield Series(counter, labels, _counter(rate * service.pods))
                yield from _durations(durations, labels, rate * service.pods, seconds, form, per_second)

    return dialect


def service_graph(service, durations=True):
    for caller in service.callers or ("user",):
        labels = _COLLECTOR | {"client": caller, "server": service.name}
        rate, seconds = RATE * service.pods / max(1, len(service.callers)), service.seconds + _during(service.added)
        yield Series("traces_service_graph_request_total", labels, _counter(rate))
        if service.failing:
            yield Series("traces_service_graph_request_failed_total", labels, _counter(rate * _during(service.failing)))
        for side in ("server", "client") if durations else ():
            yield from _durations(f"traces_service_graph_request_{side}_seconds", labels, rate, seconds, "classic")


def istio(reporters=("source", "destination"), grpc=False):
    def dialect(service):
        caller = next(iter(service.callers), "unknown")
        ends = {"source_workload": caller, "source_workload_namespace": service.namespace}
        ends |= {"destination_workload": service.name, "destination_workload_namespace": service.namespace}
        for reporter in reporters:
            for pod in replace(service, name=caller if reporter == "source" else service.name).pod_names:
                for failed, rate, seconds in _outcomes(service):
                    labels = _in_kubernetes(service, pod) | ends | {"job": "envoy-stats", "reporter": reporter}
                    labels["response_code"] = "503" if failed and not grpc else "200"
                    labels["grpc_response_status"] = ("13" if failed else "0") if grpc else ""
                    yield Series("istio_requests_total", labels, _counter(rate))
                    yield from _durations("istio_request_duration_milliseconds", labels, rate, seconds, "classic", 1000)

    return dialect


def containers(service):
    """cAdvisor and kube-state-metrics, for pods with a sidecar, and with a series for the pod as a whole."""
    kubelet = {"job": "kubelet", "service": "prometheus-kubelet", "instance": "10.2.0.1:10250", "node": "node-1"}
    exporter = {"job": "kube-state-metrics", "service": "prometheus-kube-state-metrics", "instance": "10.1.0.7:8080"}
    flat = np.ones(len(SECONDS))
    for pod in service.pod_names:
        cores = _during(0.98 if service.busy else 0.2, 0.2)
        for name, used in (("app", cores), ("proxy", 0.05), ("", cores + 0.05)):
            own = {"namespace": service.namespace, "cluster": service.cluster, "pod": pod, "container": name}
            yield Series("container_cpu_usage_seconds_total", kubelet | own, _counter(used))
            yield Series("container_memory_working_set_bytes", kubelet | own, flat * (2e8 if name else 4e8))
            if name:
                throttled = _during(8 if service.busy and name == "app" else 0)
                yield Series("container_cpu_cfs_periods_total", kubelet | own, _counter(10))
                yield Series("container_cpu_cfs_throttled_periods_total", kubelet | own, _counter(throttled))
                yield Series("kube_pod_container_status_restarts_total", exporter | own, flat * 3)
                for resource, limit in (("cpu", 1), ("memory", 8e8)):
                    labels = exporter | own | {"resource": resource}
                    yield Series("kube_pod_container_resource_limits", labels, flat * limit)
    deployment = exporter | {"namespace": service.namespace, "cluster": service.cluster, "deployment": service.name}
    deployment["pod"] = "prometheus-kube-state-metrics-6f664bc8c4-5lwq6"
    yield Series("kube_deployment_status_replicas_available", deployment, flat * service.pods)


def together(*dialects):
    return lambda service: (series for dialect in dialects for series in dialect(service))


def calls_only(service):
    return service_graph(service, durations=False)


def history(dialect, services):
    return [series for service in services for series in dialect(service)]


STABLE = "http_server_request_duration_seconds", "http_response_status_code"
OLD = "http_server_duration_milliseconds", "http_status_code"
MICROMETER = "http_server_requests_seconds", "status"
SPAN_METRICS = "traces_span_metrics_calls_total", "traces_span_metrics_duration_milliseconds", "service_name", 1000
TEMPO = "traces_spanmetrics_calls_total", "traces_spanmetrics_latency", "service", 1


def for_each(label, values, origin, **options):
    """The same requests, seen once under each value. `$` in one is the service's name."""

    def under(value):
        return http(
            *STABLE,
            origin=lambda s, pod: origin(s, pod) | dict.fromkeys(label.split(), value.replace("$", s.name)),
            **options,
        )

    return together(*map(under, values))


def beside_a_sidecar(service):
    """The service's own metric has no status that we know of."""
    yield from together(http("http_request_duration_seconds", "statusCode", "summary", origin=by_annotations), istio())(
        service
    )


def each_its_own(service):
    return {
        "gateway": istio(),
        "checkout": http(*MICROMETER, "summary", origin=by_annotations),
        "payment": http(*STABLE, "native", origin=by_otlp),
        "ledger": spans(*SPAN_METRICS),
    }.get(service.name, http(*OLD, per_second=1000, origin=by_service_monitor))(service)


def in_mid_rollout(service):
    yield from http(*OLD, per_second=1000)(replace(service, which=(0,)))
    yield from http(*STABLE, "native")(replace(service, which=(1,)))


DIALECTS = {
    "otel-stable": http(*STABLE),
    "otel-stable-native": http(*STABLE, "native", origin=by_otlp),
    "otel-without-units": http("http_server_request_duration", STABLE[1], origin=through_collector),
    "otel-old": http(*OLD, per_second=1000, origin=through_collector_with_honoured_labels),
    "span-metrics": spans(*SPAN_METRICS),
    "span-metrics-unprefixed": spans("calls_total", "duration_milliseconds", "service_name", 1000),
    "span-metrics-native": spans(*SPAN_METRICS, "native"),
    "tempo": spans(*TEMPO),
    "service-graph": service_graph,
    "istio": istio(),
    "istio-callers-only": istio(("source",)),
    "micrometer-no-buckets": http(*MICROMETER, "summary", origin=by_service_monitor),
    "micrometer-duration": http("http_server_requests_duration_seconds", "status", origin=by_pod_monitor),
    "prometheus-client": http("http_request_duration_seconds", "code", origin=by_annotations),
    "all-at-once": together(
        http(*STABLE, origin=by_service_monitor), istio(), spans(*TEMPO), service_graph, containers
    ),
    "two-replicas": for_each("prometheus_replica", "ab", by_job, form="summary"),
    "pushed-and-scraped": together(
        http(*STABLE, "native", origin=by_otlp), http(*MICROMETER, "summary", origin=by_annotations)
    ),
    "behind-two-services": for_each("job service", ("$-stable", "$-canary"), by_service_monitor, form="summary"),
    "one-chart": for_each("app_kubernetes_io_name", ("shop",), by_pod_monitor, form="summary"),
    "status-only-in-the-mesh": beside_a_sidecar,
    "each-its-own": each_its_own,
    "in-mid-rollout": in_mid_rollout,
}
