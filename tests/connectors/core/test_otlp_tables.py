import pytest

from connectors.core.parsing.otlp_tables import spans_table
from connectors.core.telemetry import otlp
from connectors.core.telemetry.tables import SpanKind


@pytest.mark.parametrize(
    ("kind", "code", "read"),
    [
        (2, 2, (SpanKind.SERVER, True)),
        ("2", "2", (SpanKind.SERVER, True)),
        ("SPAN_KIND_SERVER", "STATUS_CODE_ERROR", (SpanKind.SERVER, True)),
        ("span_kind_server", "status_code_error", (SpanKind.SERVER, True)),
        ("Client", "Error", (SpanKind.CLIENT, True)),
        ("other", "status_code_ok", (SpanKind.UNSPECIFIED, False)),
    ],
)
def test_a_kind_and_a_status_are_read_in_any_spelling(kind, code, read):
    span = otlp.Span(trace_id="a", span_id="b", start_time_unix_nano=1, kind=kind, status=otlp.SpanStatus(code))
    table = spans_table([otlp.ResourceSpans(otlp.Resource([]), [otlp.ScopeSpans([span])])])
    assert table.select("kind", "failed").row(0) == read
