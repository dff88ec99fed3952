"""Whether a rule fired on a change, or on what its expression has been doing all along."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from connectors.core.telemetry.tables import SECOND, to_datetime, to_nanoseconds
from connectors.prometheus.thresholds import Threshold
from investigator.analysis.detect.change_points import Flags, Floats, Ints, median
from investigator.analysis.detect.series import Series, deviation
from investigator.analysis.detect.thresholds import CERTAIN_DEVIATIONS, MIN_POINTS_OF_PATTERN
from investigator.domain.problem import Problem
from investigator.domain.threshold import ThresholdHistory, ThresholdState

_DAY = 24 * 3600 * SECOND  # Less does not show what is usual at other hours.
_SAME_LEVEL = 1.5  # As a factor. It serves where the values are too few and round to show a spread.
_ROUNDING = 1e-9
_WITHOUT_GAPS = 0.9


@dataclass(frozen=True)
class _Crossing:
    seconds: float
    peak: float


@dataclass(frozen=True)
class Condition:
    """One threshold of a rule, with readings of its measure. Each stands for the same length of time."""

    threshold: Threshold
    times: Ints
    readings: Floats
    step_seconds: float
    problem: Problem

    @classmethod
    def of(cls, threshold: Threshold, series: Series, problem: Problem) -> "Condition":
        return cls(threshold, series.times, series.values, series.step / SECOND, problem)

    @cached_property
    def values(self) -> Floats:
        """Higher is worse."""
        return self.readings * self.threshold.sign

    @cached_property
    def crossed(self) -> Flags:
        limit = self.threshold.value * self.threshold.sign
        return self.values >= limit if "=" in self.threshold.operator else self.values > limit

    @cached_property
    def now(self) -> int:
        """The first reading that can have set the alert off."""
        problem = self.problem
        lead = problem.range_seconds + (problem.rule.for_seconds if problem.rule else 0)
        return int(self.times.searchsorted(to_nanoseconds(problem.fired_at) - round(lead * SECOND)))

    @property
    def before(self) -> Floats:
        return self.values[: self.now]

    @property
    def level(self) -> float:
        return float(self.values[self.now :].max())

    @property
    def has_a_past(self) -> bool:
        return self.now < len(self.times) and len(np.unique(self.times[: self.now])) >= MIN_POINTS_OF_PATTERN

    @property
    def is_steady(self) -> bool:
        return self.has_a_past and self.level <= ceiling(self.before)


def ceiling(values: Floats) -> float:
    """The most that ordinary variation reaches. Earlier faults do not raise it, unless they fill half of the time."""
    usual = median(values)
    by_spread = max(CERTAIN_DEVIATIONS * deviation(values), (_SAME_LEVEL - 1) * usual)
    return usual + min(by_spread, 2 * (float(np.quantile(values, 0.99)) - usual)) + _ROUNDING * abs(usual)


def threshold_history(conditions: Sequence[Condition], rule_held: Ints | None) -> ThresholdHistory | None:
    """None if something changed, or if there is no telling. A rule of several parts comes with the times it held."""
    if not all(condition.has_a_past for condition in conditions):
        return None
    own = conditions[0]
    if rule_held is None and own.threshold.is_bool and not own.crossed[own.now :].any():
        return _history("not_applied", own, own.crossed, own.values)
    # A condition that is nearly always true only guards the rule, as a least number of requests does.
    holding = (condition for condition in conditions if condition.crossed[condition.now :].any())
    deciding = min(holding, key=lambda condition: float(condition.crossed.mean()), default=None)
    if deciding is None or not all(other.is_steady for other in conditions if other is not deciding):
        return None
    held = deciding.crossed if rule_held is None else deciding.crossed & np.isin(deciding.times, rule_held)
    return _judged(deciding, held) if held[deciding.now :].any() else None


def _judged(condition: Condition, held: Flags) -> ThresholdHistory | None:
    before, times, problem = condition.before, condition.times, condition.problem
    at_first = before[: len(before) // 3]
    has_moved = median(condition.values[condition.now :]) > ceiling(at_first)
    if has_moved and (drift := _drift(condition, held, at_first)):
        return drift
    is_steady = condition.is_steady and not has_moved
    if held.all():
        # A ratio that exists only while requests fail is not therefore always high.
        is_whole = len(times) * condition.step_seconds * SECOND >= _WITHOUT_GAPS * (times[-1] - times[0])
        state: ThresholdState = "always_crossed" if times[-1] - times[0] >= _DAY else "too_little_history"
        return _history(state, condition, held, _ordinary(before)) if is_whole and is_steady else None

    earlier, current = _crossings(condition, held)
    calm = before[~condition.crossed[: condition.now]]
    if len(earlier) < 2 or not len(calm):
        return None
    # A `for` exists to tell a lasting crossing from the usual brief ones.
    if _longest(current) > 2 * (_longest(earlier) + problem.range_seconds):
        return None
    # Faults leap far from the calm level, however often they come. The calm side has half of the whole spread.
    usual = median(calm)
    near = min(ceiling(before), usual + max(2 * CERTAIN_DEVIATIONS * deviation(calm), (_SAME_LEVEL - 1) * usual))
    mostly_near = median(np.array([crossing.peak for crossing in earlier])) <= near
    if is_steady and condition.level <= near and mostly_near and held[: len(at_first)].any():
        # An earlier fault does not make a smaller one usual.
        highest = ceiling(before)
        ordinary = [crossing for crossing in earlier if crossing.peak <= highest]
        if not _exceeds(current, ordinary, condition.step_seconds):
            return _history("within_usual_range", condition, held, _ordinary(before))
    if _exceeds(current, earlier, condition.step_seconds):
        return _history("worse_than_before", condition, held, calm)
    is_no_worse = condition.level - usual <= _SAME_LEVEL * (before.max() - usual)
    return _history("recurring", condition, held, calm) if is_no_worse else None


def _exceeds(current: Sequence[_Crossing], earlier: Sequence[_Crossing], step_seconds: float) -> bool:
    """Whether one is both higher and longer than every earlier one. Noise often sets one record, and seldom both."""
    longest = _longest(earlier) + step_seconds  # The same length of time can hold one reading more.
    highest = max(crossing.peak for crossing in earlier)
    return any(one.seconds > longest and one.peak > highest + _ROUNDING * abs(highest) for one in current)


def _drift(condition: Condition, held: Flags, at_first: Floats) -> ThresholdHistory | None:
    """Only what came before the window. The report describes the window itself already."""
    start = int(condition.times.searchsorted(to_nanoseconds(condition.problem.window.start)))
    lately = condition.values[start : condition.now]
    is_old = start >= len(at_first) and len(lately) > 0 and condition.level <= ceiling(lately)
    return _history("drifted", condition, held, _ordinary(at_first)) if is_old else None


def _ordinary(values: Floats) -> Floats:
    usual, highest = median(values), ceiling(values)
    lowest = usual - max(highest - usual, CERTAIN_DEVIATIONS * deviation(values))
    return values[(lowest <= values) & (values <= highest)]


def _crossings(condition: Condition, held: Flags) -> tuple[list[_Crossing], list[_Crossing]]:
    """Those that were over before the alert's time, and the rest."""
    times, values = condition.times, condition.values
    edges = np.flatnonzero(np.diff(held, prepend=False, append=False)).reshape(-1, 2).tolist()
    found = [_Crossing((times[stop - 1] - times[start]) / SECOND, values[start:stop].max()) for start, stop in edges]
    over = sum(stop <= condition.now for _, stop in edges)
    return found[:over], found[over:]


def _longest(crossings: Sequence[_Crossing]) -> float:
    return float(max((crossing.seconds for crossing in crossings), default=0))


def _history(state: ThresholdState, condition: Condition, held: Flags, usual: Floats) -> ThresholdHistory:
    threshold, (earlier, current) = condition.threshold, _crossings(condition, held)
    return ThresholdHistory(
        state=state,
        expression=threshold.measured,
        operator=threshold.operator,
        threshold=threshold.value,
        level=condition.level * threshold.sign,
        usual_low=float((usual * threshold.sign).min()),
        usual_high=float((usual * threshold.sign).max()),
        since=to_datetime(int(condition.times[0])),
        crossings=len(earlier),
        share_crossed=round(float(held[: condition.now].mean()), 4),
        longest_crossing_seconds=_longest(earlier),
        crossing_seconds=_longest(current),
    )
