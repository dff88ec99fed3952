"""Made-up histories of what services share, as its exporters name it."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from tests.cluster.exporters import EXPORTER
from tests.servers.remote_write import Series
from tests.support.dialects import ONSET, SECONDS, STABLE, STEP, Service, by_service_monitor, http

NAMES = ("gateway", "cart", "search", "users", "orders", "stock", "prices", "mail", "reviews", "ads")
FAILING = {"failing": 0.4, "added": 0.8}
served = http(*STABLE, origin=by_service_monitor)


def during(value, usual=0.0, onset=ONSET):
    return np.where(onset < SECONDS, value, usual).astype(float)


def flat(value=1):
    return during(value, value)


def counter(per_second):
    return np.cumsum(np.broadcast_to(per_second, SECONDS.shape) * STEP).astype(float)


def fleet(suffering=NAMES, shape="star", names=NAMES):
    callers = (
        {callee: (caller,) for caller, callee in pairwise(names)}
        if shape == "chain"
        else dict.fromkeys(names[1:], names[:1])
    )
    return [Service(name, callers=callers.get(name, ()), **FAILING if name in suffering else {}) for name in names]


def _scraped(name, pod, namespace):
    return {
        "job": name,
        "service": name,
        "namespace": namespace,
        "pod": pod,
        "instance": f"10.3.0.{sum(pod.encode()) % 250}:9153",
    }


def coredns(failing=0.0, upstream_is_gone=False, killed=False):
    for pod in Service("coredns").pod_names:
        labels = _scraped("kube-dns", pod, "kube-system")
        alive = during(np.nan, 1) if killed else flat()
        yield Series("up", labels, np.nan_to_num(alive))
        rates = {
            "NXDOMAIN": flat(300),
            "NOERROR": during(200 - 500 * failing, 200),
            "SERVFAIL": during(500 * failing, 0.1),
        }
        for code, rate in rates.items():
            yield Series("coredns_dns_responses_total", labels | {"rcode": code}, counter(rate) * alive)
        yield Series("coredns_forward_healthcheck_broken_total", labels, counter(during(upstream_is_gone * 50)) * alive)
        own = EXPORTER | {"namespace": "kube-system", "pod": pod, "container": "coredns"}
        yield Series("kube_pod_container_status_restarts_total", own, np.ceil(counter(during(killed / 100))))
        if killed:
            yield Series("kube_pod_container_resource_limits", own | {"resource": "memory"}, flat(170 * 2**20))
            for state, reason in (("waiting", "CrashLoopBackOff"), ("last_terminated", "OOMKilled")):
                yield Series(f"kube_pod_container_status_{state}_reason", own | {"reason": reason}, during(1, np.nan))


def ingress(backends, failing=(), reloads_fail=False, honoured=False):
    for pod in Service("ingress-nginx-controller").pod_names:
        labels = _scraped("ingress-nginx-controller-metrics", pod, "ingress-nginx")
        yield Series("up", labels, flat())
        labels |= {"controller_pod": pod, "controller_namespace": "ingress-nginx"}
        yield Series("nginx_ingress_controller_config_last_reload_successful", labels, during(not reloads_fail, 1))
        for name in backends:
            behind = {
                f"{'' if honoured else 'exported_'}{key}": value
                for key, value in (("service", name), ("namespace", "shop"))
            }
            own = labels | behind | {"ingress": name, "host": f"{name}.example"}
            bad = during(8 * (name in failing))
            for status, rate in (("200", 10 - bad), ("502", bad)):
                yield Series("nginx_ingress_controller_requests", own | {"status": status}, counter(rate))


def exporter(name, **metrics):
    labels = _scraped(name, f"{name}-5c8d7f9b6-h4n2s", "data")
    yield Series("up", labels, flat())
    for metric, (values, more) in metrics.items():
        yield Series(metric, labels | more, values)


def postgres(connections=30):
    server = {"server": "orders-db.data.svc.cluster.local:5432"}
    return exporter(
        "prometheus-postgres-exporter",
        pg_up=(flat(), {}),
        pg_stat_database_numbackends=(during(connections, 30), {"datname": "orders"}),
        pg_settings_max_connections=(flat(100), server),
        pg_stat_activity_max_tx_duration=(flat(0.1), server),
    )


def redis(up=1):
    return exporter("sessions-redis-metrics", redis_up=(during(up, 1), {}))


def kafka(brokers=3):
    lagging = (during(brokers < 3), {"topic": "orders", "partition": "0"})
    return exporter(
        "kafka-exporter",
        kafka_brokers=(during(brokers, 3), {}),
        kafka_topic_partition_under_replicated_partition=lagging,
    )


def placed(names, nodes, sick=(), unready=(), trouble=None):
    """Each service has a pod in each of three zones. `nodes` gives each node's zone and pool."""
    of_zones = [
        [node for node in nodes if nodes[node][0] == zone] for zone in sorted({zone for zone, _ in nodes.values()})
    ]
    for number, name in enumerate(names):
        for place, choice in enumerate(of_zones):
            node, one = choice[number % len(choice)], Service(name, which=(place,))
            own = EXPORTER | {"namespace": "shop", "pod": one.pod_names[0]}
            yield Series("kube_pod_info", own | {"node": node}, flat())
            yield Series("kube_pod_container_status_restarts_total", own | {"container": "app"}, flat(0))
            for item in served(replace(one, **trouble or FAILING) if node in sick else one):
                gone = during(0 if item.metric == "up" else np.nan, 1) if node in unready else 1
                yield replace(item, values=item.values * gone)
    for node, (zone, pool) in nodes.items():
        labels = {"label_topology_kubernetes_io_zone": zone, "label_karpenter_sh_nodepool": pool}
        yield Series("kube_node_labels", EXPORTER | {"node": node} | labels, flat())
        for status in ("true", "unknown"):
            values = during((status == "unknown") == (node in unready), status == "true", ONSET + 30)
            yield Series(
                "kube_node_status_condition", EXPORTER | {"node": node, "condition": "Ready", "status": status}, values
            )


def killed_for_memory(name, namespace="shop", onset=ONSET):
    """With only the series that even a sparing set-up keeps."""
    own = {"namespace": namespace, "pod": Service(name).pod_names[0], "container": "app"}
    yield Series("kube_pod_container_status_restarts_total", EXPORTER | own, np.ceil(counter(during(0.01, 0, onset))))
    for state, reason in (("waiting", "CrashLoopBackOff"), ("last_terminated", "OOMKilled")):
        yield Series(
            f"kube_pod_container_status_{state}_reason", EXPORTER | own | {"reason": reason}, during(1, np.nan, onset)
        )


def cut_off(series, second, up=np.nan):
    return [
        replace(item, values=item.values * during(up if item.metric == "up" else np.nan, 1, second)) for item in series
    ]
