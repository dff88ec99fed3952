"""A proxy that cannot reach its upstream reports another's fault, and often knows only that one's address."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from connectors.core.telemetry.addresses import host_of, is_a_name, is_loopback, service_at
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import Severity, to_nanoseconds
from investigator.analysis.detect import thresholds
from investigator.analysis.detect.callee_errors import as_of_callee, failure_of_call
from investigator.analysis.detect.change_points import find_change_point
from investigator.analysis.detect.just_changed import just_changed
from investigator.analysis.detect.listeners import listener_at
from investigator.analysis.detect.view import TelemetryView
from investigator.domain.call_graph import CallGraph
from investigator.domain.error_words import is_proxys_own
from investigator.domain.finding import CLEAR, OF_AN_UPSTREAM, Finding, FindingType

_ISTIO_CLUSTER = re.compile(r"^outbound\|[0-9]*\|[^|]*\|")
_OWN_POD = ("inbound|", "InboundPassthroughCluster")
_LOCAL = "local upstream"  # The variant of a finding on a program beside the proxy, which is part of its service.
_PROXY_PROGRAM = re.compile(
    r"(?:^|[\W_])(?:nginx|openresty|haproxy|envoy|traefik|caddy|varnish|proxy|ingress)(?:[\W_]|$)"
)
_FAILED_CHECK = "Layer7 wrong status"  # HAProxy reached the server, which said that it is unwell.
_NAMES_AN_UPSTREAM = r'upstream: "([^"]+)"'  # nginx's error log, at any level


def detect_upstreams(view: TelemetryView, findings: Sequence[Finding]) -> Iterator[Finding]:
    """From errors and warnings. Access lines have their own detector."""
    blamed = set()
    of_proxies = (found for found in findings if found.upstream is not None)
    for logged in sorted(of_proxies, key=lambda found: -found.strength):
        answered = FindingType.ERRORS if _FAILED_CHECK in logged.error else None
        check = answered or failure_of_call(logged.error) or FindingType.REFUSED_CALLS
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
    if not upstream and any(found.variant == _LOCAL and found.subject == proxy for found in findings):
        return None
    clear = [finding for finding in findings if finding.strength >= CLEAR]
    if any(finding.peer == proxy and finding.traits.call_to for finding in clear):
        return None  # Its failing calls have been put down to a callee already.
    if any(finding.subject == proxy and is_proxys_own(finding.error) for finding in clear):
        return None
    is_local, upstream, graph = _is_local(upstream), _address(upstream), view.graph
    callee = _named(view, proxy, upstream)
    if callee is None and not _has_other_suspect(view, graph, proxy, clear) and not just_changed(view, proxy, logged):
        if is_local:
            return _of_local_upstream(logged, check, upstream)
        callee = _guessed(view, proxy, upstream)
    if callee is None or _answers_so_itself(view, callee, logged):
        return None
    if not upstream and len(_served_since(view, callee, logged, pl.col("status") < 400)) >= thresholds.MIN_BAD_SAMPLES:
        return None  # Programs answer 502 for their own reasons too, and nothing says that this one called it.
    return _of_upstream(logged, check, callee)


def passed_on(view: TelemetryView, findings: Sequence[Finding], logged: Finding, upstream: str) -> Finding | None:
    """The same symptom in the upstream that gave these answers. One on the proxy's own host is part of its service."""
    proxy, address = logged.subject, _address(upstream)
    if upstream.startswith(_OWN_POD) or not (address or _is_a_proxy(view, proxy)):
        return None
    if _says_why(view, proxy) or just_changed(view, proxy, logged):
        return None
    callee = _named(view, proxy, address)
    troubled = {finding.subject for finding in findings if finding.strength >= CLEAR and finding.traits.spreads}
    may_guess = not _is_local(upstream) and troubled <= {proxy}
    serving = _others_that_serve(view, proxy)
    if callee is None and may_guess and not serving:
        callee = _guessed(view, proxy, address)
    elif callee is None and logged.check == FindingType.ERRORS:
        failing = _those_that_fail(view, proxy, serving)
        if len(failing) == 1 and not address:
            callee = failing[0]
        elif may_guess and not failing:  # Their lines clear only themselves, and not an upstream that writes none.
            guess = _guessed(view, proxy, address)
            callee = _unnamed(view, proxy, address) if guess in serving else guess
    if callee is None or callee.name == proxy.name:
        return None
    if not address and any(one.normal and (one.subject, one.check) == (callee, logged.check) for one in findings):
        return None  # Nothing but a guess speaks against its own measurements.
    summary = f"{logged.summary}, passed on from {callee}"
    hint = None if view.service_index.knows(callee) else "unknown"  # A status alone does not say why.
    return _of_upstream(logged, logged.check, callee).model_copy(update={"summary": summary, "hint": hint})


def _of_upstream(logged: Finding, check: FindingType, callee: Identity) -> Finding:
    return as_of_callee(logged, check, callee).model_copy(update={"variant": OF_AN_UPSTREAM, "operation": None})


