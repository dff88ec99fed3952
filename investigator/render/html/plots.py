"""Where each part of a chart goes. Across is in percent, so that it fits any screen and its text keeps its size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from connectors.core.telemetry.changes import Change
from investigator.domain import wording
from investigator.domain.case import Case
from investigator.domain.report import NearbyChange
from investigator.domain.visuals import Chart, ChartLine

PLOT_HEIGHT = 96
_ROW, _AXIS = 15, 20
_PERCENT_A_CHARACTER = 2.3  # On the narrowest phone.
_MOST_CHANGES = 3


@dataclass(frozen=True)
class Mark:
    kind: str
    label: str
    x: float
    y: int  # Of its label.
    anchor: str


@dataclass(frozen=True)
class Plot:
    chart: Chart
    paths: list[str]  # In a box that is 100 wide and PLOT_HEIGHT high.
    marks: list[Mark]
    times: list[tuple[float, str, str]]
    top: int

    @property
    def bottom(self) -> int:
        return self.top + PLOT_HEIGHT

    @property
    def height(self) -> int:
        return self.bottom + _AXIS


def plots_of(case: Case) -> list[Plot]:
    period = case.exhibits.period
    return [_plot(chart, case, *period) for chart in case.exhibits.charts] if period else []


def _plot(chart: Chart, case: Case, start: datetime, end: datetime) -> Plot:
    def across(time: float) -> float:
        return round(100 * (time - start.timestamp()) / (end - start).total_seconds(), 2)

    def path(line: ChartLine) -> str:
        (low, _), (high, _) = chart.ticks[0], chart.ticks[-1]
        parts, drawing = [], False
        for time, value in line.points:
            if value is not None:
                point = f"{across(time)} {PLOT_HEIGHT * (high - value) / (high - low):.1f}"
                parts.append(f"L{point}" if drawing else f"M{point}h0")  # So that a lone point shows as a dot.
            drawing = value is not None
        return "".join(parts)

    shown = (moment for moment in _moments(chart, case, start) if start <= moment[2] <= end)
    marks = list(_placed([(kind, label, across(time.timestamp())) for kind, label, time in shown]))
    days = (end - start).days
    form = "%H:%M:%S" if end - start < timedelta(minutes=10) else "%H:%M" if days < 1 else "%d %b %H:%M"
    ticks = ((0, "start"), (50, "middle"), (100, "end"))
    times = [(float(x), anchor, (start + (end - start) * x / 100).strftime(form)) for x, anchor in ticks]
    return Plot(chart, list(map(path, chart.lines)), marks, times, max((mark.y for mark in marks), default=0) + 6)


def _moments(chart: Chart, case: Case, start: datetime) -> Iterator[tuple[str, str, datetime]]:
    report = case.report
    assert report is not None
    if onset := (report.lead.onset if report.lead else None) or chart.onset:
        yield "onset", "onset", onset
    yield "alert", "asked" if case.is_question else "alert", report.fired_at
    if case.resolved_at:
        yield "over", "resolved", case.resolved_at
    near = {chart.service, *(link.service for link in report.chain)}
    listed = [
        change
        for change in report.changes
        if change.role != "unrelated" or (change.service in near and not change.is_elsewhere)
    ]
    changes: list[NearbyChange | Change] = [*listed, *case.exhibits.later_changes]
    labels = {
        (change.time, f"{change.type} {change.service} {change.version or ''}"): None
        for change in changes
        if change.time >= start
    }
    yield from (("change", wording.one_line(label, 22), time) for time, label in list(labels)[:_MOST_CHANGES])


def _placed(moments: Sequence[tuple[str, str, float]]) -> Iterator[Mark]:
    """A label lies left of its line where there is room, on a row where it meets no other label and no other line."""
    rows: list[list[tuple[float, float]]] = []
    for kind, label, x in sorted(moments, key=lambda moment: -moment[2]):
        width = _PERCENT_A_CHARACTER * (len(label) + 1)
        left, right = (x - width, x) if x >= width else (x, x + width)
        # A line runs down from its label, so a label goes no higher than the lines that it would cross.
        crossed = (number for number, row in enumerate(rows) if any(a <= right and left <= b for a, b in row))
        number = max(crossed, default=-1) + 1
        rows += [[]] * (number == len(rows))
        rows[number].append((left, right))
        yield Mark(kind, label, x, _ROW * (number + 1) - 3, "end" if x >= width else "start")
