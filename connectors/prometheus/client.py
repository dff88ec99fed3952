"""Prometheus's query and rules APIs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import msgspec
import numpy as np
from numpy.typing import NDArray
from prometheus_api_client.prometheus_connect import PrometheusConnect
from urllib3.util.retry import Retry

from connectors.core.errors import SourceError
from connectors.core.http import HttpSettings
from connectors.core.links import grafana_link
from connectors.core.queries import Window, with_retries
from connectors.core.replies import hiding_credentials, stranger
from connectors.prometheus.rules import AlertingRule, RulesReply
from connectors.prometheus.session import Session

Reply = TypeVar("Reply")

# Thanos and VictoriaMetrics otherwise answer from the stores that are left. Prometheus ignores both.
_WHOLE_ANSWERS = {"partial_response": "false", "deny_partial_response": "1"}
# VictoriaMetrics otherwise looks back a whole step, so over a long one a series that has ended would seem to go on.
_AS_PROMETHEUS = {"max_lookback": "5m", **_WHOLE_ANSWERS}


class _Written(msgspec.Struct):
    metric: dict[str, str]
    values: list[Any] = []  # Absent from a native histogram.


@dataclass(frozen=True)
class Series:
    metric: dict[str, str]
    points: NDArray[np.float64]  # A row for each: its time in seconds, and a finite value.

    @classmethod
    def of(cls, written: _Written) -> "Series":
        points = np.fromiter(map(float, chain.from_iterable(written.values)), np.float64).reshape(-1, 2)
        return cls(written.metric, points[np.isfinite(points[:, 1])])


class _Remarks(msgspec.Struct):
    warnings: list[str] | None = None
    partial: bool = msgspec.field(name="isPartial", default=False)


class _Target(msgspec.Struct, rename="camel"):
    labels: dict[str, str] = {}
    last_error: str = ""


class _Targets(msgspec.Struct, rename="camel"):
    active_targets: list[_Target] = []


class _TargetsReply(msgspec.Struct):
    data: _Targets


@dataclass(frozen=True)
class Matrix:
    series: list[Series]
    warning: str | None = None  # Why it may be incomplete.


class Prometheus:
    """Each method that asks the server raises SourceError."""

    def __init__(self, settings: HttpSettings) -> None:
        self.settings = settings
        self._session = Session(settings)
        never = Retry(total=0, read=False, respect_retry_after_header=False)
        self._client = PrometheusConnect(settings.base_url, retry=never, session=self._session)

    def range(self, promql: str, window: Window, step_seconds: int, limit: int | None = None) -> Matrix:
        """A server older than Prometheus 3.2 ignores `limit`, and then only the cap on bytes holds."""
        # The client rounds times to seconds, which can miss the moment at which a rule fired.
        extra = {"start": f"{window.start.timestamp():.3f}", "end": f"{window.end.timestamp():.3f}", **_AS_PROMETHEUS}
        if limit:
            extra["limit"] = str(limit)

        def ask() -> Matrix:
            found = self._client.custom_query_range(promql, window.start, window.end, str(step_seconds), extra)
            remarks = msgspec.json.decode(self._session.last_body, type=_Remarks)
            warnings = [*(remarks.warnings or ()), *["some storage nodes did not answer"] * remarks.partial]
            series = [Series.of(each) for each in msgspec.convert(found, list[_Written])]
            said = "; ".join(warnings)
            return Matrix(series, self.settings.without_credentials(said) if said else None)

        return self._call(ask)

    def rules_named(self, name: str, labels: Mapping[str, str]) -> list[AlertingRule]:
        """The rules that could have raised an alert with these labels."""

        def ask() -> RulesReply:
            url = f"{self.settings.base_url}/api/v1/rules"
            reply = self._session.request("GET", url, {"type": "alert", "rule_name[]": name})
            return msgspec.json.decode(reply.content, type=RulesReply)

        return self._call(ask).raising(name, labels)

    def scrape_errors(self) -> dict[tuple[str, str], str]:
        """Why the last scrape of each job and instance failed. It tells only of the present."""

        def ask() -> _TargetsReply:
            reply = self._session.request("GET", f"{self.settings.base_url}/api/v1/targets", {"state": "active"})
            return msgspec.json.decode(reply.content, type=_TargetsReply)

        failed = (each for each in self._call(ask).data.active_targets if each.last_error)
        return {(each.labels.get("job", ""), each.labels.get("instance", "")): each.last_error for each in failed}

    def holds(self, rule: AlertingRule, labels: Mapping[str, str], window: Window, step_seconds: int) -> bool:
        return bool(self.series_behind(rule, labels, window, step_seconds))

    def series_behind(
        self, rule: AlertingRule, labels: Mapping[str, str], window: Window, step_seconds: int
    ) -> list[dict[str, str]]:
        """The labels of this alert's series, if the expression returns it at any time in the window."""
        matrix = self.range(rule.expression, window, step_seconds)
        found = [each.metric for each in matrix.series if rule.gives(each.metric, labels)]
        if matrix.warning and not found:
            raise SourceError(matrix.warning)
        return found

    def link(self, promql: str, window: Window) -> str:
        parameters = {
            "g0.expr": promql,
            "g0.tab": 0,
            "g0.range_input": f"{max(60, round(window.seconds))}s",
            "g0.end_input": f"{window.end:%Y-%m-%d %H:%M:%S}",
        }
        own_page = f"{self.settings.page_url}/graph?{urlencode(parameters, quote_via=quote)}"
        return grafana_link(self.settings, "prometheus", {"expr": promql, "editorMode": "code"}, window) or own_page

    def close(self) -> None:
        self._session.close()

    def _call(self, ask: Callable[[], Reply]) -> Reply:
        try:
            with hiding_credentials(self.settings):
                return with_retries(ask, self.settings.retries)
        except (ValueError, KeyError, TypeError, msgspec.MsgspecError):
            raise stranger("Prometheus") from None
