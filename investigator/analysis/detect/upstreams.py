"""A proxy that cannot reach its upstream reports another's fault, and often knows only that one's address."""

import re
from collections.abc import Iterator, Sequence
from datetime import timedelta

import polars as pl

from connectors.core.telemetry.addresses import host_of, is_a_name, service_at
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import to_nanoseconds
from investigator.analysis.detect import thresholds
from investigator.analysis.detect.callee_errors import as_of_callee, failure_of_call
from investigator.analysis.detect.view import TelemetryView
from investigator.domain.call_graph import CallGraph
from investigator.domain.finding import CLEAR, OF_AN_UPSTREAM, Finding, FindingType

_RECENT_CHANGE = timedelta(minutes=5)
_ISTIO_CLUSTER = re.compile(r"^outbound\|[0-9]*\|[^|]*\|")
_OWN_POD = "inbound|"


def detect_upstreams(view: TelemetryView, findings: Sequence[Finding]) -> Iterator[Finding]:
    """From error lines. Access lines have their own detector."""
    blamed = set()
    of_proxies = (found for found in findings if found.upstream is not None)
    for logged in sorted(of_proxies, key=lambda found: -found.strength):
        check = failure_of_call(logged.error) or FindingType.REFUSED_CALLS
        found = upstream_finding(view, findings, logged, check, logged.upstream or "")
        if found and found.subject not in blamed:
            blamed.add(found.subject)
            yield found


def upstream_finding(
    view: TelemetryView, findings: Sequence[Finding], logged: Finding, check: FindingType, upstream: str
) -> Finding | None:
    proxy = logged.subject
    if upstream.startswith(_OWN_POD):  # A sidecar cannot reach the program beside it.
        return as_of_callee(logged, check, proxy).model_copy(update={"peer": None})
    clear = [finding for finding in findings if finding.strength >= CLEAR]
    if any(finding.peer == proxy and finding.traits.call_to for finding in clear):
        return None  # Its failing calls have been put down to a callee already.
    upstream, graph = _address(upstream), CallGraph(view.edges)
    callee = _named(view, proxy, upstream)
    if callee is None and not _has_other_suspect(view, graph, proxy, clear) and not _just_changed(view, logged):
        callees = graph.callees(proxy)
        callee = callees[0] if len(callees) == 1 else _by_address(upstream)
    if callee is None or _answers_so_itself(view, callee, logged):
        return None
    return as_of_callee(logged, check, callee).model_copy(update={"variant": OF_AN_UPSTREAM, "operation": None})


def _address(upstream: str) -> str:
    """Without the request's path, whose words may be other services' names. A socket goes by its file's name."""
    address = _ISTIO_CLUSTER.sub("", upstream).split("://", 1)[-1].partition(",")[0]
    if address.startswith("unix:"):
        return address.split(":")[1].rpartition("/")[2]
    return address.partition("/")[0]


def _named(view: TelemetryView, proxy: Identity, upstream: str) -> Identity | None:
    """Upstreams are called after their services, as in `be_cart`, `shop-cart-80` and `cart@docker`."""
    if service := service_at(host_of(upstream)):
        return view.service_index.resolve(service if view.service_index.knows(service) else service.within(proxy))
    words = f"-{re.sub('[^0-9a-z]+', '-', upstream.lower())}-"
    names = {service.name for service in view.service_index} - {proxy.name}
    name = max(sorted(name for name in names if f"-{name.lower()}-" in words), key=len, default="")
    meant = view.service_index.meanings(Identity(name)) if name else []
    return meant[0] if len(meant) == 1 else next((one for one in meant if one.place == proxy.place), None)


def _by_address(address: str) -> Identity | None:
    host = host_of(address)
    name = host if is_a_name(host) and "@" not in address else address
    return Identity(name) if name else None


def _has_other_suspect(view: TelemetryView, graph: CallGraph, proxy: Identity, clear: Sequence[Finding]) -> bool:
    """A service in trouble may be the one at that address, and must not have to compete with itself."""
    troubled = {finding.subject for finding in clear if finding.traits.spreads} - {proxy}
    if proxy in graph:
        return any(graph.reaches(proxy, other) for other in troubled)
    return any(not any(map(other.may_be, view.problem.subjects)) for other in troubled)


def _answers_so_itself(view: TelemetryView, callee: Identity, logged: Finding) -> bool:
    """Then the proxy only passes on a 502 or a 504 from further down."""
    if not (view.service_index.knows(callee) and logged.onset) or view.lines.access.is_empty():
        return False
    since = pl.col("time") >= to_nanoseconds(logged.onset)
    own = view.lines.access.filter(since, pl.col("upstream_failure") != "", service=view.service_index.number(callee))
    return len(own) >= thresholds.MIN_BAD_SAMPLES


def _just_changed(view: TelemetryView, logged: Finding) -> bool:
    """Then the address, or the timeout, may be what is wrong."""
    own = (change for change in view.telemetry.changes if change.service == logged.subject.name)
    return any(logged.onset and timedelta() <= logged.onset - change.time <= _RECENT_CHANGE for change in own)
