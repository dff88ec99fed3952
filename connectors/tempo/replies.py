"""A trace as Tempo's API gives it, and as Grafana downloads it."""

from connectors.core.telemetry import otlp


class _Trace(otlp.Message):
    resource_spans: list[otlp.ResourceSpans] | None = None
    batches: list[otlp.ResourceSpans] | None = None


class TraceReply(_Trace):
    """Version 1 sends the trace itself."""

    trace: _Trace | None = None
    status: str | int = ""

    @property
    def groups(self) -> list[otlp.ResourceSpans]:
        trace = self.trace or self
        return trace.resource_spans or trace.batches or []

    @property
    def is_partial(self) -> bool:
        return self.status in ("PARTIAL", 1)
