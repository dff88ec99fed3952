"""Measuring what a proposed hypothesis predicts. The model names a metric or a phrase, and never writes a query."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from connectors.core.identity import Identity
from connectors.core.promql import any_of, metrics_in, quoted
from connectors.core.tables import to_nanoseconds
from investigator.agents.replies import Predicts
from investigator.detect import thresholds
from investigator.detect.rise import Flags, Ints
from investigator.detect.series import Series, find_shift
from investigator.domain import wording
from investigator.domain.additions import Result
from investigator.domain.finding import Check, Finding
from investigator.domain.manifest import ProbeRequest
from investigator.domain.playbook_probes import LogSearchRule
from investigator.domain.problem import ALERT_EXPRESSION
from investigator.gather.feed import Probed
from investigator.gather.plan import metric_query
from investigator.probes.asking import log_search, read_log_search
from investigator.probes.contrast import chance_of
from investigator.probes.probe import MIN_NEW
from investigator.tools.tape import Tape, clock

Ask = Callable[[Sequence[ProbeRequest]], list[Probed]]

NAME = "the model's probe"
_CERTAIN = 0.5
_CHANCE = 0.001  # Strict, since a model may try several.
_MORE_OFTEN = 3
_SYMPTOMS = (Check.ERRORS, Check.REJECTIONS, Check.LATENCY, Check.CLIENT_LATENCY, Check.TRAFFIC)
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
class Measured:
    result: Result
    summary: str
    finding: Finding | None = None  # Where it held.


@dataclass
class Measurer:
    tape: Tape
    ask: Ask
    can_search_logs: bool
    probed: dict[str, Probed] = field(default_factory=dict)

    def measure(self, prediction: Prediction) -> Measured:
        if self._is_a_symptom(prediction):
            return Measured("unmeasured", f'"{prediction.subject}" is a symptom, which any cause would show')
        return {"logs_say": self._logs, "spans_have": self._spans}.get(prediction.predicts, self._metric)(prediction)

    def _is_a_symptom(self, prediction: Prediction) -> bool:
        subject, rule = prediction.subject.lower(), self.tape.problem.rule
        if prediction.predicts.startswith("metric"):
            alerting = [ALERT_EXPRESSION, *(metrics_in(rule.expression) if rule else ())]
            return (
                thresholds.rule_for(subject).check in _SYMPTOMS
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

    def _metric(self, prediction: Prediction) -> Measured:
        tape, service, signal = self.tape, prediction.service, prediction.subject
        held = {name.lower(): each for name, each in tape.series_of(service).items()}
        instances, key = held.get(signal.lower(), []), None
        if not instances and tape.outcome.manifest.reach.promql and _METRIC_NAME.fullmatch(signal):
            probed = self._fetched(self._metric_request(service, signal))
            if failure := probed.record.failure:
                return Measured("unmeasured", f"{signal} of {service} could not be fetched: {failure[1]}")
            title = f"the rate of {signal}" if signal.endswith(_COUNTER) else signal
            instances = [replace(each, signal=title) for each in tape.gathered.beside(probed.telemetry).series]
            key = probed.record.key
        if not instances:
            return Measured("unmeasured", f"{service} has no metric {signal}")
        return self._shifted(instances, prediction, key)

    def _metric_request(self, service: Identity, metric: str) -> ProbeRequest:
        problem, reach = self.tape.problem, self.tape.outcome.manifest.reach
        query = metric_query(problem, metric, [service], problem.window)
        names = quoted(any_of(each.name for each in reach.names_of(service)))
        places = zip(("cluster", "namespace"), service.place, strict=True)
        place = "".join(f',{label}=~"{quoted(any_of([value]))}|"' for label, value in places if value)
        matchers = [f'{label}=~"(.*/)?({names})"' for label in _SERVICE_LABELS]
        selectors = (
            f"{metric}{{{each}{place}}}"
            for each in (*matchers, f'pod=~"({names})(-[a-z0-9]+)?-([a-z0-9]{{5}}|[0-9]+)"')
        )
        shape = f"sum(rate({{}}[{query.rate_seconds}s]))" if metric.endswith(_COUNTER) else "avg({})"
        expression = " or ".join(map(shape.format, selectors))  # The first label that names the service.
        queries = (query.model_copy(update={"expression": expression}),)
        return ProbeRequest(name=NAME, subject=service, variant=metric, queries=queries)

    def _shifted(self, instances: Sequence[Series], prediction: Prediction, probe: str | None) -> Measured:
        signal, sign = instances[0].signal, 1 if prediction.predicts == "metric_rises" else -1
        rule, alert = thresholds.rule_for(signal), self.tape.gathered.clock
        shifts = [(shift, each) for each in instances if (shift := find_shift(each, alert, rule, sign))]
        best = max(shifts, key=lambda each: each[0].certainty, default=None)
        if best and best[0].certainty >= _CERTAIN:
            shift, series = best
            summary = (
                f"{signal} of {prediction.service} {'rose' if sign > 0 else 'fell'} to {rule.show(shift.level)} "
                f"at {clock(series.times[shift.start])}, from {rule.show(shift.usual)}"
            )
            finding = series.finding(Check.PLAYBOOK, 1, summary, shift.start)
            return Measured("held", summary, finding.model_copy(update={"probe": probe}))
        arounds = (each.around(alert) for each in instances)
        if not any(thresholds.MIN_POINTS_BEFORE <= each.start < each.stop for each in arounds):
            return Measured("unmeasured", f"{signal} of {prediction.service} has too few points to compare")
        return Measured("failed", f"{signal} of {prediction.service} did not {'rise' if sign > 0 else 'fall'} clearly")

    def _logs(self, prediction: Prediction) -> Measured:
        scene, service, phrase = self.tape.gathered, prediction.service, prediction.subject
        lines = scene.lines
        rows = np.flatnonzero(lines.service == scene.roster.number(service))
        hits = lines.holding(phrase)[rows]
        sampled = self._more_often(prediction, "log lines", lines.time[rows], hits)
        if sampled.finding:
            example = lines.quote(int(rows[hits][-1]))
            return _with_example(sampled.finding, example)
        if not self.can_search_logs:
            return sampled
        # The sample is of the newest lines, and may have missed a rare one.
        rule = LogSearchRule(probe="log_search", phrases=(phrase,), found=0)
        probed = self._fetched(log_search(rule, self.tape.target(service)))
        if not probed.record.answered or (told := read_log_search(rule, probed, scene)) is None:
            return sampled
        if not told.found:
            return Measured("failed", told.summary)
        finding = self._finding(prediction, told.summary).model_copy(update={"probe": probed.record.key})
        return _with_example(finding, told.detail or "")

    def _spans(self, prediction: Prediction) -> Measured:
        scene = self.tape.gathered
        spans, (key, equals, value) = scene.spans, map(str.strip, prediction.subject.lower().partition("="))
        rows = np.flatnonzero(spans.service == scene.roster.number(prediction.service))
        columns = (pl.col(each).cast(pl.String) for each in ("name", "attributes", "resource"))
        text = pl.concat_str(columns, separator=" ", ignore_nulls=True).str.to_lowercase()
        pair = '"{}":"?{}[",}}]'.format(*(pl.escape_regex(each.strip('"')) for each in (key, value)))
        hits = spans.column(text.str.contains(pair) if equals else text.str.contains(key, literal=True))[rows]
        traces, which = np.unique(spans.trace[rows], return_inverse=True)
        return self._more_often(prediction, "traced requests", spans.trace_times[traces], np.bincount(which, hits) > 0)

    def _more_often(self, prediction: Prediction, noun: str, times: Ints, hits: Flags) -> Measured:
        target = self.tape.target(prediction.service)
        sides = (times >= to_nanoseconds(target.during.start), times < to_nanoseconds(target.before.end))
        during, before = ((int(hits[side].sum()), int(side.sum())) for side in sides)
        if min(during[1], before[1]) < MIN_NEW:
            return Measured("unmeasured", f"{prediction.service} has too few {noun} to compare")
        summary = (
            f'{during[0]} of {during[1]} {noun} of {prediction.service} have "{prediction.subject}" in the trouble, '
            f"against {before[0]} of {before[1]} before"
        )
        has_grown = during[0] >= MIN_NEW and during[0] / during[1] >= _MORE_OFTEN * before[0] / before[1]
        if has_grown and chance_of(during, before) <= _CHANCE:
            return Measured("held", summary, self._finding(prediction, summary))
        return Measured("failed", summary)

    def _finding(self, prediction: Prediction, summary: str) -> Finding:
        of_logs = prediction.predicts == "logs_say"
        return Finding(
            check=Check.PLAYBOOK,
            subject=prediction.service,
            strength=1,
            summary=summary,
            source="logs" if of_logs else "traces",
            selection=f'{"lines" if of_logs else "spans"} of {prediction.service} with "{prediction.subject}"',
            onset=self.tape.target(prediction.service).during.end,
        )


def stems_in(text: str) -> set[str]:
    """Of the words that say more than that something failed."""
    words = (each.lower() for each in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+", text))
    return {each[:_STEM] for each in words if (len(each) > 2 or each in _SHORT_TERMS) and each not in _SAYS_NOTHING}


def _with_example(finding: Finding, line: str) -> Measured:
    summary = f"{finding.summary}, such as {wording.one_line(line, 180)}" if line else finding.summary
    return Measured("held", summary, finding.model_copy(update={"summary": summary}))
