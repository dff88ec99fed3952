"""Conventions: what a stack calls its metrics and its log fields. They are data, and are passed into connectors."""

from pydantic import BaseModel


class MetricConvention(BaseModel, frozen=True, extra="forbid"):
    """PromQL for each signal. `$selector`, `$by`, `$rate` and `$window` are filled in for each query."""

    name: str
    service_label: str
    instance_label: str
    signals: dict[str, str]
