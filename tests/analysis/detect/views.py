"""Tiny telemetry views, spelt out span by span."""

from connectors.core.parsing.otlp_tables import logs_table, spans_table
from connectors.core.telemetry import otlp
from connectors.core.telemetry.tables import SpanKind, Telemetry
from investigator.analysis.detect.view import TelemetryView
from investigator.analysis.gather.define import define
from investigator.domain.alert import Delivery
from tests.support.shop import ALERT, alert_body, at

_EPOCH = 1_772_366_400 * 10**9


def span(number, parent, service, start, end, kind=SpanKind.UNSPECIFIED, failed=False, trace=1, **attributes):
    """Times are in milliseconds. Attribute names take `_` for `.`."""
    made = otlp.Span(
        trace_id=f"{trace:032x}",
        span_id=f"{number:016x}",
        parent_span_id=parent and f"{parent:016x}",
        start_time_unix_nano=_EPOCH + start * 10**6,
        end_time_unix_nano=_EPOCH + end * 10**6,
        name=f"span {number}",
        kind=int(kind),
        status=otlp.SpanStatus(2) if failed else None,
        attributes=otlp.from_dict({name.replace("_", "."): value for name, value in attributes.items()}),
    )
    return otlp.ResourceSpans(_resource(service), [otlp.ScopeSpans([made])])


def line(service, text, second=0):
    record = otlp.LogRecord(time_unix_nano=_EPOCH + second * 10**9, body=otlp.AnyValue.of(text))
    return otlp.ResourceLogs(_resource(service), [otlp.ScopeLogs([record])])


def view_of(spans=(), lines=()):
    problem = define(Delivery.model_validate(alert_body()).alerts, at(ALERT))
    return TelemetryView.of(Telemetry(traces=spans_table(spans), logs=logs_table(lines)), problem)


def by_number(view, values):
    """The values of the spans, by the number that the test gave each."""
    return dict(zip(view.spans.column("span_id").tolist(), values.tolist(), strict=True))


def _resource(service):
    namespace, _, name = service.rpartition("/")
    return otlp.Resource(otlp.from_dict({"service.name": name, "k8s.namespace.name": namespace}))
