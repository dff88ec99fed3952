"""Conventions: what a stack calls its metrics. Each comes down to recipes, which are PromQL for one signal."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, StringConstraints, model_validator

from connectors.core.telemetry.cluster import Role
from connectors.core.telemetry.labels import NamingLabels
from connectors.prometheus.promql import label_name, quoted, series

_SELECTED = re.compile(r"([a-zA-Z_:][\w:]*)\{[^{}]*?\$selector")
_SERVER_ERROR = "5.."
_Name = Annotated[str, StringConstraints(min_length=1)]


def _selects_a_metric(template: str) -> str:
    if not _SELECTED.search(template):
        raise ValueError("must select a metric by name, as in my_metric{$selector}")
    if "$by" not in template:
        raise ValueError("must keep the labels that name the service, as in sum by ($by) (...)")
    if unknown := set(re.findall(r"\$([a-z]+)", template)) - {"selector", "by", "rate", "window"}:
        raise ValueError(f"has ${min(unknown)}; there are $selector, $by, $rate and $window")
    return template


def _has_no_suffix(name: str) -> str:
    if name.endswith(("_bucket", "_count", "_sum")):
        raise ValueError(f"name it without its suffix, as {name.rpartition('_')[0]}")
    return name


_Duration = Annotated[_Name, AfterValidator(_has_no_suffix)]


@dataclass(frozen=True)
class SignalQuery:
    signal: str
    metric: str  # It is worth running for a service that has this.
    template: str
    status: str = ""  # The label that the metric must have.


class RequestMetrics(BaseModel, frozen=True, extra="forbid"):
    """Metrics of requests. A duration is a classic or native histogram or a summary, named without a suffix."""

    side: Literal["server", "client"] = "server"
    seconds: tuple[_Duration, ...] = ()
    milliseconds: tuple[_Duration, ...] = ()
    counters: tuple[_Name, ...] = ()  # With none, the durations do the counting.
    status: tuple[_Name, ...] = ()  # The labels that may hold a request's status.
    failed: str = _SERVER_ERROR
    rejected: str | None = "4.."

    @property
    def statuses(self) -> str:
        """A pattern for the values that `failed` can judge. Against words, an HTTP code's would always give 0."""
        return "[0-9].*" if self.failed == _SERVER_ERROR else ".+"

    def recipes(self) -> Iterator[SignalQuery]:
        for name in self.counters if self.side == "server" else ():
            yield from self._counts(name)
        for name in (*self.seconds, *self.milliseconds):
            if self.side == "server" and not self.counters:
                yield from self._counts(name, "histogram_count")
                yield from self._counts(f"{name}_count")
            yield from self._durations(name, " / 1000" if name in self.milliseconds else "")

    def _counts(self, metric: str, function: str = "") -> Iterator[SignalQuery]:
        yield SignalQuery("request_rate", metric, _rate(metric, function))
        for status, label in zip(self.status, map(label_name, self.status), strict=True):
            # Only series with a status count, or a metric that has none would seem never to fail.
            total = _rate(metric, function, f'{label}!=""')
            for signal, pattern in (("error_ratio", self.failed), ("rejected_ratio", self.rejected)):
                if pattern:  # A service that has never failed has no such series, and its ratio is 0, not absent.
                    bad = _rate(metric, function, f'{label}=~"{quoted(pattern)}"')
                    yield SignalQuery(signal, metric, f"({bad} or 0 * {total}) / {total}", status)

    def _durations(self, name: str, unit: str) -> Iterator[SignalQuery]:
        p90 = "latency_p90" if self.side == "server" else "client_latency_p90"
        buckets = _rate(f"{name}_bucket").replace("by (", "by (le, ", 1)
        yield SignalQuery(p90, name, f"histogram_quantile(0.9, {_rate(name)}){unit}")
        yield SignalQuery(p90, f"{name}_bucket", f"histogram_quantile(0.9, {buckets}){unit}")
        if self.side == "server":
            native = f"{_rate(name, 'histogram_sum')} / {_rate(name, 'histogram_count')}"
            classic = f"{_rate(f'{name}_sum')} / {_rate(f'{name}_count')}"
            yield SignalQuery("latency_mean", name, native + unit)
            yield SignalQuery("latency_mean", f"{name}_count", classic + unit)


def _rate(metric: str, function: str = "", matcher: str = "") -> str:
    rate = f"rate({series(metric, '$selector' + (matcher and f',{matcher}'))}[$rate])"
    return f"sum by ($by) ({f'{function}({rate})' if function else rate})"


class CallMetrics(BaseModel, frozen=True, extra="forbid"):
    """A metric with a series for each caller and callee. The convention's own labels name the callee."""

    metric: _Name
    caller: NamingLabels


class MetricConvention(BaseModel, frozen=True, extra="forbid"):
    name: str
    labels: NamingLabels = NamingLabels()
    where: str = ""  # Label matchers that all of its series must meet.
    requests: RequestMetrics = RequestMetrics()
    signals: dict[str, Annotated[str, AfterValidator(_selects_a_metric)]] = {}
    calls: CallMetrics | None = None
    role: Role | None = None  # What its services are to the others. With `calls`, what the caller is.

    @model_validator(mode="after")
    def _gives_something(self) -> Self:
        if not self.recipes and not self.calls:
            raise ValueError("expected requests with a metric's name, signals or calls")
        return self

    @cached_property
    def recipes(self) -> tuple[SignalQuery, ...]:
        recipes = [recipe for recipe in self.requests.recipes() if recipe.signal not in self.signals]
        for signal, template in self.signals.items():
            # Discovery reads every series of each metric that it looks for, so one that it has anyway will do.
            metrics, sought = _SELECTED.findall(template), {recipe.metric for recipe in recipes}
            recipes.append(SignalQuery(signal, max(metrics, key=sought.__contains__), template))
        return tuple(recipes)

    def recipes_for(self, metric: str, status: str) -> list[SignalQuery]:
        return [recipe for recipe in self.recipes if metric == recipe.metric and recipe.status in ("", status)]

    @property
    def metrics(self) -> list[str]:
        """Those that discovery looks for."""
        called = [self.calls.metric] if self.calls else []
        return list(dict.fromkeys([*(recipe.metric for recipe in self.recipes), *called]))
