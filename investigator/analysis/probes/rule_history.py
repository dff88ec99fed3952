"""Looking further back at what the alert's rule measures, in case the rule is the problem."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl

from connectors.core.parsing.otlp_tables import UNKNOWN_SERVICE
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import MetricQuery, Window
from connectors.core.telemetry.tables import to_nanoseconds
from connectors.prometheus.promql import conditions_in, matching
from connectors.prometheus.thresholds import Threshold, thresholds_in
from investigator.analysis.detect.change_points import Floats, Ints
from investigator.analysis.detect.expression_history import series_that_fired
from investigator.analysis.detect.rule_signal import signal_measured_by
from investigator.analysis.detect.threshold_history import Condition, threshold_history
from investigator.analysis.detect.thresholds import GRACE_SECONDS, rule_for
from investigator.analysis.detect.view import TelemetryView
from investigator.analysis.gather.provider import Probed
from investigator.analysis.reason.assessment import Assessment
from investigator.analysis.reason.suspects import Suspect
from investigator.domain import wording
from investigator.domain.finding import CLEAR, Finding, FindingType
from investigator.domain.manifest import RULE_HISTORY_PROBE, ProbeRequest
from investigator.domain.problem import Problem
from investigator.domain.report import WORTH_NAMING
from investigator.domain.rule_review import RuleReview
from investigator.domain.threshold import ThresholdHistory

_HISTORY = timedelta(days=3)  # Enough to see a daily peak twice before.
_STEP_SECONDS = 300
_MOST_CONDITIONS = 4  # As in a rule on two burn rates.
_WHOLE_RULE = "rule"


def request_for_rule_history(view: TelemetryView, assessment: Assessment, claim_from: float) -> ProbeRequest | None:
    """None where the alert is plainly real, since the rule may be a costly one."""
    problem, rule, thresholds = view.problem, view.problem.rule, _worth_reviewing(view.problem, assessment)
    if rule is None or not thresholds:
        return None
    if any(suspect.confidence >= claim_from for suspect in assessment.candidates):
        fired = None if problem.is_of_objects else series_that_fired(view)
        if fired is None or not Condition.of(thresholds[0], fired, problem).is_steady:
            return None
    expressions = {_name(number): threshold.measured for number, threshold in enumerate(thresholds)}
    if _has_parts(rule.expression):
        expressions[_WHOLE_RULE] = rule.expression
    subject, end = next(iter(problem.subjects), Identity(UNKNOWN_SERVICE)), problem.window.end
    days = Window(start=end - _HISTORY, end=end)
    queries = (
        MetricQuery(
            signal=signal,
            window=window,
            services=(subject,),
            step_seconds=step,
            expression=matching(expression, rule.series),
        )
        for name, expression in expressions.items()
        for signal, window, step in (
            (name, problem.window, problem.step_seconds),
            (_earlier(name), days, _STEP_SECONDS),
        )
    )
    return ProbeRequest(name=RULE_HISTORY_PROBE, subject=subject, queries=tuple(queries))


def _worth_reviewing(problem: Problem, assessment: Assessment) -> list[Threshold]:
    """None beside other alerts or a clear symptom, which a rule with a long range is slow to show."""
    found = (finding for suspect in assessment.alerting for finding in suspect.findings if finding.traits.is_symptom)
    is_felt = any(finding.strength >= CLEAR and problem.symptom in (None, finding.traits.sign_of) for finding in found)
    if problem.rule is None or problem.alert_count > 1 or is_felt:
        return []
    thresholds = thresholds_in(problem.rule.expression)
    return thresholds if len(thresholds) <= _MOST_CONDITIONS else []


def _has_parts(expression: str) -> bool:
    return conditions_in(expression) != [[expression.strip()]]


def _name(number: int) -> str:
    return f"rule condition {number + 1}"


def _earlier(name: str) -> str:
    return f"{name} over days"


def read_rule_history(probed: Probed, problem: Problem, assessment: Assessment) -> tuple[RuleReview, Assessment] | None:
    """With the assessment as it stands in the light of that."""
    table = probed.telemetry.metrics
    records = {record.query.signal: record for record in probed.record.queries if record.query.source == "metrics"}
    if problem.rule is None or not probed.record.answered:
        return None
    # Several series may fit an alert whose labels were masked, and then there is no telling which one fired.
    if not table.group_by("signal").agg(pl.col("instance").n_unique()).filter(pl.col("instance") > 1).is_empty():
        return None
    thresholds = thresholds_in(problem.rule.expression)
    conditions = [
        Condition(one, *_readings(table, _name(n), problem), problem.step_seconds, problem)
        for n, one in enumerate(thresholds)
    ]
    held = _readings(table, _WHOLE_RULE, problem)[0] if _WHOLE_RULE in records else None
    if (history := threshold_history(conditions, held)) is None:
        return None
    record = records[_earlier(_name([threshold.measured for threshold in thresholds].index(history.expression)))]
    measure = wording.one_line(history.expression, 80) if thresholds[1:] else "the alert's expression"
    finding = Finding(
        check=FindingType.OTHER_SERIES,
        subject=probed.record.subject,
        strength=0,
        summary=_described(history, problem, measure),
        source="metrics",
        selection=RULE_HISTORY_PROBE,
        query=record.text,
        link=record.link,
    )
    return _reviewed(history, finding, problem, assessment)


def review_from_signals(view: TelemetryView, assessment: Assessment) -> tuple[RuleReview, Assessment] | None:
    """For plain files, and a rule of one condition."""
    problem, thresholds = view.problem, _worth_reviewing(view.problem, assessment)
    if problem.rule is None or len(thresholds) != 1 or _has_parts(problem.rule.expression):
        return None
    if (series := signal_measured_by(thresholds[0], view)) is None or thresholds[0].is_bool:
        return None
    if (history := threshold_history([Condition.of(thresholds[0], series, problem)], None)) is None:
        return None
    summary = _described(history, problem, f"{series.service}'s {rule_for(series.signal).label}")
    return _reviewed(history, series.finding(FindingType.OTHER_SERIES, 0, summary), problem, assessment)


def _reviewed(
    history: ThresholdHistory, finding: Finding, problem: Problem, assessment: Assessment
) -> tuple[RuleReview, Assessment]:
    unrelated = [suspect for suspect in assessment.candidates if _began_unnoticed(suspect, history, problem)]
    set_aside = tuple(suspect.identity for suspect in unrelated if suspect.confidence >= WORTH_NAMING)
    return RuleReview(history=history, finding=finding, set_aside=set_aside), _lowered(assessment, unrelated)


def _readings(table: pl.DataFrame, name: str, problem: Problem) -> tuple[Ints, Floats]:
    """Those before the window are further apart, so each is repeated for the time that it stands for."""
    is_earlier = (pl.col("signal") == _earlier(name)) & (pl.col("time") < to_nanoseconds(problem.window.start))
    rows = table.filter(is_earlier | (pl.col("signal") == name), pl.col("value").is_finite()).sort("time")
    repeats = np.where(rows["signal"] == name, 1, max(1, round(_STEP_SECONDS / problem.step_seconds)))
    return np.repeat(rows["time"].to_numpy(), repeats), np.repeat(rows["value"].to_numpy(), repeats)


def _began_unnoticed(suspect: Suspect, history: ThresholdHistory, problem: Problem) -> bool:
    """What went wrong without moving the rule's measure did not set it off. What is as old as the history may have."""
    if not history.is_unchanged or problem.is_of_objects or suspect.onset is None:
        return False
    return suspect.onset > history.since + timedelta(seconds=problem.range_seconds + GRACE_SECONDS)


