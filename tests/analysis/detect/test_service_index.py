"""One service, though its metrics and its spans know it by different namespaces."""

import polars as pl
import pytest

from connectors.core.parsing.otlp_tables import spans_table
from connectors.core.telemetry import otlp
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import METRICS, Telemetry, to_nanoseconds
from investigator.analysis.detect.view import TelemetryView
from investigator.analysis.gather.define import define
from investigator.domain.alert import Alert
from tests.connectors.world import START


def spans_from(namespace):
    names = {"service.name": "cart", "service.namespace": "shop", "k8s.namespace.name": namespace}
    now = to_nanoseconds(START)
    span = otlp.Span(trace_id=namespace.encode().hex(), span_id="1", start_time_unix_nano=now, end_time_unix_nano=now)
    return otlp.ResourceSpans(otlp.Resource(otlp.from_dict(names)), [otlp.ScopeSpans([span])])


@pytest.mark.parametrize(("namespaces", "meant"), [(["prod"], "prod"), (["prod", "staging"], "shop")])
def test_the_spans_say_where_the_metrics_service_runs_unless_it_runs_in_several_places(namespaces, meant):
    metrics = pl.DataFrame([(1, "cart", "shop", "", "", "", "up", 1.0)], METRICS, orient="row")
    telemetry = Telemetry(metrics, spans_table(map(spans_from, namespaces)))
    view = TelemetryView.of(telemetry, define([Alert(labels={}, starts_at=START)], START))
    assert [series.service for series in view.series] == [Identity("cart", meant)]
    assert view.service_index.meanings(Identity("cart", "shop")) == [Identity("cart", meant)]
