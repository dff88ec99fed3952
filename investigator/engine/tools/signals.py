"""A service's metrics: the value at a moment, and the moments at which it changed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from investigator.analysis.detect import thresholds
from investigator.analysis.detect.change_points import median
from investigator.analysis.detect.series import Series
from investigator.domain import wording
from investigator.domain.bookmark import Position, UnknownPosition
from investigator.engine.tools.recording_index import RecordingIndex, clock, names

RESTARTS = "restarts"
_STALE_STEPS = 3
_POINTS_OF_A_LEVEL = 30
_DEVIATIONS = 6  # Of the median absolute kind, so about four standard ones.
_POINTS_SHOWN = 8


@dataclass(frozen=True)
class MetricValue:
    series: Series
    index: int
    usual: float | None

    @property
    def now(self) -> float:
        return float(self.series.values[self.index])

    @property
    def departure(self) -> float:
        """How many times larger or smaller than usual it is. 1 where that is of no practical size."""
        rule = thresholds.rule_for(self.series.signal)
        large = self.usual is not None and rule.is_large(self.usual, self.now)
        return rule.ratio(self.usual or 0, self.now) if large else 1

    def __str__(self) -> str:
        show, series = thresholds.rule_for(self.series.signal).show, self.series
        usual = "" if self.usual is None else f", and was {show(self.usual)} before the trouble"
        return f"{_title(series)} is {show(self.now)} at {clock(series.times[self.index])}{usual}"


@dataclass(frozen=True)
class MetricShift:
    """Any change of level in a series. The detectors' `LevelShift` is the one that is under way at the alert."""

    series: Series
    index: int
    before: float
    after: float

    @property
    def position(self) -> Position:
        return Position.of(self.series.service, self.series.times[self.index], "shift", self.series.signal)

    @property
    def count(self) -> int:
        """Several restarts can fall between two samples."""
        return max(1, round(self.after - self.before)) if self.series.signal == RESTARTS else 1

    def told(self, earlier: int, total: int) -> str:
        series, show = self.series, thresholds.rule_for(self.series.signal).show
        when, change = clock(series.times[self.index]), f"from {show(self.before)} to {show(self.after)}"
        if series.signal == RESTARTS:
            first = earlier + 1
            numbers = f"Restart {first}" if self.count == 1 else f"Restarts {first} to {earlier + self.count}"
            return f"{numbers} of {total} of {_owner(series)}: at {when} its count goes {change}"
        way = "rises" if self.after > self.before else "falls"
        return f"{_title(series)} {way} {change} at {when}, which is change {earlier + 1} of {total}"


def signal_named(recording: RecordingIndex, at: Position, text: str) -> str:
    """Raises UnknownPosition."""
    signals, wanted = recording.series_of(at.service), text.strip().lower()
    close = [signal for signal in signals if wanted and wanted in signal.lower()]
    exact = [signal for signal in close if signal.lower() == wanted]
    if len(exact or close) == 1:
        return (exact or close)[0]
    if close:
        raise UnknownPosition(f"{wording.one_line(text, 60)!r} may mean {names(close)}")
    raise UnknownPosition(f"{at.service} has no signal {wording.one_line(text, 60)!r}; it has {names(signals)}")


def value_at(recording: RecordingIndex, at: Position, signal: str) -> MetricValue | None:
    """Of the instance that is farthest from its usual value. None where no instance reported about then."""
    values = []
    for series in recording.series_of(at.service).get(signal, ()):
        index = int(series.times.searchsorted(at.time, "right")) - 1
        if index >= 0 and at.time - series.times[index] <= _STALE_STEPS * series.step:
            values.append(MetricValue(series, index, series.level_between(0, recording.calm_until)))
    return max(values, key=lambda value: (value.departure, value.now), default=None)


def shifts_of(instances: Sequence[Series]) -> list[MetricShift]:
    """Oldest first. Instances that change together make one change, but each restart counts."""
    found: list[MetricShift] = []
    every = (shift for series in instances for shift in _shifts(series))
    for shift in sorted(every, key=lambda shift: shift.position.time):
        if not found or not _is_the_same(found[-1], shift):
            found.append(shift)
    return found


def points_around(series: Series, index: int) -> str:
    show, shown = thresholds.rule_for(series.signal).show, slice(max(0, index - _POINTS_SHOWN // 2), None)
    points = list(zip(series.times[shown], series.values[shown], strict=True))[:_POINTS_SHOWN]
    return "\n".join(f"{clock(time)}  {show(float(value))}" for time, value in points)


def _is_the_same(first: MetricShift, second: MetricShift) -> bool:
    if first.series is second.series or first.series.signal == RESTARTS:
        return False
    together = second.position.time - first.position.time <= 2 * first.series.step
    return together and (first.after > first.before) == (second.after > second.before)


def _shifts(series: Series) -> Iterator[MetricShift]:
    values, rule = series.values, thresholds.rule_for(series.signal)
    if series.signal == RESTARTS:  # A fall is a new pod's count.
        for index in (np.flatnonzero(np.diff(values) > 0) + 1).tolist():
            yield MetricShift(series, index, float(values[index - 1]), float(values[index]))
        return
    width = series.smoothing_points
    start, index = 0, thresholds.MIN_POINTS_BEFORE
    while index < len(values):
        level = values[start : min(index, start + _POINTS_OF_A_LEVEL)]
        usual = median(level)
        noise = _DEVIATIONS * median(np.abs(level - usual))
        ahead = (float(values[index]), median(values[index : index + width]))
        if all(rule.is_large(usual, value) and abs(value - usual) > noise for value in ahead):
            start, way = index, np.sign(ahead[0] - usual)
            # A rate takes its whole range to reach the new level. That is one change.
            while start + 1 < len(values) and (values[start + 1] - values[start]) * way > 0:
                start += 1
            yield MetricShift(series, index, usual, median(values[start : start + width]))
            index = start
        index += 1


def _title(series: Series) -> str:
    return f"{wording.one_line(series.signal, 80)} of {_owner(series)}"


def _owner(series: Series) -> str:
    return f"{series.service} on {wording.one_line(series.instance, 60)}" if series.instance else str(series.service)
