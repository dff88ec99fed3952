"""What the connectors of tracing servers share."""

import json
from base64 import b64decode
from collections.abc import Collection, Iterable, Iterator, Mapping

import polars as pl

from connectors.core.parsing.otlp_tables import UNKNOWN_SERVICE
from connectors.core.telemetry import otlp
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.survey import MAX_SURVEYED, CoverageGap, SourceSurvey

NAMESPACE_KEYS = ("k8s.namespace.name", "service.namespace")
CLUSTER_KEYS = ("k8s.cluster.name",)
PLACE_KEYS = (*NAMESPACE_KEYS, *CLUSTER_KEYS)
# Spans that came in through Zipkin's format carry their resource as tags of their own.
RESOURCE_TAGS = (*PLACE_KEYS, "service.instance.id", "service.version", "k8s.pod.name", "k8s.node.name")

Attributes = Mapping[str, object]


def _set_apart_by(service: Identity, resource: Attributes) -> dict[str, str]:
    """The attributes that a search must demand to leave out this namesake. Empty if it may be the service itself.

    They are demanded only once a namesake shows that they are in use, since a search for one misses spans without it.
    """
    scope = {}
    for wanted, keys in ((service.namespace, NAMESPACE_KEYS), (service.cluster, CLUSTER_KEYS)):
        stated = {key: resource[key] for key in keys if resource.get(key)}
        if wanted and stated and wanted not in stated.values():
            scope[next(iter(stated))] = wanted
    return scope


def resources_of(name: str, spans: pl.DataFrame) -> Iterator[tuple[str, Attributes]]:
    """Each trace's id, with each resource that bears this name in it."""
    rows = spans.filter(pl.col("service") == name).select("trace_id", "resource").unique(maintain_order=True)
    return ((trace, json.loads(resource)) for trace, resource in rows.iter_rows())


def sort_out(service: Identity, found: Iterable[tuple[str, Attributes]]) -> tuple[set[str], dict[str, str]]:
    """The ids of the traces that may be the service's own, and the attributes that would leave out the others."""
    own: set[str] = set()
    scope: dict[str, str] = {}
    for trace, resource in found:
        if apart := _set_apart_by(service, resource):
            scope |= apart
        else:
            own.add(trace)
    return own, scope


def spans_of(groups: Iterable[otlp.ResourceSpans]) -> list[otlp.Span]:
    scopes = (scope for group in groups for scope in group.scope_spans or group.instrumentation_library_spans)
    return [span for scope in scopes for span in scope.spans]


def spell_ids_in_hex(spans: Iterable[otlp.Span]) -> None:
    """Protobuf's own JSON writes bytes in base64, where OTLP/JSON has hex. Raises ValueError."""

    def in_hex(identifier: str) -> str:
        return b64decode(identifier).hex() if identifier.endswith("=") else identifier

    for span in spans:
        span.trace_id, span.span_id = in_hex(span.trace_id), in_hex(span.span_id)
        span.parent_span_id = span.parent_span_id and in_hex(span.parent_span_id)


def survey_of(found: str, names: Collection[str], gaps: Iterable[CoverageGap] = ()) -> SourceSurvey:
    """A list of names says nothing of namespaces."""
    gaps = list(gaps)
    named = sorted({name for name in names if name and not name.startswith(UNKNOWN_SERVICE)})
    if not names:
        gaps.append(
            CoverageGap("holds no traces", "check that services export spans to it, and the URL and the tenant")
        )
    if any(name.startswith(UNKNOWN_SERVICE) for name in names):
        gaps.append(CoverageGap("some spans name no service", "set OTEL_SERVICE_NAME in each service"))
    if len(named) > MAX_SURVEYED:
        found += f"; only the first {MAX_SURVEYED:,} services are listed"
    return SourceSurvey(found, tuple(map(Identity, named[:MAX_SURVEYED])), tuple(gaps))
