"""The service behind an address that a proxy names, as far as the telemetry says who listens there."""

import re
from collections.abc import Iterator

import polars as pl

from connectors.core.telemetry.addresses import host_of, is_loopback
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import IDENTITY_COLUMNS, SpanKind, attribute, resource_attribute
from investigator.analysis.detect.service_index import identities_in
from investigator.analysis.detect.view import TelemetryView

_SERVED_ON = ("server.port", "net.host.port", "network.local.port")
_ANNOUNCES = r"(?i)\b(?:listening|running|serving|started)\b.{{0,40}}?(?:\S:|\bports?(?:\(s\))?[ :=]+|\bon :?){}\b"


def listener_at(view: TelemetryView, proxy: Identity, address: str) -> Identity | None:
    """None unless it is one service, and another than the proxy."""
    if not (port := re.search(r":([0-9]{1,5})$", address)):
        return None
    if is_loopback(host_of(address)):
        hosts = _hosts_of(view, proxy)  # Each pod has its own loopback.
        named = {view.service_index.resolve(service) for service in _on_local_port(view, port[1])}
        found = {one for one in named if not (hosts and (own := _hosts_of(view, one))) or hosts & own}
    else:
        found = {view.service_index.resolve(service) for known, service in _addresses(view) if known == address}
    return found.pop() if len(found) == 1 and proxy not in found else None


def _addresses(view: TelemetryView) -> Iterator[tuple[str, Identity]]:
    """Those on which a service answered a traced call, or was scraped."""
    yield from ((address, view.service_index[number]) for address, number in view.addresses.items())
    yield from ((series.instance, series.service) for series in view.series)


def _on_local_port(view: TelemetryView, port: str) -> Iterator[Identity]:
    for address, service in _addresses(view):
        if address.endswith(f":{port}") and is_loopback(host_of(address)):
            yield service
    served = view.telemetry.traces.filter(pl.col("kind") == SpanKind.SERVER).unique(
        [*IDENTITY_COLUMNS, "name"], maintain_order=True
    )
    yield from identities_in(served.filter(attribute(*_SERVED_ON) == port))
    yield from identities_in(view.telemetry.logs.filter(pl.col("body").str.contains(_ANNOUNCES.format(port))))


def _hosts_of(view: TelemetryView, service: Identity) -> set[str]:
    tables = (view.telemetry.traces, view.telemetry.logs)
    resources = (table.filter(service=service.name)["resource"].unique().drop_nulls() for table in tables)
    named = (resource_attribute(own, "k8s.pod.name", "host.name") for own in resources if len(own))
    return {host for hosts in named for host in hosts if host}