def _of_local_upstream(logged: Finding, check: FindingType, address: str) -> Finding:
    fails = "does not answer in time" if check == FindingType.UNANSWERED_CALLS else "takes no connections"
    summary = f"{logged.subject}'s own local upstream at {address} {fails}: {logged.summary}"
    own = {"peer": None, "variant": _LOCAL, "operation": None, "summary": summary}
    return as_of_callee(logged, check, logged.subject).model_copy(update=own)


def _is_local(upstream: str) -> bool:
    return "unix:" in upstream.partition(",")[0][:20] or is_loopback(host_of(_address(upstream)))


def _is_a_proxy(view: TelemetryView, service: Identity) -> bool:
    """In front of other hosts. The common log format does not say so, since application servers write it too."""
    number = view.service_index.number(service)
    bodies = view.lines.table["body"].filter(view.lines.service == number)
    if named := bodies.str.extract(_NAMES_AN_UPSTREAM).drop_nulls().unique().to_list():
        return not any(map(_is_local, named))
    is_ingress = any(role == "ingress" and one.may_be(service) for one, role in view.telemetry.cluster.roles)
    return is_ingress or bool(_PROXY_PROGRAM.search(service.name.lower()))


def _guessed(view: TelemetryView, proxy: Identity, address: str) -> Identity | None:
    """Where no name says whose an address is, or the line has none."""
    callees = view.graph.callees(proxy)
    return callees[0] if len(callees) == 1 else _unnamed(view, proxy, address)


def _unnamed(view: TelemetryView, proxy: Identity, address: str) -> Identity | None:
    if address:
        host = host_of(address)
        return Identity(host if is_a_name(host) and "@" not in address else address)
    return Identity(f"upstream of {proxy.name}") if _is_a_proxy(view, proxy) else None


def _those_that_fail(view: TelemetryView, proxy: Identity, serving: Sequence[Identity]) -> list[Identity]:
    """The services whose own access lines show more 5xx, and that the proxy may call."""
    graph = view.graph
    callees = (one for one in serving if proxy not in graph or one in graph.callees(proxy))
    requests = {one: view.lines.served.filter(service=view.service_index.number(one)) for one in callees}
    return [
        one
        for one, own in requests.items()
        if (rise := find_change_point(own["time"].to_numpy(), (own["status"] >= 500).to_numpy(), view.clock))
        and rise.certainty >= CLEAR
    ]


def _says_why(view: TelemetryView, proxy: Identity) -> bool:
    """Whether its other errors rose too."""
    lines = view.lines
    own = np.flatnonzero(lines.service == view.service_index.number(proxy))
    errors = (lines.severity[own] >= Severity.ERROR) & ~np.isin(own, lines.access["row"].to_numpy())
    return bool(errors.any()) and find_change_point(lines.time[own], errors, view.clock) is not None


def _others_that_serve(view: TelemetryView, proxy: Identity) -> list[Identity]:
    """The upstream may be one of them under another name, and its own lines say how it does."""
    serving = (view.service_index[number] for number in view.lines.served["service"].unique().sort())
    return [one for one in serving if one != proxy]


def _address(upstream: str) -> str:
    """Without the request's path, whose words may be other services' names. A socket goes by its file's name."""
    address = _ISTIO_CLUSTER.sub("", upstream.strip("'")).split("://", 1)[-1].partition(",")[0]
    if address.startswith("unix:"):
        return address.split(":")[1].rpartition("/")[2]
    return address.partition("/")[0]


def _named(view: TelemetryView, proxy: Identity, upstream: str) -> Identity | None:
    """Upstreams are called after their services, as in `be_cart`, `shop-cart-80` and `cart@docker`."""
    if service := service_at(host_of(upstream)):
        return view.service_index.resolve(service if view.service_index.knows(service) else service.within(proxy))
    if listener := listener_at(view, proxy, upstream):
        return listener
    words = f"-{re.sub('[^0-9a-z]+', '-', upstream.lower())}-"
    names = {service.name for service in view.service_index} - {proxy.name}
    name = max(sorted(name for name in names if f"-{name.lower()}-" in words), key=len, default="")
    meant = view.service_index.meanings(Identity(name)) if name else []
    return meant[0] if len(meant) == 1 else next((one for one in meant if one.place == proxy.place), None)


def _has_other_suspect(view: TelemetryView, graph: CallGraph, proxy: Identity, clear: Sequence[Finding]) -> bool:
    """A service in trouble may be the one at that address, and must not have to compete with itself."""
    troubled = {finding.subject for finding in clear if finding.traits.spreads} - {proxy}
    if proxy in graph:
        return any(graph.reaches(proxy, other) for other in troubled)
    return any(not any(map(other.may_be, view.problem.subjects)) for other in troubled)


def _answers_so_itself(view: TelemetryView, callee: Identity, logged: Finding) -> bool:
    """Then the proxy only passes on a 502 or a 504 from further down."""
    return len(_served_since(view, callee, logged, pl.col("upstream_failure") != "")) >= thresholds.MIN_BAD_SAMPLES


def _served_since(view: TelemetryView, callee: Identity, logged: Finding, condition: pl.Expr) -> pl.DataFrame:
    if not (view.service_index.knows(callee) and logged.onset) or view.lines.access.is_empty():
        return pl.DataFrame()
    since = pl.col("time") >= to_nanoseconds(logged.onset)
    return view.lines.access.filter(since, condition, service=view.service_index.number(callee))
