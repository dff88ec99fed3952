"""In plain files no expression can be run, but one of their signals may be what a rule measures."""

import re
from dataclasses import replace

import numpy as np

from connectors.prometheus.promql import metrics_in
from connectors.prometheus.thresholds import Threshold
from investigator.analysis.detect.series import Series, total
from investigator.analysis.detect.view import TelemetryView
from investigator.domain.problem import Problem

_QUANTILE = re.compile(r"[(\s]*histogram_quantile\s*\(\s*(0?\.\d{1,6})\s*,", re.IGNORECASE)


def signal_measured_by(threshold: Threshold, view: TelemetryView) -> Series | None:
    """Of the alerting service as a whole. It is only a likeness until it is seen to cross the threshold on time."""
    problem = view.problem
    if len(problem.subjects) != 1 or problem.narrowed_by or threshold.sign < 0:
        return None
    services, signal = view.service_index.meanings(problem.subjects[0]), _signal(threshold.measured, problem)
    if len(services) != 1 or not (instances := view.series_of(services[0], signal)):
        return None
    if whole := [series for series in instances if not series.instance or len(instances) == 1]:
        return whole[0]
    rates = {series.instance: series for series in view.series_of(services[0], "request_rate")}
    weights = [_weights(series, rates.get(series.instance)) for series in instances]
    weighted = [replace(one, values=one.values * weight.values) for one, weight in zip(instances, weights, strict=True)]
    amount, requests = total(weighted), total(weights).values
    served = requests > 0
    return replace(amount, times=amount.times[served], values=amount.values[served] / requests[served])


def _signal(measured: str, problem: Problem) -> str:
    if problem.symptom == "errors":
        return "error_ratio" if "/" in measured and len(metrics_in(measured)) == 2 else ""
    if problem.symptom != "latency":
        return ""
    if quantile := _QUANTILE.match(measured):
        return f"latency_p{float(quantile[1]) * 100:g}"
    return "latency_mean" if [name.rpartition("_")[2] for name in metrics_in(measured)] == ["sum", "count"] else ""


def _weights(series: Series, rate: Series | None) -> Series:
    values = np.interp(series.times, rate.times, rate.values) if rate else np.ones(len(series.times))
    return replace(series, values=values)