def _lowered(assessment: Assessment, unrelated: Sequence[Suspect]) -> Assessment:
    """They stay listed, in their order, and none is a lead any more."""
    none_of_these, lowered = list(assessment.none_of_these), {}
    for suspect in unrelated:
        lowered[suspect.identity] = replace(suspect, confidence=suspect.confidence * WORTH_NAMING)
        none_of_these[suspect.group - 1] += suspect.confidence * (1 - WORTH_NAMING)
    suspects = [lowered.get(suspect.identity, suspect) for suspect in assessment.suspects]
    suspects.sort(key=lambda suspect: -round(suspect.confidence, 2))
    return replace(assessment, suspects=suspects, none_of_these=none_of_these)


def _described(history: ThresholdHistory, problem: Problem, measure: str) -> str:
    low, high, threshold, level = wording.figures(
        history.usual_low, history.usual_high, history.threshold, history.level
    )
    usual = f"at {low}" if low == high else f"between {low} and {high}"
    side = "above" if ">" in history.operator else "below"
    span = wording.period((problem.fired_at - history.since).total_seconds())
    often = f"at least {history.crossings} times, {wording.percent(history.share_crossed)} of the time"
    always = f"For all of the {span} that we can see, {measure} has stayed {usual}, {side} its threshold of {threshold}"
    match history.state:
        case "within_usual_range":
            is_past = history.is_past_usual and level not in (low, high)
            compared = f"a little {side} that range" if is_past else "no change"
            return (
                f"The threshold of {threshold} is within the usual range of {measure}, which is {low} to {high}. "
                f"In the {span} before the alert it was crossed {often}. "
                f"Now it reached {level}, which is {compared}"
            )
        case "always_crossed":
            return f"{always}. That is its usual range, so the threshold is wrong or a fault is older than that"
        case "too_little_history":
            return f"{always}. That is too short to tell its usual range from a standing fault"
        case "not_applied":
            return (
                f"The rule compares with `bool`, so it fires whether or not the comparison is true. "
                f"For {span}, {measure} has been {usual}, and it is not {side} its threshold of {threshold} now"
            )
        case "recurring":
            return (
                f"This has happened before: in the {span} before the alert, {measure} was {side} its threshold of "
                f"{threshold} {often}, and otherwise {usual}. Now it reached {level}"
            )
        case "worse_than_before":
            return (
                f"This is worse than before: {measure} was {side} its threshold of {threshold} for "
                f"{wording.period(history.crossing_seconds)}, and reached {level} around the alert. In the {span} "
                f"before, it crossed {often}, but never as far or for as long"
            )
        case "drifted":
            return f"This built up slowly or began earlier: {span} ago {measure} was {usual}, and now it is {level}"
