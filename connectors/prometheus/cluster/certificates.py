"""When certificates expire, from whichever exporter watches them."""

from collections.abc import Iterator

from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.cluster_objects import Certificate, Condition, ObjectRef
from connectors.prometheus.cluster.reader import ExporterReader, moment
from connectors.prometheus.cluster.targets import address_of, at_hosts
from connectors.prometheus.promql import any_of


def read_certificate(reader: ExporterReader, subject: ObjectRef) -> Cluster:
    """Of a cert-manager Certificate, a host of the ingress, a probed address, a node, or the API server's clients."""
    found = sorted(_certificates(reader, subject), key=lambda certificate: certificate.expires or reader.fired_at)
    return Cluster(certificates=tuple(found[:1]))


def _certificates(reader: ExporterReader, subject: ObjectRef) -> Iterator[Certificate]:
    name = any_of([subject.name])
    if subject.kind == "certificate" and subject.namespace:
        yield from _managed(reader, subject)
        return
    if subject.kind == "probe":
        keeper, expiry = "server", at_hosts(reader, "probe_ssl_earliest_cert_expiry", [subject.name])
    elif subject.kind == "node":
        lives = reader.select(["kubelet_certificate_manager_(client|server)_ttl_seconds"], node=name)
        keeper, expiry = "kubelet", f"time() + min({lives})"
    elif subject.name == "apiserver":
        buckets = reader.select("apiserver_client_certificate_expiration_seconds_bucket")
        keeper, expiry = "client", f"time() + histogram_quantile(0.01, sum by (le) (rate({buckets}[5m])))"
    else:
        keeper, expiry = "ingress", reader.select("nginx_ingress_controller_ssl_expire_time_seconds", host=name)
    for row in reader.present(expiry):
        if subject.kind == "probe" and address_of(row) != subject.name:
            continue
        expires = moment(row.points[0, 1])
        yield Certificate.model_validate({"ref": subject, "origin": row.origin, "keeper": keeper, "expires": expires})


def _managed(reader: ExporterReader, subject: ObjectRef) -> Iterator[Certificate]:
    metrics = ["certmanager_certificate_(expiration_timestamp_seconds|ready_status)"]
    selector = reader.objects(metrics, namespace=any_of([subject.namespace]), name=any_of([subject.name]))
    rows = reader.present(f"{selector} > 0", ("namespace", "name", "condition"))
    expiries = [moment(row.points[0, 1]) for row in rows if not row["condition"]]
    unready = any(row["condition"] == "False" for row in rows)
    for row in rows[:1]:
        yield Certificate(
            ref=subject,
            origin=row.origin,
            keeper="cert-manager",
            expires=min(expiries, default=None),
            failure=Condition(reason="NotReady") if unready else None,
        )
