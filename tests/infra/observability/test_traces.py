import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode
from prometheus_client.parser import text_string_to_metric_families

from investigator.infra.observability import traces
from investigator.infra.observability.metrics import ServiceMetrics
from investigator.infra.observability.stats import ModelCall
from investigator.infra.observability.traces import InvestigationTrace


@pytest.fixture
def spans(monkeypatch):
    """The finished spans by name. The global provider is left alone, since a process can set it only once."""
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(traces, "_tracer", provider.get_tracer("test"))
    return lambda: {span.name: span for span in exporter.get_finished_spans()}


def test_a_model_call_is_a_span_under_its_stage_with_its_usage(spans):
    trace = InvestigationTrace()
    with trace.whole("incident", 1):
        trace.enter("conclude")
        with trace.model_call("small") as call:
            call.input_tokens, call.output_tokens, call.cost = 1200, 80, 0.25

    span = spans()["chat small"]
    assert span.parent.span_id == spans()["conclude"].context.span_id
    assert dict(span.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "small",
        "gen_ai.usage.input_tokens": 1200,
        "gen_ai.usage.output_tokens": 80,
    }
    assert trace.stats.model_calls == [ModelCall(1200, 80, 0.25)]


def test_a_model_call_that_fails_is_counted_and_its_error_text_is_in_no_span(spans):
    trace = InvestigationTrace()
    with pytest.raises(ValueError, match="hunter2"), trace.whole("incident", 1):
        trace.enter("conclude")
        with trace.model_call("small") as call:
            call.input_tokens = 1200
            raise ValueError("the key hunter2 was refused")

    status = spans()["chat small"].status
    assert (status.status_code, status.description) == (StatusCode.ERROR, "ValueError")
    assert set(spans()) == {"investigation", "conclude", "chat small"}
    assert not [name for name, span in spans().items() if "hunter2" in span.to_json()]
    assert trace.stats.model_calls == [ModelCall(input_tokens=1200)]


def test_model_calls_reach_the_metrics_with_no_tracing_and_no_report():
    trace, metrics = InvestigationTrace(), ServiceMetrics()
    for tokens, cost in ((1000, 0.25), (500, 0.125)):
        with trace.model_call("small") as call:
            call.input_tokens, call.output_tokens, call.cost = tokens, 40, cost
    metrics.job_done(trace.stats)

    assert {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(metrics.exposition().decode())
        for sample in family.samples
        if sample.name.startswith("investigator_model_")
    } == {
        ("investigator_model_calls_total",): 2,
        ("investigator_model_cost_total",): 0.375,
        ("investigator_model_tokens_total", "input"): 1500,
        ("investigator_model_tokens_total", "output"): 80,
    }
