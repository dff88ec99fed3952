"""Measuring what a proposed hypothesis predicts. The model names a metric or a phrase, and never writes a query."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import to_nanoseconds
from connectors.prometheus.promql import any_of, metrics_in, quoted
from investigator.analysis.detect import thresholds
from investigator.analysis.detect.change_points import Flags, Ints
from investigator.analysis.detect.series import Series, find_shift_at_alert
from investigator.analysis.gather.plan import metric_query
from investigator.analysis.gather.provider import Probed
from investigator.analysis.probes.contrast import chance_of
from investigator.analysis.probes.probe import MIN_NEW
from investigator.analysis.probes.queried import log_search, read_log_search
from investigator.domain import wording
from investigator.domain.enrichment import Result
from investigator.domain.finding import Finding, FindingType
from investigator.domain.manifest import ProbeRequest
from investigator.domain.playbook_probes import LogSearchRule
from investigator.domain.problem import ALERT_EXPRESSION
from investigator.engine.agents.replies import Predicts
from investigator.engine.tools.recording_index import RecordingIndex, clock

Ask = Callable[[Sequence[ProbeRequest]], list[Probed]]

NAME = "the model's probe"
_CERTAIN = 0.5
_CHANCE = 0.001  # Strict, since a model may try several.
_MORE_OFTEN = 3
_METRIC_NAME = re.compile(r"[a-zA-Z_:][\w:]*", re.ASCII)
_OF_REQUESTS = re.compile(r"(requests?|calls|responses|handled)_(total|count|duration|latency|seconds)|server_duration")
_COUNTER = ("_total", "_sum", "_count", "_bucket")
_SERVICE_LABELS = ("service", "service_name", "app", "app_kubernetes_io_name", "application", "job", "container")
_ENDINGS = re.compile(r"status.?code|(^|\.)status$|^(error|exception|outcome)\b")
_STEM = 4
_SHORT_TERMS = ("gc", "io", "fd", "db")
_SAYS_NOTHING = {
    *("error", "errors", "fail", "fails", "failed", "failing", "failure", "exception", "request", "requests", "call"),
    *("calls", "slow", "warn", "warning", "info", "total", "seconds", "count", "rate", "with", "from", "that", "this"),
    *("have", "the", "and", "for", "not", "was", "has", "are", "its", "service", "answered", "status", "unhandled"),
    *("http", "get", "post", "put", "fatal", "traceback", "internal", "server", "bad", "gateway", "unavailable"),
}


@dataclass(frozen=True)
class Prediction:
    service: Identity
    predicts: Predicts
    subject: str


@dataclass(frozen=True)
class PredictionResult:
    result: Result
    summary: str
    finding: Finding | None = None  # Where it held.


@dataclass
class PredictionChecker:
    recording: RecordingIndex
    ask: Ask
    can_search_logs: bool
    probed: dict[str, Probed] = field(default_factory=dict)

    def measure(self, prediction: Prediction) -> PredictionResult:
        if self._is_a_symptom(prediction):
            return PredictionResult("unmeasured", f'"{prediction.subject}" is a symptom, which any cause would show')
        return {"logs_say": self._logs, "spans_have": self._spans}.get(prediction.predicts, self._metric)(prediction)

    def _is_a_symptom(self, prediction: Prediction) -> bool:
        subject, rule = prediction.subject.lower(), self.recording.problem.rule
        if prediction.predicts.startswith("metric"):
            alerting = [ALERT_EXPRESSION, *(metrics_in(rule.expression) if rule else ())]
            return (
                thresholds.rule_for(subject).check.traits.view in ("failure", "time", "traffic")
                or subject in alerting
                or bool(_OF_REQUESTS.search(subject))
            )
        is_an_ending = prediction.predicts == "spans_have" and bool(_ENDINGS.search(subject.partition("=")[0].strip()))
        return is_an_ending or not stems_in(prediction.subject)

    def _fetched(self, request: ProbeRequest) -> Probed:
        request = request.model_copy(update={"name": NAME})
        if request.key not in self.probed:
            (self.probed[request.key],) = self.ask([request])
        return self.probed[request.key]

    def _metric(self, prediction: Prediction) -> PredictionResult:
        recording, service, signal = self.recording, prediction.service, prediction.subject
        held = {name.lower(): series for name, series in recording.series_of(service).items()}
        instances, key = held.get(signal.lower(), []), None
        if not instances and recording.outcome.manifest.reach.promql and _METRIC_NAME.fullmatch(signal):
            probed = self._fetched(self._metric_request(service, signal))
            if failure := probed.record.failure:
                return PredictionResult("unmeasured", f"{signal} of {service} could not be fetched: {failure[1]}")
            title = f"the rate of {signal}" if signal.endswith(_COUNTER) else signal
            instances = [replace(series, signal=title) for series in recording.gathered.beside(probed.telemetry).series]
            key = probed.record.key
        if not instances:
            return PredictionResult("unmeasured", f"{service} has no metric {signal}")
        return self._shifted(instances, prediction, key)

    def _metric_request(self, service: Identity, metric: str) -> ProbeRequest:
        problem, reach = self.recording.problem, self.recording.outcome.manifest.reach
        query = metric_query(problem, metric, [service], problem.window)
        names = quoted(any_of(identity.name for identity in reach.names_of(service)))
        places = zip(("cluster", "namespace"), service.place, strict=True)
        place = "".join(f',{label}=~"{quoted(any_of([value]))}|"' for label, value in places if value)
        matchers = [f'{label}=~"(.*/)?({names})"' for label in _SERVICE_LABELS]
        matchers.append(f'pod=~"({names})(-[a-z0-9]+)?-([a-z0-9]{{5}}|[0-9]+)"')
        selectors = (f"{metric}{{{matcher}{place}}}" for matcher in matchers)
        shape = f"sum(rate({{}}[{query.rate_seconds}s]))" if metric.endswith(_COUNTER) else "avg({})"
        expression = " or ".join(map(shape.format, selectors))  # The first label that names the service.
        queries = (query.model_copy(update={"expression": expression}),)
        return ProbeRequest(name=NAME, subject=service, variant=metric, queries=queries)

    def _shifted(self, instances: Sequence[Series], prediction: Prediction, probe: str | None) -> PredictionResult:
        signal, sign = instances[0].signal, 1 if prediction.predicts == "metric_rises" else -1
        rule, alert = thresholds.rule_for(signal), self.recording.gathered.clock
        shifts = [(shift, series) for series in instances if (shift := find_shift_at_alert(series, alert, rule, sign))]
        best = max(shifts, key=lambda pair: pair[0].certainty, default=None)
        if best and best[0].certainty >= _CERTAIN:
            shift, series = best
            summary = (
                f"{signal} of {prediction.service} {'rose' if sign > 0 else 'fell'} to {rule.show(shift.level)} "
                f"at {clock(series.times[shift.start])}, from {rule.show(shift.usual)}"
            )
            finding = series.finding(FindingType.PLAYBOOK, 1, summary, shift.start)
            return PredictionResult("held", summary, finding.model_copy(update={"probe": probe}))
        windows = (series.around(alert) for series in instances)
        if not any(thresholds.MIN_POINTS_BEFORE <= window.start < window.stop for window in windows):
            return PredictionResult("unmeasured", f"{signal} of {prediction.service} has too few points to compare")
        direction = "rise" if sign > 0 else "fall"
        return PredictionResult("failed", f"{signal} of {prediction.service} did not {direction} clearly")

    def _logs(self, prediction: Prediction) -> PredictionResult:
        view, service, phrase = self.recording.gathered, prediction.service, prediction.subject
        lines = view.lines
        rows = np.flatnonzero(lines.service == view.service_index.number(service))
        hits = lines.containing(phrase)[rows]
        sampled = self._more_often(prediction, "log lines", lines.time[rows], hits)
        if sampled.finding:
            return _with_example(sampled.finding, lines.quote(int(rows[hits][-1])))
        if not self.can_search_logs:
            return sampled
        # The sample is of the newest lines, and may have missed a rare one.
        rule = LogSearchRule(probe="log_search", phrases=(phrase,), found=0)
        probed = self._fetched(log_search(rule, self.recording.target(service)))
        if not probed.record.answered or (told := read_log_search(rule, probed, view)) is None:
            return sampled
        if not told.found:
            return PredictionResult("failed", told.summary)
        finding = self._finding(prediction, told.summary).model_copy(update={"probe": probed.record.key})
        return _with_example(finding, told.detail or "")

    def _spans(self, prediction: Prediction) -> PredictionResult:
        view = self.recording.gathered
        spans, (key, equals, value) = view.spans, map(str.strip, prediction.subject.lower().partition("="))
        rows = np.flatnonzero(spans.service == view.service_index.number(prediction.service))
        columns = (pl.col(column).cast(pl.String) for column in ("name", "attributes", "resource"))
        text = pl.concat_str(columns, separator=" ", ignore_nulls=True).str.to_lowercase()
        pair = '"{}":"?{}[",}}]'.format(*(pl.escape_regex(part.strip('"')) for part in (key, value)))
        hits = spans.column(text.str.contains(pair) if equals else text.str.contains(key, literal=True))[rows]
        traces, which = np.unique(spans.trace[rows], return_inverse=True)
        return self._more_often(prediction, "traced requests", spans.trace_times[traces], np.bincount(which, hits) > 0)

    def _more_often(self, prediction: Prediction, noun: str, times: Ints, hits: Flags) -> PredictionResult:
        target = self.recording.target(prediction.service)
        sides = (times >= to_nanoseconds(target.during.start), times < to_nanoseconds(target.before.end))
        during, before = ((int(hits[side].sum()), int(side.sum())) for side in sides)
        if min(during[1], before[1]) < MIN_NEW:
            return PredictionResult("unmeasured", f"{prediction.service} has too few {noun} to compare")
        summary = (
            f'{during[0]} of {during[1]} {noun} of {prediction.service} have "{prediction.subject}" in the trouble, '
            f"against {before[0]} of {before[1]} before"
        )
        has_grown = during[0] >= MIN_NEW and during[0] / during[1] >= _MORE_OFTEN * before[0] / before[1]
        if has_grown and chance_of(during, before) <= _CHANCE:
            return PredictionResult("held", summary, self._finding(prediction, summary))
        return PredictionResult("failed", summary)

    def _finding(self, prediction: Prediction, summary: str) -> Finding:
        of_logs = prediction.predicts == "logs_say"
        return Finding(
            check=FindingType.PLAYBOOK,
            subject=prediction.service,
            strength=1,
            summary=summary,
            source="logs" if of_logs else "traces",
            selection=f'{"lines" if of_logs else "spans"} of {prediction.service} with "{prediction.subject}"',
            onset=self.recording.target(prediction.service).during.end,
        )


def stems_in(text: str) -> set[str]:
    """Of the words that say more than that something failed."""
    words = (word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+", text))
    return {word[:_STEM] for word in words if (len(word) > 2 or word in _SHORT_TERMS) and word not in _SAYS_NOTHING}


def _with_example(finding: Finding, line: str) -> PredictionResult:
    summary = f"{finding.summary}, such as {wording.one_line(line, 180)}" if line else finding.summary
    return PredictionResult("held", summary, finding.model_copy(update={"summary": summary}))
